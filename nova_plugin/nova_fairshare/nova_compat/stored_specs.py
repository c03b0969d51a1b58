"""What the RequestSpecs in Nova's API database say about the hosts that their servers need."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova import context as nova_context
from nova import objects
from nova.db.api import api, models
from oslo_log import log
from oslo_utils import uuidutils

from nova_fairshare import hints
from nova_fairshare.model import Hardware
from nova_fairshare.nova_compat import cells, request_specs

LOG = log.getLogger(__name__)

# These differ between like requests. libcore judges server groups itself.
_OWN = ("id", "instance_uuid", "num_instances", "instance_group")


class Stored(NamedTuple):
    digest: str  # the same for requests that Nova's filters cannot tell apart
    hardware: Hardware
    named_servers: tuple[str, ...]


UNREADABLE = Stored("unreadable", Hardware(), ())


def named_servers(spec: request_specs.Spec) -> tuple[str, ...]:
    """The servers that hints such as same_host refer to."""
    given = request_specs.hints(spec)
    values = {value for name in given.keys() - {"group"} for value in given[name]}
    return tuple(sorted(filter(uuidutils.is_uuid_like, values)))


def _digest(text: str) -> str:
    def fields(found: dict[str, Any]) -> Any:
        if not isinstance(found.get("nova_object.data"), dict):
            return found
        return {
            k: v
            for k, v in found["nova_object.data"].items()
            if k not in ("request_id", "instance_uuid")
        }

    spec = {k: v for k, v in json.loads(text, object_hook=fields).items() if k not in _OWN}
    spec["scheduler_hints"] = {
        name: values
        for name, values in (spec.get("scheduler_hints") or {}).items()
        if name != "group" and not name.lower().startswith(hints.PREFIX)
    }
    return hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).hexdigest()[:32]


def read(servers: Iterable[str]) -> Iterator[tuple[str, Stored]]:
    """Those of the servers that have a RequestSpec."""
    table, known = models.RequestSpec, dict[str, Stored]()
    for batch in cells.batches(servers):
        query = sa.select(table.instance_uuid, table.spec).where(table.instance_uuid.in_(batch))
        with api.context_manager.reader.using(nova_context.get_admin_context()) as session:
            rows = session.execute(query).all()
        for server, text in rows:
            try:
                if (digest := _digest(text)) not in known:
                    spec = objects.RequestSpec.obj_from_primitive(json.loads(text))
                    known[digest] = Stored(
                        digest, request_specs.hardware(spec), named_servers(spec)
                    )
            except Exception:
                LOG.exception("The RequestSpec cannot be read", instance_uuid=server)
                yield server, UNREADABLE
            else:
                yield server, known[digest]
