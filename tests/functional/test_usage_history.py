"""Weeks of random work on a real Nova, whose clock the test sets, against the test's own record."""

import datetime
import os
import random
import time
from types import SimpleNamespace
from unittest import mock

import pytest
from nova import exception
from nova.conductor.manager import ComputeTaskManager
from nova.servicegroup.drivers.db import DbDriver
from oslo_utils import timeutils

from nova_fairshare import engine
from nova_fairshare.conf import CONF
from nova_fairshare.db import records, tables, usage_cursor
from nova_fairshare.db.usage_sums import PERIODS, Question
from nova_fairshare.ledger import retention
from nova_fairshare.model import Host
from nova_fairshare.nova_compat import archive, cells
from nova_fairshare.observe import recorder
from nova_fairshare.views import usage, usage_columns
from tests.functional import archiving
from tests.testbed.client import Placement, until
from tests.testbed.in_process import services
from tests.testbed.usage import DAY, expected_rows, finish, new_database, without_zeros

pytestmark = pytest.mark.slow

EVERYTHING = Question(0, usage.END_OF_TIME)
HOSTS = [Host(name, name, name, [name], True, {}) for name in ("h1", "h2", "h3")]


class World:
    """Does things to servers, each at a second of its choosing, and writes down what it did."""

    def __init__(self, cloud, admin, db, rng):
        self.cloud, self.admin, self.db, self.rng = cloud, admin, db, rng
        self.runs, self.running, self.shelved, self.deleted = [], {}, {}, []
        self.now, self.wait = int(time.time()) - 200 * DAY, 0
        self.pass_time(0)
        self.publish("lab")

    def pass_time(self, seconds):
        self.now += seconds
        timeutils.set_time_override(cells.moment(self.now))

    def publish(self, group):
        self.group = group
        document = {"version": 1, "groups": {group: {"projects": ["pa"]}}}
        policy = engine.Policy(
            engine.encode(document | {"pools": {"fast": {"aggregates": ["h1"]}}})
        )
        values = {"policy": policy.text, "policy_digest": policy.digest}
        self.db.write(lambda it: records.set_control(it, **values))
        self.db.write(lambda it: records.replace_all(it, Host, HOSTS))

    def _begin(self, server, project, user, cores, wait):
        """Without a wait, it is a new run only if something about it has changed."""
        run = {
            "server": server,
            "project": project,
            "user": user,
            "group": self.group if project == "pa" else project,
            "pool": "fast" if self.admin.host_of(server) == "h1" else "default",
            "resources": {"VCPU": cores, "MEMORY_MB": 512 * cores, "DISK_GB": 1},
        }
        if server in self.running:
            if run.items() <= self.running[server].items():
                return
            self.running[server]["end"] = self.now
        self.running[server] = run | {"wait": wait, "start": self.now, "end": None}
        self.runs.append(self.running[server])

    def _go_on(self, run, cores=None, wait=None):
        cores = cores or run["resources"]["VCPU"]
        self._begin(run["server"], run["project"], run["user"], cores, wait)

    def _end(self, server):
        run = self.running.pop(server)
        run["end"] = self.now
        return run

    def _act(self, server, action, status, body=None):
        self.admin.act(server, action, body)
        self.admin.wait_for(server, status)

    def _any(self):
        return self.rng.choice(list(self.running)) if self.running else self.create()

    def create(self):
        project, cores = self.rng.choice(["pa", "pb"]), self.rng.choice([1, 2])
        user, self.wait = f"u{self.rng.randrange(3)}", self.rng.randrange(5000)
        wait, server = self.wait, self.admin.acting_as(project, user).boot(f"c{cores}")
        self._begin(server, project, user, cores, wait)
        return server

    def fail_to_build(self):
        broken = exception.BuildAbortException(instance_uuid="x", reason="no")
        with mock.patch.object(services.CloudDriver, "spawn", side_effect=broken):
            server = self.admin.create("c1")
            self.admin.wait_for(server, "ERROR")
        self._delete(server)

    def resize(self):
        run = self.running[server := self._any()]
        before = run["resources"]["VCPU"]
        self._act(server, "resize", "VERIFY_RESIZE", {"flavorRef": f"c{3 - before}"})
        self._go_on(run, 3 - before)
        self.pass_time(self.rng.randrange(1, 5000))
        if self.rng.random() < 0.5:
            self._act(server, "confirmResize", "ACTIVE")
        else:
            self._act(server, "revertResize", "ACTIVE")
            self._go_on(run, before)

    def rebuild(self):
        self._act(self._any(), "rebuild", "ACTIVE", {"imageRef": self.admin.image})

    def shelve(self):
        self._act(server := self._any(), "shelve", "SHELVED_OFFLOADED")
        self.shelved[server] = self._end(server)

    def unshelve(self):
        if not self.shelved:
            self.shelve()
            self.pass_time(1000)
        server, wait = self.rng.choice(list(self.shelved)), self.rng.randrange(5000)
        self.wait = wait
        self._act(server, "unshelve", "ACTIVE")
        self._go_on(self.shelved.pop(server), wait=wait)

    def _delete(self, server):
        self.admin.delete(server)
        self._wait_until_deleted(server)

    def _wait_until_deleted(self, server):
        query = "SELECT deleted FROM instances WHERE uuid = ?"
        until(lambda: archiving.execute(self.cloud, query, server)[0][0], "the delete")
        self.deleted.append(server)

    def delete(self):
        self._delete(server := self._any())
        self._end(server)

    def _soft_delete(self):
        CONF.set_override("reclaim_instance_interval", 10**9)
        self.admin.delete(server := self._any())
        self.admin.wait_for(server, "SOFT_DELETED")
        CONF.clear_override("reclaim_instance_interval")
        run = self._end(server)
        self.pass_time(5000)
        self.record()
        return server, run

    def delete_and_restore(self):
        server, run = self._soft_delete()
        self._act(server, "restore", "ACTIVE")
        self._go_on(run)
        self.running[server]["start"] = run["end"]

    def delete_in_two_steps(self):
        server, _ = self._soft_delete()
        self.admin.act(server, "forceDelete")
        self._wait_until_deleted(server)

    def archive(self):
        self.create()
        archiving.archive(self.cloud, self.deleted)
        self.deleted = []

    def regroup(self):
        self.record()
        self.publish(f"{self.group}2")
        for run in list(self.running.values()):
            self._go_on(run)

    def record(self):
        """Two leaders take turns at random. One is killed at some point, and another takes over."""
        consumers = Placement(self.cloud.placement_url).consumers()
        rest = {"host": "h", "resources": {}, "price_factor": 1, "preemptible": False}
        self.db.write(lambda it: it.execute(tables.allocations.delete()))
        for each in consumers:
            row = tables.allocations.insert().values(consumer=each, **rest)
            self.db.write(lambda it, row=row: it.execute(row))
        leaders = [recorder.Recorder(self.db), recorder.Recorder(self.db)]
        for _ in range(self.rng.randrange(4)):
            self.rng.choice(leaders).run()
        finish(recorder.Recorder(self.db))
        finish(leaders[0])


