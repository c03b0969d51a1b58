"""Nothing that a user does to a server escapes a preemption, and none is shelved to its harm."""

import contextlib
import json
import threading
import time
import uuid
from unittest import mock

import pytest
import requests
from nova import context, objects
from nova.compute import rpcapi
from nova.db.main import api as nova_db
from nova.network import model as network

from nova_fairshare.actions import lock
from nova_fairshare.db import tables
from nova_fairshare.nova_compat import cells, shelving
from nova_fairshare.nova_compat.victim import Victim
from nova_fairshare.observe.observer import Observer
from nova_fairshare.queue.preemption_check import PreemptionCheck
from nova_fairshare.views import metrics
from tests.testbed.client import Nova, until
from tests.testbed.in_process import ledger, services

slow = pytest.mark.slow
SPOT = {"fairshare:preemptible": "true"}


@pytest.fixture(scope="module", autouse=True)
def flavors(started):
    admin = Nova(started.url)
    admin.add_flavor("spot-half", 4, 512, SPOT)
    admin.add_flavor("spot-delete", 8, 512, SPOT | {"fairshare:preempt_action": "delete"})


@pytest.fixture(autouse=True)
def one_host(cloud, admin, override):
    """Only h1 is left. All of the cloud is Alice's, and she lends it."""
    override("preempt_notice", 0)
    cloud.queue.db.write(lambda db: db.execute(tables.actions.delete()))
    for host in ("h2", "h3"):
        admin.set_service(host, status="disabled")
    lender = {"lab": {"guarantee": {"VCPU": "100%"}, "lend": True}}
    ledger.publish(
        cloud, groups={"lab": {"projects": ["a"]}}, pools={"default": {"groups": lender}}
    )


def stages(cloud):
    rows = sorted(ledger.preemptions(cloud), key=lambda row: row["named_at"])
    return [row["stage"] for row in rows]


def wait_for_stages(cloud, *wanted):
    until(lambda: tuple(stages(cloud)) == wanted, f"the stages {wanted}")


def end_notice(cloud):
    table = tables.actions
    until(lambda: all(row["due_at"] for row in ledger.preemptions(cloud)), "the notice")
    cloud.queue.db.exclusively(lambda db: db.execute(table.update().values(due_at=time.time())))


def lock_of(cloud, server):
    query = f"SELECT locked, locked_by FROM instances WHERE uuid = '{server}'"
    (row,) = ledger.query(cloud, query, "cell1")
    return row["locked_by"] if row["locked"] else None


def left(operator):
    found = operator("status", "--format", "json")["unshelvable"]
    return {row["server"]: row["obstacle"] for row in found}


@contextlib.contextmanager
def in_cell(server):
    mapping = cells.mapping(shelving.cell_of(server))
    with context.target_cell(context.get_admin_context(), mapping) as targeted:
        yield targeted


def set_task(server, task):
    with in_cell(server) as cell:
        nova_db.instance_update(cell, server, {"task_state": task})


def test_a_users_lock_turns_a_deletion_into_a_shelve_once_and_is_kept(cloud, alice, bob, override):
    override("preempt_notice", 3600)
    server = bob.boot("spot-delete")
    owed = alice.create("c8")
    bob.wait_for_notice(server, "to be deleted")
    ledger.wait_for_passes(cloud, 4)  # until nothing but the lock calls for a round
    bob.act(server, "lock")
    ledger.wait_for_passes(cloud, 3)
    assert "even if locked" in bob.wait_for_notice(server, "to be")
    bob.act(server, "unlock")
    ledger.wait_for_passes(cloud)
    (before,) = ledger.preemptions(cloud)
    bob.act(server, "lock", {"locked_reason": "mine"})
    ledger.wait_for_passes(cloud)
    assert ledger.preemptions(cloud) == [before]
    assert before["verb"] == "shelve"

    end_notice(cloud)
    alice.wait_for(owed, "ACTIVE")
    wait_for_stages(cloud, "taken")
    assert (bob.status(server), lock_of(cloud, server)) == ("SHELVED_OFFLOADED", "owner")
    alice.delete(owed)
    assert bob.wait_for(server, "ACTIVE")["locked_reason"] == "mine"
    assert lock_of(cloud, server) == "owner"


