"""Finds the servers that Nova will not shelve or move, or that would not be whole afterwards."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa
from nova.compute import task_states
from nova.db.main import models

Signs = list[tuple[str, Any, Any]]  # an obstacle, a column that names servers, and its condition

_KEY = ", whose key only its user can fetch"
_BARE_METAL = "a bare-metal node, of which Nova can take no snapshot"
BARE_METAL = f"it has {_BARE_METAL}"
IMAGE_PROPERTIES = ("hw_tpm_version", "img_signature")


def _in_image(key: str, *values: str) -> Any:
    it, image = models.Instance, models.InstanceSystemMetadata
    found = sa.exists().where(
        image.instance_uuid == it.uuid, image.key == f"image_{key}", image.deleted == 0
    )
    return found.where(sa.func.lower(image.value).in_(values)) if values else found


def _for_both() -> Signs:
    it, extra, disk = models.Instance, models.InstanceExtra, models.BlockDeviceMapping
    ports = models.InstanceInfoCache
    is_encrypted = disk.encrypted.is_(True) | disk.connection_info.contains('"encrypted": true')
    return [
        (f"an encrypted disk{_KEY}", it.uuid, it.ephemeral_key_uuid.is_not(None)),
        (f"an encrypted volume{_KEY}", disk.instance_uuid, is_encrypted & (disk.deleted == 0)),
        ("a share", models.ShareMapping.instance_uuid, sa.true()),
        ("an accelerator", extra.instance_uuid, extra.flavor.contains('"accel:device_profile"')),
        (
            "an accelerator",
            ports.instance_uuid,
            ports.network_info.contains('"vnic_type": "accelerator-direct'),
        ),
    ]


def _is_bare_metal() -> Any:
    it, node = models.Instance, models.ComputeNode
    return sa.exists().where(
        node.hypervisor_hostname == it.node, node.hypervisor_type == "ironic", node.deleted == 0
    )


def _for_shelves() -> Signs:
    it, extra = models.Instance, models.InstanceExtra
    # Nova notes the new image of a rebuild before the conductor has had its say.
    is_settled = it.task_state.is_(None) | (it.task_state != task_states.REBUILDING)
    is_signed = _in_image("img_signature") | sa.exists().where(
        extra.instance_uuid == it.uuid, extra.trusted_certs.contains("ids")
    )
    return [
        (_BARE_METAL, it.uuid, _is_bare_metal()),
        (
            "a signed image, and its snapshot would have no signature",
            it.uuid,
            is_signed & (it.image_ref != "") & is_settled,
        ),
        (
            "persistent memory, which a shelve would erase",
            extra.instance_uuid,
            extra.flavor.contains('"hw:pmem"'),
        ),
        ("an ephemeral disk, which a shelve would lose", it.uuid, it.ephemeral_gb > 0),
        ("a vTPM", extra.instance_uuid, extra.flavor.contains('"hw:tpm_version"')),
        ("a vTPM", it.uuid, _in_image("hw_tpm_version") & is_settled),
        *_for_both(),
    ]


def _for_moves(with_config_drives: bool) -> Signs:
    it, extra, ports = models.Instance, models.InstanceExtra, models.InstanceInfoCache

    def flavor_has(text: str) -> Any:
        has_text = sa.func.lower(extra.flavor).contains(text)
        return sa.exists().where(extra.instance_uuid == it.uuid, has_text)

    has_tpm = flavor_has('"hw:tpm_version"') | _in_image("hw_tpm_version")
    is_encrypted = flavor_has('"hw:mem_encryption": "true"') | _in_image(
        "hw_mem_encryption", "true"
    )
    has_drive = (it.config_drive != "") | _in_image("img_config_drive", "mandatory")
    vnics = (ports.network_info.contains(f'"vnic_type": "{each}') for each in ("direct", "vdpa"))
    return [
        (
            "a config drive, which a move may leave blank; see move_config_drives",
            it.uuid,
            sa.false() if with_config_drives else has_drive,
        ),
        ("a direct or vDPA port, which a move would unplug", ports.instance_uuid, sa.or_(*vnics)),
        ("a bare-metal node", it.uuid, _is_bare_metal()),
        ("persistent memory", it.uuid, flavor_has('"hw:pmem"')),
        ("encrypted memory", it.uuid, is_encrypted),
        ("a vTPM", it.uuid, has_tpm & ~flavor_has('"hw:tpm_secret_security": "host"')),
        *_for_both(),
    ]


def in_flavor(
    ephemeral_gb: int, specs: Mapping[str, str], image_properties: Collection[str] = ()
) -> bool:
    """Whether a new server will have an obstacle. A bare-metal flavor asks for no memory."""
    return (
        bool(ephemeral_gb)
        or specs.get("resources:MEMORY_MB") == "0"
        or any(key in specs for key in ("hw:tpm_version", "accel:device_profile", "hw:pmem"))
        or any(key in image_properties for key in IMAGE_PROPERTIES)
    )


def _find(session: Any, servers: Collection[str], signs: Signs) -> dict[str, str]:
    return {
        server: f"it has {what}"
        for what, uuid, condition in signs
        for server in session.scalars(sa.select(uuid).where(uuid.in_(servers), condition))
    }


def find(session: Any, servers: Collection[str]) -> dict[str, str]:
    """Why each of those that cannot be shelved cannot."""
    return _find(session, servers, _for_shelves())


def _is_tied_to_its_device(request: dict[str, Any]) -> bool:
    specs = request.get("spec") or [{}]
    is_movable = all(each.get("live_migratable") == "true" for each in specs)
    return bool(request.get("alias_name")) and not is_movable


def to_move(session: Any, servers: Collection[str], with_config_drives: bool) -> dict[str, str]:
    """Why each of those that cannot be live-migrated cannot."""
    extra = models.InstanceExtra
    devices = sa.select(extra.instance_uuid, extra.pci_requests).where(
        extra.instance_uuid.in_(servers), extra.pci_requests.contains("alias_name")
    )
    return _find(session, servers, _for_moves(with_config_drives)) | {
        server: "it has a PCI device that is not live_migratable"
        for server, requests in session.execute(devices)
        if any(map(_is_tied_to_its_device, json.loads(requests)))
    }
