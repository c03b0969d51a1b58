"""No server is harmed for nothing when Glance, Cinder or Nova fails."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from nova import exception, objects
from nova.compute import api, power_state, rpcapi
from nova.db.main import api as nova_db
from nova.volume import cinder

from nova_fairshare.actions import calls, pace
from nova_fairshare.db import records, troubles
from nova_fairshare.model import SHELVE, Action
from nova_fairshare.nova_compat import deadline, notifications
from nova_fairshare.queue.leader import Leader
from nova_fairshare.queue.service import QueueService
from nova_fairshare.views import metrics
from tests.functional import terms as shared
from tests.functional.test_term_ends import CAUSE, end_notice, give, stage
from tests.functional.test_victims import (
    SPOT,
    edit,
    in_cell,
    left,
    lock_of,
    one_host,  # noqa: F401
    set_task,
    stages,
    wait_for_stages,
)
from tests.functional.test_victims import end_notice as end_preemption_notice
from tests.testbed import clocks
from tests.testbed.client import Nova, until
from tests.testbed.in_process import ledger, services

pytestmark = pytest.mark.slow
Driver = services.CloudDriver
ROOT = {"source_type": "volume", "destination_type": "volume", "boot_index": 0}
FROM_VOLUME = {
    "imageRef": "",
    "block_device_mapping_v2": [
        ROOT | {"uuid": services.nova_fixtures.CinderFixture.IMAGE_BACKED_VOL}
    ],
}


@pytest.fixture(scope="module", autouse=True)
def flavors(started):
    admin = Nova(started.url)
    for cores in (2, 4):
        admin.add_flavor(f"victim{cores}", cores, 512, SPOT)
    admin.add_flavor("victim8-delete", 8, 512, SPOT | {"fairshare:preempt_action": "delete"})


@pytest.fixture(autouse=True)
def no_terms_left(cloud):
    yield
    shared.forget_all(cloud)


def gauge(cloud, name, **labels):
    registry = metrics.registry(cloud.queue.db, cloud.queue.name)
    return registry.get_sample_value(f"fairshare_{name}", labels)


def wait_for_warning(operator, text):
    until(lambda: text in " ".join(operator("status").split()), f"status to say {text!r}")


def test_shelving_stops_after_two_failures_and_then_tries_one_server(cloud, alice, bob, operator):
    spots = [bob.wait_for(each, "ACTIVE")["id"] for each in bob.create_many("victim2", 4)]

    def restarted():
        return [each for each in spots if "reboot" in bob.actions(each)]

    with mock.patch.object(Driver, "snapshot", side_effect=OSError("413: the store is full")) as up:
        alice.create("c8")
        wait_for_warning(operator, "413: the store is full")
        ledger.wait_for_passes(cloud, 3)
        assert (up.call_count, len(restarted()), gauge(cloud, "shelve_failures")) == (2, 2, 2)
        for server in restarted():
            assert "a shelve failed" in bob.wait_for_notice(server, "restarted at")
        owed = alice.create("c4")
        until(lambda: len(left(operator)) == 4, "the other two to be left alone")
        ledger.wait_for_passes(cloud, 3)
        assert (up.call_count, stages(cloud).count("notice")) == (2, 0)
        with clocks.advanced(301):
            until(lambda: gauge(cloud, "shelve_failures") == 3, "one more try")
            ledger.wait_for_passes(cloud, 3)
        assert up.call_count == 3
    assert {(bob.wait_for(each, "ACTIVE")["locked"]) for each in spots} == {False}

    alice.delete(owed)
    operator("resume")
    alice.boot("c2")
    until(lambda: gauge(cloud, "shelve_failures") == 0, "the success to count")
    until(lambda: len(ledger.rows(cloud, "snapshots")) > 0, "its snapshot")


def test_failures_in_one_project_stall_no_others_preemption(cloud, admin, alice, bob, operator):
    faulty = [bob.wait_for(each, "ACTIVE")["id"] for each in bob.create_many("victim2", 3)]
    upload = Driver.snapshot

    def fail_for_bob(driver, context, instance, *rest):
        if instance.uuid in faulty:
            raise OSError("a broken disk")
        upload(driver, context, instance, *rest)

    with mock.patch.object(Driver, "snapshot", fail_for_bob):
        first = alice.create("c4")
        wait_for_warning(operator, "shelving has stopped in b after 2 failures")
        alice.delete(first)
        sound = admin.acting_as("c").boot("victim2")
        alice.boot("c2")
    assert admin.status(sound) == "SHELVED_OFFLOADED"


def test_the_second_try_goes_to_another_project_and_its_failure_stops_all(admin, alice, operator):
    users = [admin.acting_as(project) for project in "bbbc"]
    spots = [user.boot("victim2") for user in users]
    with mock.patch.object(Driver, "snapshot", side_effect=OSError("413: the store is full")) as up:
        alice.create("c2")
        wait_for_warning(operator, "shelving has stopped after 2 failures")
    assert (up.call_count, "shelve" in admin.actions(spots[-1])) == (2, True)


def test_a_delete_that_is_on_its_way_to_a_slow_host_is_not_called_off(
    cloud, alice, bob, override, operator
):
    override("replay_timeout", 1)
    server = bob.boot("victim8-delete")
    with mock.patch.object(rpcapi.ComputeAPI, "terminate_instance") as unsent:
        owed = alice.create("c8")
        until(lambda: unsent.called, "the delete")
        alice.delete(owed)
        until(lambda: unsent.call_count > 1 or "spared" in stages(cloud), "the lease to run out")
        assert (stages(cloud), lock_of(cloud, server)) == (["taking"], "admin")
    bob.wait_until_gone(server)


def test_a_shelve_that_hangs_inside_nova_past_its_lease_is_not_called_off(
    cloud, alice, bob, override
):
    override("replay_timeout", 1)
    server, shelve, may_go_on = bob.boot("victim4"), api.API.shelve, threading.Event()

    def late(*arguments):
        may_go_on.wait(60)
        shelve(*arguments)

    with (
        mock.patch.object(deadline, "SECONDS", 1),
        mock.patch.object(api.API, "shelve", autospec=True, side_effect=late) as called,
    ):
        owed = alice.create("c8")
        until(lambda: called.called, "the shelve")
        alice.delete(owed)
        until(lambda: called.call_count > 1 or "spared" in stages(cloud), "the lease to run out")
        may_go_on.set()
    bob.wait_for(server, "SHELVED_OFFLOADED")
    wait_for_stages(cloud, "taken")


def test_a_new_service_unlocks_a_server_although_it_finishes_no_pass(cloud, bob):
    server = bob.boot("c1")
    give(cloud, server)
    set_task(server, "image_uploading")
    end_notice(cloud, server)
    until(lambda: lock_of(cloud, server) == "admin", "the user to be locked out")
    cloud.stop_queue()
    with (
        mock.patch.object(Leader, "run_pass", side_effect=OSError("Placement is down")),
        ThreadPoolExecutor() as threads,
    ):
        threads.submit(QueueService().run, stop := threading.Event())
        try:
            until(lambda: not lock_of(cloud, server), "the server to be unlocked")
        finally:
            stop.set()
    set_task(server, None)


def test_a_delete_whose_vtpm_secret_is_refused_leaves_no_record(cloud, alice, bob):
    server = bob.boot("victim8-delete")
    with in_cell(server) as cell:
        edit(lambda it: it.system_metadata.update(vtpm_secret_uuid="theirs"))(cell, server)
    with mock.patch("nova.crypto._get_key_manager") as barbican:
        barbican().delete.side_effect = exception.Forbidden("only its own project may")
        alice.boot("c8")
        bob.wait_until_gone(server)
    assert barbican().delete.call_count == 1
    wait_for_stages(cloud, "taken")


def test_a_preemptions_notice_comes_back_after_the_properties_are_replaced(alice, bob, override):
    override("preempt_notice", 3600)
    server = bob.boot("spot")
    alice.create("c8")
    bob.wait_for_notice(server, "to be shelved")
    marks = bob.show(server)["metadata"]
    bob.call("PUT", f"/servers/{server}/metadata", {"metadata": {"role": "web"}})
    until(lambda: bob.show(server)["metadata"] == marks | {"role": "web"}, "the notice")


@pytest.mark.parametrize("key", ["img_signature", "hw_tpm_version"])
def test_no_image_of_its_users_keeps_a_server_from_being_preempted(cloud, alice, bob, key):
    plain = cloud.glance.show(None, bob.image)
    odd = plain | {"id": str(uuid.uuid4()), "visibility": "private", "properties": {key: "2.0"}}
    cloud.glance.create(None, odd)
    assert key in bob.wait_for_fault(bob.create("spot", imageRef=odd["id"]))
    server = bob.boot("spot")
    bob.act(server, "rebuild", {"imageRef": odd["id"]})
    shown = bob.wait_for(server, "ACTIVE")
    assert (shown["image"]["id"], key in shown["metadata"]["fairshare:refused"]) == (
        bob.image,
        True,
    )
    owed = alice.boot("c8")
    alice.delete(owed)
    bob.wait_for(server, "ACTIVE")


def test_a_shelve_that_uploads_nothing_does_not_clear_glances_failures(cloud):
    action = Action("a", "s", "p", "preemption", SHELVE, "why", 0)

    def failures_after(has_uploaded):
        def work(connection):
            pace.note_success(connection, has_uploaded)
            return troubles.shelves(connection).failures

        return cloud.queue.db.write(work)

    cloud.queue.db.write(lambda db: pace.note_failure(db, action, "u", "413", uploads=True))
    assert (failures_after(False), failures_after(True)) == (1, 0)


def test_a_server_is_unlocked_although_passes_fail(cloud, alice, bob):
    spot = bob.wait_for(bob.create("victim8-delete"), "ACTIVE")["id"]
    with mock.patch.object(calls.Calls, "call"):
        waiting = alice.create("c8")
        until(lambda: lock_of(cloud, spot), "the server to be locked")
        with mock.patch.object(Leader, "run_pass", side_effect=OSError("Placement is down")):
            cloud.queue.db.exclusively(lambda db: records.set_control(db, lease_until=0))
            until(lambda: not lock_of(cloud, spot), "the server to be unlocked")
    alice.wait_for(waiting, "ACTIVE")


def test_with_glance_down_nobody_stays_locked_out_and_a_term_waits(cloud, bob, operator):
    server = bob.boot("c1")
    give(cloud, server)
    stage(cloud, server, "notice")
    set_task(server, "image_uploading")
    end_notice(cloud, server)
    until(lambda: lock_of(cloud, server) == "admin", "the user to be locked out")
    down = mock.Mock(side_effect=exception.GlanceConnectionFailed(server="g", reason="refused"))
    with mock.patch.multiple(services.Glance, get_usage=down, create=down, delete=down):
        set_task(server, None)
        until(lambda: lock_of(cloud, server) is None, "the lock to be put back")
        wait_for_warning(operator, "Connection to glance host g failed: refused")
        assert (bob.actions(server), gauge(cloud, "services_unavailable")) == (["create"], 1)
    stage(cloud, server, "ended")
    assert gauge(cloud, "services_unavailable") == 0


def test_a_glance_that_hangs_stalls_no_pass_and_no_delete(cloud, alice, bob, operator):
    spot, doomed, is_back = bob.boot("victim4"), bob.boot("c1"), threading.Event()
    hang = mock.Mock(side_effect=lambda *_, **__: is_back.wait(120))
    with (
        mock.patch.object(deadline, "SECONDS", 2),
        mock.patch.multiple(services.Glance, get_usage=hang, create=hang),
    ):
        try:
            owed = alice.create("c4")
            until(lambda: hang.called, "Glance to be asked")
            ledger.wait_for_passes(cloud, 3)
            give(cloud, doomed, at_end="delete", notice=0)
            wait_for_warning(operator, "no answer within 2 s")
            bob.wait_until_gone(doomed)
        finally:
            is_back.set()
    alice.wait_for(owed, "ACTIVE")
    assert (bob.actions(spot), lock_of(cloud, spot)) == (["create"], None)


def test_nothing_is_shelved_while_the_services_project_is_over_its_quota(alice, bob, operator):
    server, usage = bob.boot("spot"), {"image_size_total": {"limit": 1000, "usage": 1001}}
    with mock.patch.object(services.Glance, "get_usage", return_value=usage):
        owed = alice.create("c8")
        wait_for_warning(operator, "has used 1001 of its image_size_total of 1000")
        assert (bob.actions(server), bob.show(server)["metadata"]) == (["create"], {})
    alice.wait_for(owed, "ACTIVE")


def test_cinder_is_asked_first_and_a_destroyed_guest_is_shelved_again(cloud, alice, bob, operator):
    server = bob.boot("spot", **FROM_VOLUME)
    down = mock.Mock(side_effect=exception.CinderConnectionFailed(reason="refused"))
    with mock.patch.object(cinder.API, "attachment_create", down):
        with mock.patch.object(cinder.API, "get", down):
            owed = alice.create("c8")
            wait_for_warning(operator, "Connection to cinder host failed: refused")
            assert bob.actions(server) == ["create"]
        bob.wait_for_notice(server, "powered off by a shelve that failed halfway")
        until(lambda: lock_of(cloud, server) is None, "the lock to be put back")
        operator("pause")
    bob.wait_for_notice(server, "preempted at")
    alice.wait_for(owed, "ACTIVE")
    assert set(bob.actions(server)) == {"create", "shelve"}


def test_a_server_whose_delete_fails_halfway_is_not_rebooted(cloud, alice, bob):
    server = bob.boot("victim8-delete")
    forbidden = exception.Forbidden("only its own project may delete the secret")
    with mock.patch.object(Driver, "destroy", side_effect=forbidden):
        alice.create("c8")
        wait_for_stages(cloud, "failed")
    assert bob.actions(server) == ["create", "delete"]
    assert "delete it yourself" in bob.wait_for_notice(server, "its delete failed halfway")


def test_a_bare_metal_server_is_left(cloud, alice, bob, operator):
    server = bob.boot("spot")

    def set_hypervisor(name):
        with in_cell(server) as cell:
            node = objects.ComputeNode.get_by_nodename(cell, "h1")
            nova_db.compute_node_update(cell, node.id, {"hypervisor_type": name})
        bob.act(server, "lock")

    set_hypervisor("ironic")
    try:
        alice.create("c8")
        until(lambda: "bare-metal" in left(operator).get(server, ""), "it to be shown")
        assert "shelve" not in bob.actions(server)
    finally:
        set_hypervisor("fake")


def power_off_from_inside(cloud, server):
    manager = cloud.computes["h1"].manager
    with in_cell(server) as cell:
        instance = objects.Instance.get_by_uuid(cell, server)
        manager.driver.power_off(instance)
        manager._sync_instance_power_state(cell, instance, power_state.SHUTDOWN)


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_guest_that_obeys_its_notice_runs_again_unlike_one_that_its_user_stops(
    cloud, alice, bob, override, is_cancelled
):
    override("preempt_notice", 3600)
    obedient, stopped = bob.boot("victim4"), bob.boot("victim4")
    owed = alice.create("c8")
    for server in (obedient, stopped):
        bob.wait_for_notice(server, "to be shelved")
    power_off_from_inside(cloud, obedient)
    bob.act(stopped, "os-stop")
    for server in (obedient, stopped):
        bob.wait_for(server, "SHUTOFF")
    if not is_cancelled:
        end_preemption_notice(cloud)
        alice.wait_for(owed, "ACTIVE")
        wait_for_stages(cloud, "taken", "taken")
    alice.delete(owed)
    bob.wait_for(obedient, "ACTIVE")
    until(lambda: "notice" not in stages(cloud), "both preemptions to be over")
    ledger.wait_for_passes(cloud)
    assert bob.status(stopped) == ("SHUTOFF" if is_cancelled else "SHELVED_OFFLOADED")


def test_a_shelve_that_a_restart_of_its_host_has_cut_short_is_undone(cloud, alice, bob, override):
    server = bob.boot("spot")

    def begin_and_die(_, cell, instance, **__):
        objects.InstanceActionEvent.event_start(cell, server, "compute_shelve_instance")
        set_task(server, "shelving_image_pending_upload")

    with mock.patch.object(rpcapi.ComputeAPI, "shelve_instance", begin_and_die):
        alice.create("c8")
        until(lambda: "upload" in str(bob.show(server)["OS-EXT-STS:task_state"]), "the shelve")
    with clocks.advanced(3800):
        bob.wait_for_notice(server, "restarted at")
        until(lambda: lock_of(cloud, server) is None, "the lock to be put back")
    bob.wait_for(server, "ACTIVE")
    assert bob.actions(server) == ["create", "shelve", "reboot"]


def fail_by_a_refused_rebuild(user, server):
    """Only a rebuild with another image asks the scheduler."""
    refused = exception.NoValidHost(reason="")
    target = "nova.scheduler.client.query.SchedulerQueryClient.select_destinations"
    with mock.patch(target, side_effect=refused):
        user.act(server, "rebuild", {"imageRef": services.Glance.image3["id"]})
        user.wait_for(server, "ERROR")


def test_a_refused_rebuild_dodges_neither_a_term_nor_a_preemption(cloud, alice, bob):
    booked, spot = bob.boot("c4"), bob.boot("victim4")
    for server in (booked, spot):
        fail_by_a_refused_rebuild(bob, server)
    give(cloud, booked)
    end_notice(cloud, booked)
    until(lambda: shared.term_of(cloud, booked, CAUSE).ended_at, "the end")
    assert (bob.status(booked), bob.actions(booked)[-2:]) == (
        "SHELVED_OFFLOADED",
        ["stop", "shelve"],
    )
    alice.boot("c8")
    assert "it returns" in bob.wait_for_notice(spot, "preempted at")


def test_a_notice_is_sent_by_the_next_leader_if_the_bus_was_down(cloud, alice, bob, override):
    override("preempt_notice", 3600)
    spot, limited = bob.boot("victim4"), bob.boot("c1")
    with mock.patch.object(notifications, "deliver", side_effect=ConnectionError):
        give(cloud, limited)
        bob.wait_for_notice(limited, "to be shelved")
        alice.create("c4")
        bob.wait_for_notice(spot, "to be shelved")
        cloud.stop_queue()
    with shared.notifications_sent() as sent:
        cloud.start_queue()
        until(lambda: len(sent) == 2, "both notifications")
    assert [(event, data["server_id"]) for event, data in sent] == [
        ("term.notice", limited),
        ("preemption.notice", spot),
    ]
