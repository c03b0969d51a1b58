"""Each call that an action makes to Glance, Cinder, Neutron or Nova fails or hangs in turn.

FAULT_SEED chooses which of a function's calls it is. An odd and an even seed cover both faults.
"""

import contextlib
import functools
import inspect
import os
import random
import threading
import uuid
from collections import Counter
from concurrent import futures
from unittest import mock

import pytest
from nova.compute import api, rpcapi
from nova.volume import cinder

from nova_fairshare.actions import services as asked
from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, records, shelved, tables, troubles
from nova_fairshare.nova_compat import deadline, locks, shelving
from nova_fairshare.nova_compat.victim import Victim
from nova_fairshare.queue import confirmation, term_review, timekeeper
from tests.functional import terms as shared
from tests.functional import test_keep_shelved
from tests.functional.test_failed_actions import FROM_VOLUME
from tests.functional.test_snapshots import snapshots_of
from tests.functional.test_term_ends import CAUSE, end_notice, give, stage
from tests.functional.test_victims import SPOT, add_spec, in_cell, lock_of
from tests.testbed.client import Nova, until
from tests.testbed.in_process import ledger, services

pytestmark = [pytest.mark.slow, pytest.mark.faults]
SEED = int(os.environ.get("FAULT_SEED", "0"))
Neutron = services.nova_fixtures.NeutronFixture
OVER = ("taken", "failed")
INVOLVED = {
    "shelve": {"Glance", "Cinder", "Neutron", "Nova"},
    "offload": {"Cinder", "Neutron", "Nova"},
    "delete": {"Cinder", "Neutron", "Nova"},
    "stop": {"Nova"},
}
WATCHED = {
    "Glance": [(services.Glance, "get_usage create show update delete")],
    "Cinder": [(cinder.API, "get attachment_create attachment_delete")],
    "Neutron": [(Neutron, "list_ports show_port update_port delete_port list_networks")],
    "Nova": [
        (api.API, "shelve delete stop confirm_resize"),
        (rpcapi.ComputeAPI, "shelve_instance shelve_offload_instance terminate_instance"),
        (rpcapi.ComputeAPI, "stop_instance confirm_resize get_console_output get_host_uptime"),
        (services.CloudDriver, "power_off snapshot destroy"),
        (shelving, "look_at mark"),
        (locks, "put"),
    ],
}


class Calls:
    """Counts them, and spoils one."""

    def __init__(self):
        self.counts, self.target, self.hangs = Counter(), None, False
        self.was_hit, self.may_go_on = threading.Event(), threading.Event()
        self.has_timed_out = threading.Event()

    def spoil(self, name):
        self.counts[name] += 1
        if self.target == (name, self.counts[name]):
            self.was_hit.set()
            if not self.hangs:
                raise ConnectionError(f"{name} has failed")
            self.may_go_on.wait(60)

    def _wait(self, answers, seconds):
        """Once a call hangs, the time for an answer is over in a moment."""
        for _ in range(int(seconds * 10)):
            is_hanging = self.hangs and self.was_hit.is_set() and not self.may_go_on.is_set()
            if (found := futures.wait(answers, 0.3 if is_hanging else 0.1)).done or is_hanging:
                break
        if not found.done:
            self.has_timed_out.set()
        return found

    @contextlib.contextmanager
    def watching(self):
        with contextlib.ExitStack() as patches:
            impatient = mock.Mock(Future=futures.Future, wait=self._wait)
            patches.enter_context(mock.patch.object(deadline, "futures", impatient))
            patches.callback(self.may_go_on.set)
            for service, owners in WATCHED.items():
                for owner, names in owners:
                    for name in names.split():
                        patches.enter_context(self._watch(owner, name, f"{service} {name}"))
            yield self

    def _watch(self, owner, name, label):
        real = getattr(owner, name)

        def call(*arguments, **options):
            self.spoil(label)
            return real(*arguments, **options)

        return mock.patch.object(
            owner, name, call if inspect.isfunction(real) else staticmethod(call)
        )


@pytest.fixture(scope="module", autouse=True)
def flavors(started):
    admin = Nova(started.url)
    admin.add_flavor("taken-shelve", 1, 512, SPOT)
    admin.add_flavor("taken-delete", 1, 512, SPOT | {"fairshare:preempt_action": "delete"})


@pytest.fixture(autouse=True)
def impatient(cloud, override):
    """Each wait for another try is a moment."""
    override("replay_timeout", 2)
    override("max_endings_per_minute", 1000)
    override("max_preemptions_per_hour", 1000)
    override("preempt_notice", 0)
    override("poll_interval", 0.1)
    with (
        mock.patch.object(asked, "retry_interval", return_value=0.2),
        mock.patch.object(troubles, "FIRST_TRY_SECONDS", 0),
        mock.patch.multiple(timekeeper, SOON=0.2, LATER=0.2),
        mock.patch.object(term_review, "RETRY_SECONDS", 2),
    ):
        yield
    shared.forget_all(cloud)


