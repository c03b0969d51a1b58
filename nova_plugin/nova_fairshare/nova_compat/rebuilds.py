"""A rebuild in the conductor. By then nova-api has written the new image into Nova's records."""

from dataclasses import dataclass
from typing import Any

from nova import exception, objects, utils
from nova.compute import task_states
from nova.compute import utils as compute_utils

from nova_fairshare.conf import CONF
from nova_fairshare.nova_compat import obstacles, shelving


@dataclass(frozen=True)
class Rebuild:
    context: Any
    instance: Any
    old_image: str
    old_metadata: dict[str, str]  # Nova's system metadata

    @property
    def server(self) -> str:
        return str(self.instance.uuid)

    def new_obstacle(self) -> str | None:
        """What would keep the server from being shelved, unless its old image did so already."""

        def among(metadata: dict[str, str]) -> set[str]:
            found = {it for it in obstacles.IMAGE_PROPERTIES if f"image_{it}" in metadata}
            return found if self.instance.image_ref else found - {"img_signature"}

        found = among(self.instance.system_metadata)
        if "trusted_certs" in self.instance and self.instance.trusted_certs:
            found.add("trusted_image_certificates")
        return None if among(self.old_metadata) else min(found, default=None)

    def refuse(self, reason: str) -> None:
        """The server runs on as it was. Nova's own refusal would put it in ERROR."""
        old = utils.get_image_from_system_metadata(self.old_metadata)
        spec = objects.RequestSpec.get_by_instance_uuid(self.context, self.server)
        spec.image = objects.ImageMeta.from_dict(old | {"id": self.old_image})
        spec.save()
        with shelving.in_cell(self.server, self.context) as context:
            it = objects.Instance.get_by_uuid(context, self.server, ["system_metadata"])
            it.image_ref = it.image_ref and self.old_image
            it.kernel_id = self.old_metadata.get("image_kernel_id", "")
            it.ramdisk_id = self.old_metadata.get("image_ramdisk_id", "")
            it.system_metadata, it.trusted_certs, it.task_state = self.old_metadata, None, None
            it.save(expected_task_state=[task_states.REBUILDING])
            with compute_utils.EventReporter(context, "rebuild_server", CONF.host, self.server):
                raise exception.Invalid(reason)
