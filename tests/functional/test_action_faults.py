"""Each call that an ending makes to Glance, Cinder, Neutron or Nova fails or hangs in turn.

FAULT_SEED chooses which of a function's calls it is. An odd and an even seed cover both faults.
"""

import contextlib
import inspect
import os
import random
import threading
import time
import uuid
from collections import Counter
from unittest import mock

import pytest
from nova.compute import api, rpcapi
from nova.volume import cinder

from nova_fairshare.actions import pace
from nova_fairshare.actions import services as asked
from nova_fairshare.db import actions
from nova_fairshare.nova_compat import deadline, locks, shelving
from nova_fairshare.queue import term_review, timekeeper
from tests.functional import terms as shared
from tests.functional.test_failed_actions import FROM_VOLUME
from tests.functional.test_snapshots import snapshots_of
from tests.functional.test_term_ends import CAUSE, give, stage
from tests.functional.test_victims import add_spec, in_cell, lock_of
from tests.testbed.client import until
from tests.testbed.in_process import ledger, services

SEED = int(os.environ.get("FAULT_SEED", "0"))
Neutron = services.nova_fixtures.NeutronFixture
WATCHED = {
    "Glance": [(services.Glance, "get_usage create show update delete")],
    "Cinder": [(cinder.API, "get attachment_create attachment_delete")],
    "Neutron": [(Neutron, "list_ports show_port update_port delete_port list_networks")],
    "Nova": [
        (api.API, "shelve delete stop"),
        (rpcapi.ComputeAPI, "shelve_instance shelve_offload_instance terminate_instance"),
        (rpcapi.ComputeAPI, "stop_instance"),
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

    def spoil(self, name):
        self.counts[name] += 1
        if self.target == (name, self.counts[name]):
            self.was_hit.set()
            if not self.hangs:
                raise ConnectionError(f"{name} has failed")
            self.may_go_on.wait(60)

    @contextlib.contextmanager
    def watching(self):
        with contextlib.ExitStack() as patches:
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


@pytest.fixture(autouse=True)
def impatient(cloud, override):
    """Each wait for another try is a moment."""
    override("replay_timeout", 2)
    override("max_endings_per_minute", 1000)
    with (
        mock.patch.object(deadline, "SECONDS", 1),
        mock.patch.object(asked, "retry_interval", return_value=0.2),
        mock.patch.object(pace, "FIRST_TRY_SECONDS", 0),
        mock.patch.multiple(timekeeper, SOON=0.2, LATER=0.2),
        mock.patch.object(term_review, "RETRY_SECONDS", 2),
    ):
        yield
    shared.forget_all(cloud)


def boot(user, kind):
    """With a port and a volume, and locked by its user unless that would save it."""
    image = {
        "uuid": user.image,
        "source_type": "image",
        "destination_type": "local",
        "boot_index": 0,
    }
    volume = {"uuid": str(uuid.uuid4()), "source_type": "volume", "destination_type": "volume"}
    disks = FROM_VOLUME if kind == "offload" else {"block_device_mapping_v2": [image, volume]}
    server = user.boot("c1", networks=[{"uuid": Neutron.network_1["id"]}], **disks)
    if kind == "stop":
        with in_cell(server) as cell:
            add_spec("hw:pmem", "SMALL")(cell, server)
    if kind != "delete":
        user.act(server, "lock")
    return server


def see_through(cloud, user, kind, calls):
    server = boot(user, kind)
    give(cloud, server, at_end="delete" if kind == "delete" else "shelve")
    stage(cloud, server, "notice")

    def has_ended():
        term = shared.term_of(cloud, server, CAUSE)
        is_free = not cloud.queue.db.read(lambda db: actions.live_on(db, server))
        return term.stage.value == ("stopped" if kind == "stop" else "ended") and is_free

    with calls.watching():
        shared.move_end(cloud, server, 0, CAUSE)
        until(lambda: calls.was_hit.is_set() or has_ended(), f"{calls.target} to be called")
        if calls.hangs and calls.was_hit.is_set():
            given_up_at = time.monotonic() + 2 * deadline.SECONDS
            ledger.wait_for_passes(cloud)
            until(lambda: time.monotonic() > given_up_at, "the caller's patience to end")
            calls.may_go_on.set()
        until(has_ended, f"the end despite {calls.target}")
    if kind == "delete":
        assert user.show(server) is None, calls.target
        return
    user.wait_for(server, "SHUTOFF" if kind == "stop" else "SHELVED_OFFLOADED")
    assert lock_of(cloud, server) == "owner", calls.target
    assert "reboot" not in user.actions(server), calls.target
    if kind == "shelve":
        disk = shared.term_of(cloud, server, CAUSE).snapshot
        assert cloud.glance.images[disk]["protected"], calls.target
    user.acting_as("admin").delete(server)
    user.wait_until_gone(server)
    until(lambda: not snapshots_of(cloud, server), f"no snapshot to be left after {calls.target}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "involved"),
    [
        ("shelve", {"Glance", "Cinder", "Neutron", "Nova"}),
        ("offload", {"Cinder", "Neutron", "Nova"}),
        ("delete", {"Cinder", "Neutron", "Nova"}),
        ("stop", {"Nova"}),
    ],
)
def test_a_server_ends_as_its_term_says_whichever_call_fails_or_hangs(cloud, bob, kind, involved):
    see_through(cloud, bob, kind, plain := Calls())
    assert {name.split()[0] for name in plain.counts} >= involved
    chance, hit = random.Random(SEED), set()
    for turn, (name, count) in enumerate(sorted(plain.counts.items()), SEED):
        for number in (chance.randint(1, count), 1):  # a later call may be spared in this run
            calls = Calls()
            calls.target, calls.hangs = (name, number), bool(turn % 2)
            see_through(cloud, bob, kind, calls)
            if calls.was_hit.is_set():
                hit.add(name.split()[0])
                break
    assert hit >= involved