def boot(user, kind, flavor, hints=None):
    """With a port and a volume, and locked by its user unless that would save it."""
    image = {
        "uuid": user.image,
        "source_type": "image",
        "destination_type": "local",
        "boot_index": 0,
    }
    volume = {"uuid": str(uuid.uuid4()), "source_type": "volume", "destination_type": "volume"}
    disks = FROM_VOLUME if kind == "offload" else {"block_device_mapping_v2": [image, volume]}
    server = user.boot(flavor, hints, networks=[{"uuid": Neutron.network_1["id"]}], **disks)
    if kind == "stop":
        with in_cell(server) as cell:
            add_spec("hw:pmem", "SMALL")(cell, server)
    if kind != "delete":
        user.act(server, "lock")
    return server


def spoil_until(cloud, calls, is_over):
    """A call that hangs does so until its caller has given up, or for the length of a lease."""
    until(lambda: calls.was_hit.is_set() or is_over(), f"{calls.target} to be called")
    if calls.hangs and calls.was_hit.is_set():
        ledger.wait_for_passes(cloud)
        calls.has_timed_out.wait(CONF.fairshare.replay_timeout + 0.5)
        calls.may_go_on.set()
    until(is_over, f"the end despite {calls.target}")


def state_of(cloud, server):
    """Nova's API would call Neutron, and so take the fault that is meant for the action."""
    (row,) = ledger.query(cloud, f"SELECT vm_state FROM instances WHERE uuid = '{server}'", "cell1")
    return row["vm_state"]


def set_pause(cloud, **pause):
    cloud.queue.db.exclusively(lambda db: records.set_notes(db, pause=pause))


def is_free(cloud, server):
    return not cloud.queue.db.read(lambda db: actions.live_on(db, server))


def assert_is_shelved_whole(cloud, user, server, kind, calls):
    user.wait_for(server, "SHELVED_OFFLOADED")
    if kind == "shelve":
        disk = Victim(server).snapshot
        assert cloud.glance.images[disk]["protected"], calls.target


def clear_up(cloud, user, server, calls):
    user.acting_as("admin").delete(server)
    user.wait_until_gone(server)
    until(lambda: not snapshots_of(cloud, server), f"no snapshot to be left after {calls.target}")


def end_a_term(cloud, user, kind, calls):
    server = boot(user, kind, "c1")
    give(cloud, server, at_end="delete" if kind == "delete" else "shelve")
    stage(cloud, server, "notice")

    def has_ended():
        reached = shared.term_of(cloud, server, CAUSE).stage.value
        return reached == ("stopped" if kind == "stop" else "ended") and is_free(cloud, server)

    with calls.watching():
        shared.move_end(cloud, server, 0, CAUSE)
        spoil_until(cloud, calls, has_ended)
    if kind == "delete":
        assert user.show(server) is None, calls.target
        return
    if kind == "stop":
        user.wait_for(server, "SHUTOFF")
    else:
        assert_is_shelved_whole(cloud, user, server, kind, calls)
    assert lock_of(cloud, server) == "owner", calls.target
    assert "reboot" not in user.actions(server), calls.target
    clear_up(cloud, user, server, calls)


def preempt(cloud, user, kind, calls):
    """A preemption that fails is not repeated for an hour, so its server runs on as before."""
    cloud.queue.db.exclusively(lambda db: db.execute(tables.actions.delete()))
    server = boot(user, kind, "taken-delete" if kind == "delete" else "taken-shelve")
    owner = user.acting_as("a")

    def outcome():
        return next((row["stage"] for row in ledger.preemptions(cloud) if row["stage"] in OVER), "")

    set_pause(cloud, by="the test")  # or the create's own calls would take the fault
    owed = owner.create("c8")
    with calls.watching():
        set_pause(cloud)
        spoil_until(cloud, calls, outcome)
    if outcome() == "taken":
        owner.wait_for(owed, "ACTIVE")
    if outcome() == "failed" and kind == "delete":
        is_told = "delete it yourself" in user.show(server)["metadata"].get(shelving.NOTICE_KEY, "")
        assert is_told or user.wait_for(server, "ACTIVE"), calls.target
        assert (lock_of(cloud, server), "reboot" in user.actions(server)) == (None, False)
    elif outcome() == "failed":
        user.wait_for(server, "ACTIVE")
    elif kind == "delete":
        assert user.show(server) is None, calls.target
    else:
        assert_is_shelved_whole(cloud, user, server, kind, calls)
    assert kind == "delete" or lock_of(cloud, server) == "owner", calls.target
    clear_up(cloud, user, server, calls)
    clear_up(cloud, owner, owed, calls)


