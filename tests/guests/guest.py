"""A server that runs the image `counter`, as its console, Nova and Glance show it."""

import json
import re

from keystoneauth1 import adapter

from tests.testbed.client import until
from tests.testbed.processes import api

PATIENCE = 300  # seconds, for an emulated guest on a busy machine


def wait(probe, what):
    return until(probe, what, PATIENCE, interval=0.5)


def images(query=""):
    return api.service("image").get(f"/v2/images?{query}").json()["images"]


def snapshots():
    return [image for image in images() if image.get("image_type") == "snapshot"]


class Guest:
    def __init__(self, project, flavor, **fields):
        self.nova, self._admin = api.nova(project), api.nova("admin")
        self.glance = adapter.Adapter(api.log_in(project), service_type="image", raise_exc=False)
        (image,) = images("name=counter")
        self.id = self.nova.create(flavor, imageRef=image["id"], **fields)

    def show(self):
        return self._admin.show(self.id)

    @property
    def host(self):
        return self.show()["OS-EXT-SRV-ATTR:host"]

    @property
    def notice(self):
        return self.show()["metadata"].get("fairshare:notice", "")

    def is_at_rest(self, status):
        shown = self.show()
        assert shown["status"] != "ERROR", shown.get("fault")
        return (shown["status"], shown["OS-EXT-STS:task_state"], shown["locked"]) == (
            status,
            None,
            False,
        )

    def wait_for(self, status):
        """And for it to have no task and no lock."""
        wait(lambda: self.is_at_rest(status), f"{self.id} to be {status}")

    def reports(self, word):
        body = {"os-getConsoleOutput": {}}
        console = self.nova.call("POST", f"/servers/{self.id}/action", body)["output"]
        return [json.loads(each) for each in re.findall(rf"{word} (.*)\n", console)]

    def wait_for_boot(self, number):
        """Return what the guest found on its disk and its config drive, once it has booted at
        least so many times."""

        def report():
            return next((it for it in self.reports("BOOTED") if it["boots"] >= number), None)

        self.wait_for("ACTIVE")
        return wait(report, f"boot {number} of {self.id}")

    def count(self):
        return wait(lambda: self.reports("COUNTED"), f"{self.id} to count")[-1]

    def shelves(self):
        """How many have reached its host. A call that a crash has cut short has no events."""
        path = f"/servers/{self.id}/os-instance-actions"
        listed = self._admin.call("GET", path)["instanceActions"]
        calls = (f"{path}/{it['request_id']}" for it in listed if it["action"] == "shelve")
        return sum(bool(self._admin.call("GET", it)["instanceAction"]["events"]) for it in calls)

    def assert_snapshot_is_safe(self):
        """A call that a crash has cut short may have made an empty one, which goes afterwards."""
        wait(lambda: len(snapshots()) == 1, "the only snapshot to be its disk")
        (image,) = snapshots()
        assert image["owner"] == self.show()["tenant_id"]
        assert self.glance.delete(f"/v2/images/{image['id']}").status_code == 403
