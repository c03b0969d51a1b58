"""A cloud's own trace, simulated under its own policy."""

import contextlib
import csv
import io
import json
import os
import random
import time
from collections import Counter
from unittest import mock

import pytest
import requests

from nova_fairshare.cmd import main, with_nova
from nova_fairshare.db import tables
from nova_fairshare.views.columns import timestamp
from tests.functional import terms
from tests.testbed.client import until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow

LENDER = {"lab": {"guarantee": {"VCPU": 8}, "lend": True}}
POLICY = {
    "groups": {"lab": {"projects": ["lender"]}},
    "pools": {"default": {"time_limit": {"default": "1h", "max": "1d"}, "groups": LENDER}},
}
STEPS = 8


class History:
    """Keeps its own count of the creates and unshelves, all of which it sees start."""

    def __init__(self, admin, seed):
        self.rng, self.admin, self.asked = random.Random(seed), admin, Counter()
        self.owners, self.unshelved, self.timed = {}, set(), set()

    @property
    def with_terms(self):
        return len(self.timed) + len(self.timed & self.unshelved)

    def create(self, project, flavor, term=None):
        user = self.admin.acting_as(project)
        server = user.create(flavor, term and {"fairshare:time_limit": term})
        self.owners[server] = project
        self.asked[project] += 1
        self.timed.update([server] if term else [])
        return server

    def some(self, status):
        """Not the borrower's, whose servers return by themselves."""
        own = (it for it, project in self.owners.items() if project != "borrower")
        found = [it for it in own if it not in self.unshelved and self.admin.status(it) == status]
        return self.rng.sample(found, min(len(found), 1))

    def step(self):
        user = self.rng.choice(["lender", "other"])
        self.create(user, self.rng.choice(["c2", "c4", "c8"]), self.rng.choice([None, "3s"]))
        verb, status = self.rng.choice([("shelve", "ACTIVE"), ("unshelve", "SHELVED_OFFLOADED")])
        for server in self.some(status):
            with contextlib.suppress(requests.HTTPError):  # its term is just ending
                self.admin.acting_as(self.owners[server]).act(server, verb)
                if verb == "unshelve":
                    self.unshelved.add(server)
                    self.asked[self.owners[server]] += 1
        time.sleep(0.5)  # Nova's own times are the trace's

    def run_out(self, cloud):
        """Delete what runs until nothing waits. What is shelved stays."""

        def is_over():
            for server in self.admin.list_all("status=ACTIVE", detail=False):
                self.admin.delete(server["id"])
            return not ledger.rows(cloud, "requests") and not ledger.rows(cloud, "claims")

        until(is_over, "every request to have started", timeout=120, interval=1)


def test_the_replay_starts_the_same_requests(cloud, admin, operator, override, tmp_path, capsys):
    override("preempt_notice", 0)
    cloud.queue.db.write(lambda db: db.execute(tables.actions.delete()))
    since, history = int(time.time()) + 1, History(admin, int(os.getenv("HISTORY_SEED", "1")))
    ledger.publish(cloud, **POLICY)
    until(lambda: time.time() > since, "a second that no other test's server has run in")
    try:
        for _ in range(3):
            admin.wait_for(history.create("borrower", "spot"), "ACTIVE")
        admin.wait_for(history.create("lender", "c8", "3s"), "SHELVED_OFFLOADED")
        admin.delete(next(iter(history.owners)))
        for _ in range(STEPS):
            history.step()
        history.run_out(cloud)
    finally:
        terms.forget_all(cloud)
    assert "taken" in {row["stage"] for row in ledger.preemptions(cloud)}
    assert history.unshelved

    with mock.patch.object(with_nova, "set_up"):  # this process has read its configuration
        trace = operator("trace", "--since", timestamp(since))
    rows = list(csv.DictReader(io.StringIO(trace)))
    assert all(row["lifetime"] for row in rows)  # also of the servers that are still shelved
    assert sum(bool(row["time_limit"]) for row in rows) == history.with_terms
    files = {"trace": trace, "snapshot": operator("snapshot")}
    files["policy"] = json.dumps({"version": 1} | POLICY)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    paths = (f"--{name}={tmp_path / name}" for name in files)
    assert main.run(["simulate", *paths, "--time-limits", "--format", "json"]) == 0
    result = json.loads(capsys.readouterr().out)

    started = {group: it["started"] for group, it in result["groups"].items()}
    assert started == {"lab": history.asked.pop("lender"), **history.asked}
    assert (result["failed"], result["wait"]["longest"] < time.time() - since) == (0, True)