def test_a_rescued_server_is_shelved_although_its_user_keeps_rescuing_it(cloud, alice, bob):
    server = bob.boot("spot-delete")
    bob.act(server, "rescue", {})
    bob.wait_for(server, "RESCUE")
    owed = alice.create("c8")

    def has_lost():
        with contextlib.suppress(requests.HTTPError):
            bob.act(server, "rescue", {})
        return bob.status(server) == "SHELVED_OFFLOADED"

    until(has_lost, "the shelve")
    alice.wait_for(owed, "ACTIVE")
    wait_for_stages(cloud, "taken")
    assert bob.actions(server) == ["create", "rescue", "unrescue", "shelve"]
    assert lock_of(cloud, server) is None


@slow
@pytest.mark.parametrize(
    ("flavor", "wanted", "status"),
    [("spot-half", 2, "SHELVED_OFFLOADED"), ("spot-half", 1, "ACTIVE"), ("c4", 1, "ACTIVE")],
)
def test_a_resize_is_confirmed_and_the_server_shelved_only_if_that_is_not_enough(
    cloud, admin, alice, bob, flavor, wanted, status
):
    server = bob.boot("spot-delete")
    admin.set_service("h2", status="enabled")
    bob.act(server, "resize", {"flavorRef": flavor})
    bob.wait_for(server, "VERIFY_RESIZE")
    for owed in alice.create_many("c8", wanted):
        alice.wait_for(owed, "ACTIVE")
    wait_for_stages(cloud, "spared" if status == "ACTIVE" else "taken")
    assert (bob.status(server), lock_of(cloud, server)) == (status, None)
    assert bob.actions(server)[:3] == ["create", "resize", "confirmResize"]


@slow
def test_a_resize_and_a_revert_during_the_notice_do_not_renew_it(
    cloud, admin, alice, bob, override
):
    override("preempt_notice", 3600)
    server = bob.boot("spot")
    admin.set_service("h2", status="enabled")
    admin.boot("c4")
    ledger.wait_for_passes(cloud)
    owed = alice.create("c8")
    notice = bob.wait_for_notice(server, "to be shelved")
    admin.add_flavor("smaller", 4, 512)  # more memory could be refused for Alice's guarantee
    bob.act(server, "resize", {"flavorRef": "smaller"})
    bob.wait_for(server, "VERIFY_RESIZE")
    ledger.wait_for_passes(cloud)
    bob.act(server, "revertResize")
    bob.wait_for(server, "ACTIVE")
    ledger.wait_for_passes(cloud)
    assert (stages(cloud), bob.wait_for_notice(server, "to be")) == (["notice"], notice)
    end_notice(cloud)
    alice.wait_for(owed, "ACTIVE")


@slow
def test_a_server_that_its_user_has_shelved_on_its_host_is_offloaded(cloud, alice, bob, override):
    override("shelved_offload_time", -1, None)
    server = bob.boot("spot-delete")
    bob.act(server, "shelve")
    bob.wait_for(server, "SHELVED")
    alice.boot("c8")
    assert "unshelve it to use it again" in bob.wait_for_notice(server, "preempted")
    assert bob.status(server) == "SHELVED_OFFLOADED"


@slow
def test_a_user_cannot_unshelve_a_victim_before_it_is_offloaded(alice, bob, override):
    override("shelved_offload_time", -1, None)
    server = bob.boot("spot")
    take = Victim.shelve

    def take_after_an_unshelve(victim, *arguments):
        if victim.is_shelved:
            with contextlib.suppress(requests.HTTPError):
                bob.act(server, "unshelve")
        take(victim, *arguments)

    with mock.patch.object(Victim, "shelve", take_after_an_unshelve):
        alice.boot("c8")
    assert bob.actions(server) == ["create", "shelve", "shelveOffload"]


@slow
def test_a_busy_server_is_taken_when_its_task_ends_even_after_a_restart(cloud, alice, bob):
    server = bob.boot("spot")
    set_task(server, "image_uploading")
    owed = alice.create("c8")
    until(lambda: lock_of(cloud, server) == "admin", "the user to be locked out")
    cloud.stop_queue()
    set_task(server, None)
    cloud.start_queue()
    alice.wait_for(owed, "ACTIVE")
    wait_for_stages(cloud, "taken")
    assert lock_of(cloud, server) is None


