"""Finds the servers that Nova will not shelve, or that could not come back whole."""

from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa
from nova.compute import task_states
from nova.db.main import models

_KEY = ", whose key only its user can fetch"
_BARE_METAL = "a bare-metal node, of which Nova can take no snapshot"
BARE_METAL = f"it has {_BARE_METAL}"
IMAGE_PROPERTIES = ("hw_tpm_version", "img_signature")


def _signs() -> list[tuple[str, Any, Any]]:
    """Each obstacle, with a column that names servers and the condition on its table."""
    it, extra, disk = models.Instance, models.InstanceExtra, models.BlockDeviceMapping
    image, ports = models.InstanceSystemMetadata, models.InstanceInfoCache
    is_encrypted = disk.encrypted.is_(True) | disk.connection_info.contains('"encrypted": true')
    # Nova notes the new image of a rebuild before the conductor has had its say.
    is_settled = it.task_state.is_(None) | (it.task_state != task_states.REBUILDING)
    has_tpm = sa.exists().where(
        image.instance_uuid == it.uuid, image.key == "image_hw_tpm_version", image.deleted == 0
    )
    node = models.ComputeNode
    is_signed = sa.exists().where(
        image.instance_uuid == it.uuid, image.key == "image_img_signature", image.deleted == 0
    ) | sa.exists().where(extra.instance_uuid == it.uuid, extra.trusted_certs.contains("ids"))
    is_bare_metal = sa.exists().where(
        node.hypervisor_hostname == it.node, node.hypervisor_type == "ironic", node.deleted == 0
    )
    return [
        (_BARE_METAL, it.uuid, is_bare_metal),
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
        (f"an encrypted disk{_KEY}", it.uuid, it.ephemeral_key_uuid.is_not(None)),
        (f"an encrypted volume{_KEY}", disk.instance_uuid, is_encrypted & (disk.deleted == 0)),
        ("a vTPM", extra.instance_uuid, extra.flavor.contains('"hw:tpm_version"')),
        ("a vTPM", it.uuid, has_tpm & is_settled),
        ("a share", models.ShareMapping.instance_uuid, sa.true()),
        ("an accelerator", extra.instance_uuid, extra.flavor.contains('"accel:device_profile"')),
        (
            "an accelerator",
            ports.instance_uuid,
            ports.network_info.contains('"vnic_type": "accelerator-direct'),
        ),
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


def find(session: Any, servers: Collection[str]) -> dict[str, str]:
    """Why each of those that cannot be shelved cannot."""
    return {
        server: f"it has {what}"
        for what, uuid, condition in _signs()
        for server in session.scalars(sa.select(uuid).where(uuid.in_(servers), condition))
    }
