"""Starts today's code on a recorded cloud, prints Nova's URL, and runs until its input closes."""

from tests.testbed.in_process import services

# isort: split
import contextlib
import gzip
import json
import os
import select
import sqlite3
import sys
import traceback
from pathlib import Path

from nova import context, objects
from nova.compute import power_state
from nova.image import glance
from nova.virt import fake
from oslo_utils.fixture import uuidsentinel

from nova_fairshare.conf import CONF


def load(path):
    return json.loads(gzip.decompress(Path(path).read_bytes()))


class RestoredCloud(services.Cloud):
    """The bed runs `db sync` after `_set_up_nova`, and before it starts any service."""

    def __init__(self, folder, recorded):
        self._recorded = recorded
        super().__init__(folder, recorded["hosts"], policy=recorded["policy"])

    def _set_up_nova(self):
        super()._set_up_nova()
        for name, statements in self._recorded["databases"].items():
            with contextlib.closing(sqlite3.connect(self.folder / name)) as db, db:
                for statement in statements:
                    db.execute(statement)
        (self.folder / "recorded.key").write_text(self._recorded["key"])
        CONF.set_override("key_file", str(self.folder / "recorded.key"), "fairshare")
        CONF.set_override("max_wait", self._recorded["max_wait"], "fairshare")
        CONF.set_override("service_down_time", self._recorded["max_wait"])  # since the recording

        # The fake hypervisors and the fake Glance keep their state only in memory.
        admin = context.get_admin_context()
        for node in objects.ComputeNodeList.get_all(admin):
            uuidsentinel._sentinels[f"node_{node.hypervisor_hostname}"] = node.uuid
        self._servers = objects.InstanceList.get_by_filters(
            admin, {}, expected_attrs=["system_metadata"]
        )
        for server in self._servers:
            if image := server.system_metadata.get("shelved_image_id"):
                glance.API().create(admin, {"id": image, "status": "active"})

    def _start(self, topic, host, **more):
        started = super()._start(topic, host, **more)
        for each in self._servers:
            if each.host == host:
                running = fake.FakeInstance(each.name, power_state.RUNNING, each.uuid)
                started.manager.driver.instances[each.uuid] = running
        return started


if __name__ == "__main__":
    try:
        cloud = RestoredCloud(Path(sys.argv[1]), load(sys.argv[2]))
        print(cloud.url, cloud.placement_url, flush=True)
        select.select([sys.stdin], [], [])  # unlike read(), this lets eventlet run
    except Exception:
        traceback.print_exc()
    os._exit(0)  # Nova's threads would keep the process alive