@slow
def test_a_task_that_never_ends_is_shown(cloud, alice, bob, operator):
    server = bob.boot("spot")
    with mock.patch.object(rpcapi.ComputeAPI, "reboot_instance"):
        bob.act(server, "reboot", {"type": "HARD"})
    bob.act(server, "lock")
    with mock.patch.object(lock, "TASK_SECONDS", 1):
        alice.create("c8")
        wait_for_stages(cloud, "failed")
    until(lambda: left(operator) == {server: "its tasks did not end"}, "it to be shown")
    assert (lock_of(cloud, server), bob.show(server)["metadata"]) == ("owner", {})


@slow
def test_a_shelve_that_does_not_end_is_shown(cloud, alice, bob, operator):
    server, may_end = bob.boot("spot"), threading.Event()
    with mock.patch.object(
        services.CloudDriver, "snapshot", side_effect=lambda *_: may_end.wait(90)
    ) as snapshot:
        try:
            owed = alice.create("c8")
            until(lambda: snapshot.called, "the snapshot")
            cloud.glance.images[snapshot.call_args.args[2]]["status"] = "saving"
            ledger.wait_for_passes(cloud)
            assert not left(operator)
            long_ago = tables.actions.update().values(lease_until=1)
            cloud.queue.db.exclusively(lambda db: db.execute(long_ago))
            until(lambda: "not finished" in left(operator).get(server, ""), "it to be shown")
        finally:
            may_end.set()
    alice.wait_for(owed, "ACTIVE")
    wait_for_stages(cloud, "taken")


@slow
def test_an_operators_lock_spares_a_server_at_the_last_moment_and_stays(cloud, admin, alice, bob):
    server = bob.boot("spot")
    set_task(server, "image_uploading")
    alice.create("c8")
    until(lambda: lock_of(cloud, server) == "admin", "the user to be locked out")
    admin.act(server, "lock")
    set_task(server, None)
    wait_for_stages(cloud, "spared")
    assert (bob.status(server), lock_of(cloud, server)) == ("ACTIVE", "admin")


@slow
def test_a_pass_does_not_take_the_services_own_lock_for_an_operators(cloud, alice, bob):
    server, take, observe = bob.boot("spot"), lock.take, Observer.observe
    wants_lock, may_lock = threading.Event(), threading.Event()
    set_task(server, "image_uploading")

    def take_within_a_pass(*arguments):
        wants_lock.set()
        may_lock.wait(60)
        return take(*arguments)

    def observe_after_the_lock(*arguments):
        if wants_lock.is_set() and not may_lock.is_set():
            may_lock.set()
            until(lambda: lock_of(cloud, server) == "admin", "the user to be locked out")
        return observe(*arguments)

    with (
        mock.patch.object(lock, "take", take_within_a_pass),
        mock.patch.object(Observer, "observe", observe_after_the_lock),
    ):
        alice.create("c8")
        until(may_lock.is_set, "the lock")
        ledger.wait_for_passes(cloud, 3)
    assert stages(cloud) == ["taking"]
    set_task(server, None)
    wait_for_stages(cloud, "taken")


@pytest.mark.slow
def test_a_victim_that_is_locked_during_a_check_is_not_let_go_again(cloud, alice, bob):
    server, take, is_wanted = bob.boot("spot"), lock.take, PreemptionCheck._is_wanted
    wants_lock, may_lock = threading.Event(), threading.Event()
    set_task(server, "image_uploading")

    def take_within_a_check(*arguments):
        wants_lock.set()
        may_lock.wait(60)
        return take(*arguments)

    def check_after_the_lock(*arguments):
        if wants_lock.is_set() and not may_lock.is_set():
            may_lock.set()
            until(lambda: lock_of(cloud, server) == "admin", "the user to be locked out")
        return is_wanted(*arguments)

    with (
        mock.patch.object(lock, "take", take_within_a_check),
        mock.patch.object(lock, "put_back", wraps=lock.put_back) as put_back,
        mock.patch.object(PreemptionCheck, "_is_wanted", check_after_the_lock),
    ):
        alice.create("c8")
        until(may_lock.is_set, "the lock")
        put_back.reset_mock()
        ledger.wait_for_passes(cloud, 4)
        assert not put_back.called
    set_task(server, None)
    wait_for_stages(cloud, "taken")


