"""nova-compute with a fake hypervisor that downloads its image, as a real one would."""

import nova.cmd.compute

# isort: split
from nova.image import glance
from nova.virt import fake

from tests.system.bed import settings


class DownloadingDriver(fake.FakeDriverWithoutFakeNodes):
    vcpus = settings.HOST_SIZE["VCPU"]
    memory_mb = settings.HOST_SIZE["MEMORY_MB"]

    def spawn(self, context, instance, *args, **kwargs):
        b"".join(glance.API().download(context, instance.image_ref))
        with (settings.STATE / "spawned").open("a") as record:
            print(instance.uuid, file=record)
        super().spawn(context, instance, *args, **kwargs)


if __name__ == "__main__":
    fake.DownloadingDriver = DownloadingDriver
    nova.cmd.compute.main()
