"""What servers took of their hosts with each flavor that they have had, even once archived."""

import bisect
import contextlib
import functools
import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova import context as nova_context
from nova import exception, objects, utils
from nova.db.main import models
from nova.pci import request as pci_request

from nova_fairshare import extra_specs
from nova_fairshare.model import Amounts, Hardware
from nova_fairshare.nova_compat import archive, cells, instance_actions, request_specs

Size = tuple[Amounts, Hardware, float]  # and the price factor

READ_AHEAD = 200


class _Stored(NamedTuple):
    flavors: str
    pci_requests: str | None
    image: tuple[tuple[str, str], ...]  # its properties that can change what a server takes
    is_volume_backed: bool


def _read(session: Any, servers: list[str], is_archived: bool) -> dict[str, _Stored]:
    extra, meta, disk = (
        archive.table(model, is_archived).c
        for model in (
            models.InstanceExtra,
            models.InstanceSystemMetadata,
            models.BlockDeviceMapping,
        )
    )
    images: dict[str, dict[str, str]] = defaultdict(dict)
    properties = sa.select(meta.instance_uuid, meta.key, meta.value, meta.deleted_at).where(
        meta.instance_uuid.in_(servers), meta.key.startswith("image_hw_", autoescape=True)
    )
    extras = sa.select(extra.instance_uuid, extra.flavor, extra.pci_requests, extra.deleted_at)
    found = {row[0]: row for row in session.execute(extras.where(extra.instance_uuid.in_(servers)))}
    for uuid, key, value, deleted_at in session.execute(properties.order_by(meta.id)):
        ended_at = found[uuid].deleted_at if uuid in found else None
        if not deleted_at or (ended_at and deleted_at >= ended_at):  # else a rebuild replaced it
            images[uuid][key] = value
    is_root_volume = (disk.boot_index == 0) & (disk.destination_type == "volume")
    on_volumes = set(
        session.scalars(
            sa.select(disk.instance_uuid).where(disk.instance_uuid.in_(servers), is_root_volume)
        )
    )
    return {
        uuid: _Stored(
            row.flavor, row.pci_requests, tuple(sorted(images[uuid].items())), uuid in on_volumes
        )
        for uuid, row in found.items()
        if row.flavor
    }


@functools.lru_cache(maxsize=256)
def _flavors(text: str) -> dict[int, Any]:
    """The present one comes last."""
    stored = json.loads(text)
    decoded = (
        objects.Flavor.obj_from_primitive(stored[name])
        for name in ("old", "new", "cur")
        if stored.get(name)
    )
    return {flavor.id: flavor for flavor in decoded}


def _spec(stored: _Stored, flavor: Any) -> request_specs.Spec:
    image = None
    with contextlib.suppress(ValueError):  # a value that this Nova no longer takes
        image = objects.ImageMeta.from_dict(
            utils.get_image_from_system_metadata(dict(stored.image))
        )
    return objects.RequestSpec(flavor=flavor, image=image, is_bfv=stored.is_volume_backed)


def _size(spec: request_specs.Spec) -> Size:
    return (
        instance_actions.resources(spec),
        request_specs.hardware(spec),
        extra_specs.terms(spec.flavor.extra_specs).price_factor,
    )


@functools.lru_cache(maxsize=256)
def _present(stored: _Stored) -> tuple[int, Size]:
    spec = _spec(stored, objects.Flavor.obj_from_primitive(json.loads(stored.flavors)["cur"]))
    spec.pci_requests = objects.InstancePCIRequests.obj_from_db(None, "", stored.pci_requests)
    return spec.flavor.id, _size(spec)


def _other(uuid: str, stored: _Stored, flavor_id: int) -> Size:
    """With a flavor that it has had, or is being resized to."""
    context = nova_context.get_admin_context(read_deleted="yes")
    try:
        flavor = _flavors(stored.flavors).get(flavor_id) or objects.Flavor.get_by_id(
            context, flavor_id
        )
    except exception.FlavorNotFound:
        return _present(stored)[1]
    spec = _spec(stored, flavor)
    try:
        spec.pci_requests = pci_request.get_pci_requests_from_flavor(flavor)
    except exception.NovaException:  # this nova.conf lacks the alias
        with contextlib.suppress(exception.RequestSpecNotFound):
            asked = objects.RequestSpec.get_by_instance_uuid(context, uuid)
            spec.pci_requests = asked.pci_requests if asked.flavor.id == flavor_id else None
    return _size(spec)


class Sizes:
    """Asked about one of the `servers`, it reads the next few with it, in the order of UUIDs."""

    def __init__(self, servers: Mapping[str, cells.Server]) -> None:
        self._servers = servers
        self._stored: dict[str, _Stored | None] = {}

    @functools.cached_property
    def _order(self) -> list[str]:
        return sorted(self._servers)

    def _read_from(self, uuid: str) -> None:
        first = bisect.bisect_left(self._order, uuid)
        chosen = {each: self._servers[each] for each in self._order[first : first + READ_AHEAD]}
        self._stored = dict.fromkeys(chosen)
        for cell, batch in instance_actions.by_cell(chosen):
            with cells.session_in(cell) as session:
                self._stored |= _read(session, batch, False)
                if archived := [each for each in batch if not self._stored[each]]:
                    self._stored |= _read(session, archived, True)

    def _stored_of(self, uuid: str) -> _Stored | None:
        if uuid not in self._stored:
            self._read_from(uuid)
        return self._stored[uuid]

    def of(self, uuid: str, flavor_id: int) -> Size:
        """A server that has just been purged has no size."""
        if not (stored := self._stored_of(uuid)):
            return {}, Hardware(), 1
        present, size = _present(stored)
        return size if flavor_id == present else _other(uuid, stored, flavor_id)

    def terms(self, uuid: str, flavor_id: int) -> extra_specs.Terms:
        """Those of its present flavor, if it has kept no copy of that one."""
        if not (stored := self._stored_of(uuid)):
            return extra_specs.Terms()
        kept = _flavors(stored.flavors)
        return extra_specs.terms((kept.get(flavor_id) or kept[_present(stored)[0]]).extra_specs)