def add_encrypted_volume(cell, server):
    """As Cinder describes one to Nova."""
    objects.BlockDeviceMapping(
        cell,
        instance_uuid=server,
        source_type="volume",
        destination_type="volume",
        volume_id=str(uuid.uuid4()),
        connection_info=json.dumps({"driver_volume_type": "iscsi", "data": {"encrypted": True}}),
    ).create()


def add_share(cell, server):
    new = [str(uuid.uuid4()) for _ in range(2)]
    nova_db.share_mapping_update(cell, new[0], server, new[1], "inactive", "tag", "nfs:/x", "NFS")


def edit(change):
    def apply(cell, server):
        wanted = ["flavor", "system_metadata", "info_cache"]
        instance = objects.Instance.get_by_uuid(cell, server, wanted)
        change(instance)
        instance.save()

    return apply


def add_spec(key, value):
    def change(instance):
        instance.flavor.extra_specs = instance.flavor.extra_specs | {key: value}

    return edit(change)


def add_accelerator_port(cell, server):
    ports = network.NetworkInfo([network.VIF(str(uuid.uuid4()), vnic_type="accelerator-direct")])
    nova_db.instance_info_cache_update(cell, server, {"network_info": ports.json()})


OBSTACLES = [
    ("an encrypted volume", add_encrypted_volume),
    ("a share", add_share),
    ("a vTPM", add_spec("hw:tpm_version", "2.0")),
    ("a vTPM", edit(lambda it: it.system_metadata.update(image_hw_tpm_version="2.0"))),
    ("an accelerator", add_accelerator_port),
    ("persistent memory", add_spec("hw:pmem", "SMALL")),
    ("a signed image", edit(lambda it: it.system_metadata.update(image_img_signature="c2ln"))),
    ("the state soft-delete", edit(lambda it: it.update({"vm_state": "soft-delete"}))),
]


def test_servers_that_cannot_be_shelved_get_no_notice_and_are_shown(
    cloud, admin, alice, bob, operator
):
    admin.add_flavor("spot-tiny", 1, 64, SPOT)
    servers = bob.create_many("spot-tiny", len(OBSTACLES))
    for server, (_, add) in zip(servers, OBSTACLES, strict=True):
        bob.wait_for(server, "ACTIVE")
        with in_cell(server) as cell:
            add(cell, server)
    with mock.patch.object(shelving, "mark", side_effect=shelving.mark) as mark:
        alice.wait_for_reason(alice.create("c4"), "capacity: no room")
        until(lambda: len(left(operator)) == len(servers), "all to be shown")
    assert not any(call.args[1].get(shelving.NOTICE_KEY) for call in mark.call_args_list)
    for server, (obstacle, _) in zip(servers, OBSTACLES, strict=True):
        assert obstacle in left(operator)[server]
    assert "8 preemptible but cannot be shelved" in operator("status")
    registry = metrics.registry(cloud.queue.db, cloud.queue.name)
    assert registry.get_sample_value("fairshare_unshelvable_servers", {"project": "b"}) == 8
    with in_cell(servers[-1]) as cell:  # or no list would show it, and it would stay
        nova_db.instance_update(cell, servers[-1], {"vm_state": "active"})
    with in_cell(servers[1]) as cell:  # this cloud has no Manila for the delete to call
        for share in objects.ShareMappingList.get_by_instance_uuid(cell, servers[1]):
            share.delete()


@slow
@pytest.mark.parametrize(
    ("obstacle", "add"),
    [OBSTACLES[0], ("an accelerator", add_spec("accel:device_profile", "fpga"))],
)
def test_an_obstacle_that_comes_after_the_last_round_stops_the_shelve(
    cloud, alice, bob, operator, obstacle, add
):
    server = bob.boot("spot")
    run, added = PreemptionCheck.verdicts, []

    def run_after_the_change(check):
        if stages(cloud) == ["taking"] and not added:
            with in_cell(server) as cell:
                added.append(add(cell, server))
        return run(check)

    with mock.patch.object(PreemptionCheck, "verdicts", run_after_the_change):
        alice.create("c8")
        until(lambda: stages(cloud) in (["spared"], ["taken"], ["failed"]), "an end")
    assert (stages(cloud), bob.actions(server)) == (["spared"], ["create"])
    until(lambda: obstacle in left(operator).get(server, ""), "it to be shown")
    assert lock_of(cloud, server) is None
    with in_cell(server) as cell:  # this cloud has no Cyborg for the delete to call
        add_spec("accel:device_profile", "")(cell, server)
