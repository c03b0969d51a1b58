"""nova-compute with a fake hypervisor that downloads and uploads images, as a real one would."""

import nova.cmd.compute

# isort: split
import io

from nova.image import glance
from nova.virt import fake

from tests.testbed import hardware
from tests.testbed.processes import settings


class DownloadingDriver(fake.FakeDriverWithoutFakeNodes):
    vcpus = settings.HOST_SIZE["VCPU"]
    memory_mb = settings.HOST_SIZE["MEMORY_MB"]

    def get_available_resource(self, nodename):
        size = settings.HOST_SIZE | settings.HARDWARE.get(nodename, {})
        return hardware.add_to(super().get_available_resource(nodename), size)

    def spawn(self, context, instance, *args, **kwargs):
        if instance.image_ref:
            b"".join(glance.API().download(context, instance.image_ref))
        with (settings.STATE / "spawned").open("a") as record:
            print(instance.uuid, file=record)
        super().spawn(context, instance, *args, **kwargs)

    def snapshot(self, context, instance, image_id, update_task_state):
        super().snapshot(context, instance, image_id, update_task_state)
        image = {"disk_format": "raw", "container_format": "bare", "properties": {}}
        glance.API().update(context, image_id, image, io.BytesIO(bytes(4096)))


if __name__ == "__main__":
    fake.DownloadingDriver = DownloadingDriver
    nova.cmd.compute.main()
