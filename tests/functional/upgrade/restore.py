"""Starts today's code on a recorded cloud, and prints its URLs. Until its input closes, it then
answers each line: "images", or the arguments of `nova-fairshare`."""

# ruff: noqa: E402

import contextlib
import json
import os
import select
import sqlite3
import sys
import traceback
from pathlib import Path

from tests.functional.upgrade import clocks, recordings

RECORDED = recordings.load(sys.argv[2])
if "at" in RECORDED:
    clocks.set_to(RECORDED["at"] + recordings.OUTAGE)

from tests.testbed.in_process import services

# isort: split
from nova import context, objects
from nova.image import glance
from nova.virt import fake
from oslo_utils.fixture import uuidsentinel

from nova_fairshare.conf import CONF
from tests.functional.upgrade import commands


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
            admin, {"deleted": False}, expected_attrs=["system_metadata"]
        )
        images = {image["id"]: image for image in self._recorded.get("snapshots", ())}
        for server in self._servers:
            if image := server.system_metadata.get("shelved_image_id"):
                images.setdefault(image, {"id": image, "status": "active"})
        for image in images.values():
            glance.API().create(None, image)

    def _start(self, topic, host, **more):
        started = super()._start(topic, host, **more)
        for each in self._servers:
            if each.host == host:
                guest = fake.FakeInstance(each.name, each.power_state, each.uuid)
                started.manager.driver.instances[each.uuid] = guest
        return started


def serve(cloud):
    print(cloud.url, cloud.placement_url, flush=True)
    # Unlike a read, select() lets eventlet run.
    while select.select([sys.stdin], [], []) and (line := sys.stdin.readline().strip()):
        answer = glance.API().get_all(None) if line == "images" else commands.run(cloud, line)
        print(json.dumps(answer, default=str), flush=True)


if __name__ == "__main__":
    try:
        serve(RestoredCloud(Path(sys.argv[1]), RECORDED))
    except Exception:
        traceback.print_exc()
    os._exit(0)  # Nova's threads would keep the process alive