def finish_a_job(cloud, user, guests, kind, calls):
    """If its shelve or delete fails, it is left as it is, and says so."""
    server = boot(user, kind, "c1", {"fairshare:on_poweroff": kind})

    def stages():
        return {row["stage"] for row in ledger.rows(cloud, "actions") if row["server"] == server}

    set_pause(cloud, by="the test")
    guests.power_off(server)
    user.wait_for(server, "SHUTOFF")
    with calls.watching():
        set_pause(cloud)
        spoil_until(cloud, calls, lambda: stages() & {"done", "failed"})
    if "failed" in stages():
        assert "left as it is" in user.show(server)["metadata"][shelving.REFUSED_KEY]
    elif kind == "delete":
        assert user.show(server) is None, calls.target
    else:
        assert_is_shelved_whole(cloud, user, server, kind, calls)
    if user.show(server):
        assert not {"reboot", "start"} & set(user.actions(server)), calls.target
        assert lock_of(cloud, server) == (None if kind == "delete" else "owner"), calls.target
    clear_up(cloud, user, server, calls)


def discard(cloud, user, calls):
    """One whose delete could not begin is planned again at the next look."""
    server = boot(user, "delete", "c1")
    give(cloud, server)
    end_notice(cloud, server)
    until(lambda: shelving.DELETE_KEY in user.show(server)["metadata"], "its date")
    test_keep_shelved.warn(cloud, server)

    def is_over():
        if is_free(cloud, server):
            cloud.queue.db.write(lambda db: shelved.look_at(db, 0, server))
        return state_of(cloud, server) == "deleted" and is_free(cloud, server)

    with calls.watching(), mock.patch.object(cinder.API, "delete") as delete_volume:
        test_keep_shelved.move_date(cloud, server, 0)
        spoil_until(cloud, calls, is_over)
    assert not delete_volume.called
    clear_up(cloud, user, server, calls)


def confirm(cloud, user, calls):
    server = boot(user, "delete", "c1")
    user.act(server, "resize", {"flavorRef": "c2"})
    user.wait_for(server, "VERIFY_RESIZE")
    user.act(server, "lock")

    def make_due(db):
        moves = records.note(db, confirmation.NOTE, {})
        records.put_notes(db, {confirmation.NOTE: {move: [server, 0] for move in moves}})

    def is_over():
        if is_free(cloud, server):
            cloud.queue.db.exclusively(make_due)
        return state_of(cloud, server) != "resized" and is_free(cloud, server)

    with calls.watching():
        spoil_until(cloud, calls, is_over)
    user.wait_for(server, "ACTIVE")
    assert lock_of(cloud, server) == "owner", calls.target
    clear_up(cloud, user, server, calls)


def spoil_each_call_in_turn(see_through, involved):
    see_through(plain := Calls())
    assert {name.split()[0] for name in plain.counts} >= involved
    chance, hit = random.Random(SEED), set()
    for turn, (name, count) in enumerate(sorted(plain.counts.items()), SEED):
        for number in (chance.randint(1, count), 1):  # a later call may be spared in this run
            calls = Calls()
            calls.target, calls.hangs = (name, number), bool(turn % 2)
            see_through(calls)
            if calls.was_hit.is_set():
                hit.add(name.split()[0])
                break
    assert hit >= involved


@pytest.mark.parametrize("kind", INVOLVED)
def test_a_server_ends_as_its_term_says_whichever_call_fails_or_hangs(cloud, bob, kind):
    spoil_each_call_in_turn(functools.partial(end_a_term, cloud, bob, kind), INVOLVED[kind])


@pytest.mark.parametrize("kind", ["shelve", "offload", "delete"])
def test_a_victim_is_taken_or_runs_on_whichever_call_fails_or_hangs(cloud, admin, bob, kind):
    for host in ("h2", "h3"):
        admin.set_service(host, status="disabled")
    lender = {"groups": {"lab": {"guarantee": {"VCPU": "100%"}, "lend": True}}}
    ledger.publish(cloud, groups={"lab": {"projects": ["a"]}}, pools={"default": lender})
    spoil_each_call_in_turn(functools.partial(preempt, cloud, bob, kind), INVOLVED[kind])


@pytest.mark.parametrize("kind", ["shelve", "delete"])
def test_a_job_goes_or_is_left_whole_whichever_call_fails_or_hangs(cloud, bob, guests, kind):
    see_through = functools.partial(finish_a_job, cloud, bob, guests, kind)
    spoil_each_call_in_turn(see_through, INVOLVED[kind])


def test_an_old_shelved_server_goes_without_its_volume_whichever_call_fails_or_hangs(cloud, bob):
    test_keep_shelved.publish(cloud)
    spoil_each_call_in_turn(functools.partial(discard, cloud, bob), INVOLVED["delete"])


def test_a_resize_is_confirmed_whichever_call_fails_or_hangs(cloud, bob, override):
    override("confirm_resize_after", "6h")
    spoil_each_call_in_turn(functools.partial(confirm, cloud, bob), {"Nova"})