@pytest.fixture
def world(cloud, admin, override, tmp_path):
    """The cloud's own queue service would not understand this clock, and is stopped."""
    cloud.stop_queue()
    override("enforce", False)
    made = World(cloud, admin, new_database(tmp_path), random.Random(os.getenv("USAGE_SEED", "1")))
    schedule = ComputeTaskManager._schedule_instances

    def schedule_slowly(*arguments, **options):
        made.pass_time(made.wait)
        made.wait = 0
        return schedule(*arguments, **options)

    # The servers of earlier tests lie in this clock's future.
    every = "SELECT uuid FROM instances UNION SELECT uuid FROM shadow_instances"
    earlier, changed_since = (
        {it for (it,) in archiving.execute(cloud, every)},
        archive.changed_since,
    )

    def changed_in_this_test(*arguments):
        return {cell: found - earlier for cell, found in changed_since(*arguments).items()}

    clock = SimpleNamespace(passed=lambda: made.now, latest=time.time)
    with (
        mock.patch.object(ComputeTaskManager, "_schedule_instances", schedule_slowly),
        mock.patch.object(archive, "changed_since", changed_in_this_test),
        mock.patch.multiple(recorder, clock=clock, BATCH=3),
        mock.patch.object(DbDriver, "is_up", return_value=True),
    ):
        yield made
    timeutils.clear_time_override()
    now = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%d %H:%M:%S.%f")
    archiving.execute(cloud, "UPDATE services SET last_seen_up = ?", now)


def check(world, unit):
    rng, start = world.rng, world.runs[0]["start"]
    asked = [EVERYTHING]
    for _ in range(20):
        since, end = sorted(rng.randint(start, world.now) // unit * unit for _ in range(2))
        asked.append(
            Question(since, end + unit, rng.sample(usage_columns.FIELDS, 2), rng.choice(PERIODS))
        )
    for question in asked:
        found = world.db.read(lambda it, question=question: usage.totals(it, question))
        assert without_zeros(found) == expected_rows(world.runs, question, world.now), question


def test_the_usage_is_what_was_done_to_the_second(world, override):
    rng, w = world.rng, world
    w.record()
    usual = [w.create, w.create, w.resize, w.shelve, w.unshelve, w.delete, w.rebuild]
    deeds = [*usual, *usual[1:], w.fail_to_build, w.regroup, w.archive]
    deeds += [w.delete_and_restore, w.delete_in_two_steps]
    rng.shuffle(deeds)
    outage = [w.create, w.resize, w.unshelve, w.resize, *[w.delete] * 4, w.archive]
    deeds.insert(rng.randrange(5, len(deeds)), outage)
    for deed in deeds:
        for each in deed if deed is outage else [deed]:
            w.pass_time(rng.choice([1, 70, rng.randrange(1, 5 * DAY)]))
            each()
        if rng.random() < 0.6 or deed == w.regroup:
            w.record()
    w.pass_time(DAY)
    w.record()

    def listed(run):
        return sorted((name, str(value)) for name, value in run.items() if name != "resources")

    def shown(run):
        return run | {name: run[name] and usage.timestamp(run[name]) for name in ("start", "end")}

    stored = w.db.read(lambda it: list(usage.single_runs(it, EVERYTHING)))
    assert sorted(map(listed, stored)) == sorted(listed(shown(run)) for run in w.runs)
    check(w, 1)

    # Servers whose first runs are folded away go on, and nothing is counted twice.
    w.shelve()
    w.pass_time(3 * DAY)
    w.record()
    override("keep_detail", DAY)
    finish(retention.Retention(w.db))
    assert all(not run["end"] for run in w.db.read(lambda it: [*usage.single_runs(it, EVERYTHING)]))
    w.unshelve()
    w.pass_time(100)
    w.record()
    check(w, DAY)

    # A server that is purged unseen ends when it was last known to run.
    last_seen = w.db.read(usage_cursor.read).recorded_until
    w.pass_time(DAY)
    run = w.running[server := next(iter(w.running))]
    w._delete(server)
    w.running.pop(server)["end"] = last_seen
    w.archive()
    archiving.execute(w.cloud, "DELETE FROM shadow_instances WHERE uuid = ?", run["server"])
    w.record()
    check(w, DAY)
