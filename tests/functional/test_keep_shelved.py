"""`keep_shelved` deletes only what a term has shelved and nobody has wanted back, after notice."""

import itertools
import json
import threading
import time
import uuid
from unittest import mock

import pytest
import requests
from nova.compute import api, rpcapi
from nova.db.main import api as nova_db
from nova.scheduler.client import report

from nova_fairshare.actions.steps import Steps
from nova_fairshare.changes import keeping
from nova_fairshare.db import shelved
from nova_fairshare.nova_compat import deadline, shelving
from nova_fairshare.nova_compat.victim import Victim
from tests.functional import terms as shared
from tests.functional.terms import move_end, shown, wait_for_stage
from tests.functional.test_failed_actions import gauge
from tests.functional.test_names import ALICE, PHYSICS, named  # noqa: F401
from tests.functional.test_snapshots import snapshots_of
from tests.testbed import clocks
from tests.testbed.client import until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow
DATE, DAY = "fairshare:delete_at", 86400


@pytest.fixture
def physics(cloud, admin, override):
    override("max_endings_per_minute", 1000)
    yield admin.acting_as(PHYSICS, ALICE)
    shared.forget_all(cloud)


def publish(cloud, kept="30d"):
    ledger.publish(cloud, pools={"default": {"keep_shelved": kept}})


def shelf_of(cloud, server):
    return cloud.queue.db.read(lambda db: shelved.get(db, server))


def end(cloud, user, **fields):
    """A server that its term has shelved."""
    server = user.boot("c1", {"fairshare:time_limit": "1h"}, **fields)
    for stage in ("running", "notice"):
        wait_for_stage(cloud, server, stage)
        move_end(cloud, server, 0)
    until(lambda: (it := shelf_of(cloud, server)) and it.token, "its record")
    return server


def move_date(cloud, server, seconds):
    """As if time had passed until its date is so far away."""
    changes = {"delete_at": time.time() + seconds, "next_at": 0}
    write = cloud.queue.db.write
    until(lambda: write(lambda db: shelved.advance(db, shelved.get(db, server), **changes)), "it")


def warn(cloud, server):
    """However late the notice is given, it lasts a week."""
    move_date(cloud, server, 0)
    until(lambda: shelf_of(cloud, server).is_warned, "its notice")
    assert shelf_of(cloud, server).delete_at == pytest.approx(time.time() + 7 * DAY, abs=60)


def wait_for_date(user, server, days):
    def is_there():
        return abs(shown(user, server, DATE) - time.time() - days * DAY) < 120

    until(is_there, f"a date in {days} days")


def wait_for_no_date(user, server):
    until(lambda: DATE not in user.show(server)["metadata"], "its date to go")


def test_a_server_goes_with_its_snapshot_but_not_its_volume(cloud, physics, operator):
    root = {"uuid": physics.image, "source_type": "image", "destination_type": "local"}
    volume = {"uuid": str(uuid.uuid4()), "source_type": "volume", "destination_type": "volume"}
    disks = [root | {"boot_index": 0}, volume | {"delete_on_termination": True}]
    publish(cloud)
    server = end(cloud, physics, block_device_mapping_v2=disks)
    wait_for_date(physics, server, 30)
    (row,) = operator("servers", "--state", "shelved", "--format", "json")
    (image,) = snapshots_of(cloud, server)
    assert row["delete_at"] == physics.show(server)["metadata"][DATE]
    assert row["snapshot_bytes"] == gauge(cloud, "snapshot_bytes", project=PHYSICS) == image["size"]

    warn(cloud, server)
    with mock.patch("nova.volume.cinder.API.delete") as delete_volume:
        move_date(cloud, server, 0)
        physics.wait_until_gone(server)
        until(lambda: not snapshots_of(cloud, server), "its snapshot to go")
    assert not delete_volume.called
    until(lambda: not shelf_of(cloud, server), "its record to go")


def test_an_older_server_gets_the_whole_time_and_only_later_dates(cloud, physics, named):  # noqa: F811
    server = end(cloud, physics)
    assert DATE not in physics.show(server)["metadata"]
    publish(cloud, "30d")
    wait_for_date(physics, server, 30)
    publish(cloud, "8d")
    until(lambda: shelf_of(cloud, server).next_at > time.time() + 60, "another look")
    wait_for_date(physics, server, 30)
    publish(cloud, "40d")
    wait_for_date(physics, server, 40)

    warn(cloud, server)
    kept = json.loads(named.openstack("physics", f"server keep {server} -f json"))
    wait_for_date(physics, server, 40)
    (row,) = json.loads(named.openstack("physics", "server list -f json"))
    assert row["Delete At"] == kept["delete_at"] == physics.show(server)["metadata"][DATE]
    publish(cloud, None)
    wait_for_no_date(physics, server)


def test_a_server_that_is_locked_waits_or_was_shelved_by_hand_has_no_date(cloud, physics, operator):
    publish(cloud)
    locked, waiting, again = (end(cloud, physics) for _ in range(3))
    by_operator = physics.boot("c1")
    ledger.wait_for_passes(cloud)
    operator("end", by_operator, "--in", "1h")
    wait_for_stage(cloud, by_operator, "notice", "operator")
    move_end(cloud, by_operator, 0, "operator")
    for server in (locked, waiting, again):
        warn(cloud, server)

    cloud.stop_queue()
    physics.act(locked, "lock")
    for action, status in (("unshelve", "ACTIVE"), ("shelve", "SHELVED_OFFLOADED")):
        physics.act(again, action)
        physics.wait_for(again, status)
    cloud.start_queue()
    nothing = {"*": {"limit": {"VCPU": "0%"}}}
    ledger.publish(cloud, pools={"default": {"keep_shelved": "30d", "groups": nothing}})
    physics.act(waiting, "unshelve")
    physics.wait_for_reason(waiting, "limit", "SHELVED_OFFLOADED")
    until(lambda: (it := shelf_of(cloud, by_operator)) and it.token, "its record")
    for server in (locked, waiting, again, by_operator):
        wait_for_no_date(physics, server)
        assert physics.status(server) == "SHELVED_OFFLOADED"
    physics.act(locked, "unlock")
    wait_for_date(physics, locked, 30)


def test_an_unshelve_that_comes_to_nothing_gives_the_whole_time_again(cloud, physics, override):
    publish(cloud)
    server = end(cloud, physics)
    nothing = {"*": {"limit": {"VCPU": "0%"}}}
    ledger.publish(cloud, pools={"default": {"keep_shelved": "30d", "groups": nothing}})
    override("max_wait", 0)
    warn(cloud, server)
    wait_for_date(physics, server, 7)
    physics.act(server, "unshelve")
    wait_for_date(physics, server, 30)
    assert (physics.status(server), shelf_of(cloud, server).is_warned) == (
        "SHELVED_OFFLOADED",
        False,
    )


def test_after_a_pause_or_a_jump_of_the_clock_the_notice_is_given_again(cloud, physics, operator):
    publish(cloud)
    server = end(cloud, physics)
    wait_for_date(physics, server, 30)
    warn(cloud, server)
    operator("pause")
    move_date(cloud, server, 0)
    until(lambda: not shelf_of(cloud, server).is_warned, "its notice to lapse")
    operator("resume")
    until(lambda: shelf_of(cloud, server).is_warned, "a new notice")
    wait_for_date(physics, server, 7)

    with clocks.advanced(8 * DAY):
        wait_for_date(physics, server, 15)
    assert physics.status(server) == "SHELVED_OFFLOADED"
    cloud.queue.db.write(lambda db: shelved.look_at(db, 0))


def discards_of(cloud, server):
    rows = ledger.rows(cloud, "actions")
    return [row for row in rows if (row["server"], row["verb"]) == (server, "discard")]


def due_server(cloud, physics):
    publish(cloud)
    server = end(cloud, physics)
    wait_for_date(physics, server, 30)
    warn(cloud, server)
    return server


def assert_stays_half_deleted(cloud, physics, server):
    until(lambda: any(it["retry_at"] for it in discards_of(cloud, server)), "the delete to fail")
    assert "failed halfway" in physics.show(server)["metadata"]["fairshare:notice"]
    with pytest.raises(requests.HTTPError, match="task_state deleting"):
        physics.act(server, "unshelve")
    with pytest.raises(keeping.TooLate):
        cloud.queue.db.exclusively(lambda db: keeping.keep(db, server))


def assert_goes_in_one_action(cloud, physics, server):
    physics.wait_until_gone(server)
    until(lambda: [it["stage"] for it in discards_of(cloud, server)] == ["done"], "its record")


def test_nobody_can_unshelve_a_server_whose_delete_hangs(cloud, physics, override):
    server, may_go_on = due_server(cloud, physics), threading.Event()
    override("replay_timeout", 1)
    glance = shelving.nova_api().image_api
    with (
        mock.patch.object(deadline, "SECONDS", 1),
        mock.patch.object(glance, "delete", side_effect=lambda *_: may_go_on.wait(60)),
    ):
        move_date(cloud, server, 0)
        assert_stays_half_deleted(cloud, physics, server)
        may_go_on.set()
    assert_goes_in_one_action(cloud, physics, server)


def test_a_delete_that_fails_halfway_is_finished_by_the_next_leader(cloud, physics):
    server = due_server(cloud, physics)
    placement = report.SchedulerReportClient
    with mock.patch.object(placement, "delete_allocation_for_instance", side_effect=OSError):
        move_date(cloud, server, 0)
        assert_stays_half_deleted(cloud, physics, server)
        cloud.stop_queue()
    cloud.start_queue()
    assert_goes_in_one_action(cloud, physics, server)


def test_a_server_whose_state_an_operator_has_reset_is_not_deleted(cloud, admin, physics):
    server = due_server(cloud, physics)
    with mock.patch.object(api.API, "delete", side_effect=OSError):
        move_date(cloud, server, 0)
        assert_stays_half_deleted(cloud, physics, server)
        cloud.stop_queue()
    admin.act(server, "os-resetState", {"state": "error"})
    cloud.start_queue()
    until(lambda: [it["stage"] for it in discards_of(cloud, server)] == ["failed"], "it to end")
    assert physics.status(server) == "ERROR"
    assert "may be detached" in physics.show(server)["metadata"]["fairshare:notice"]


def test_a_delete_that_a_stalled_leader_may_yet_make_is_not_given_up(cloud, physics, override):
    server, calls, discard = due_server(cloud, physics), itertools.count(), Victim.discard
    override("replay_timeout", 1)

    def lose_the_first(victim, token):
        if next(calls):
            discard(victim, token)

    with mock.patch.object(Victim, "discard", lose_the_first):
        move_date(cloud, server, 0)
        assert_goes_in_one_action(cloud, physics, server)


def test_a_server_that_nova_will_not_delete_has_no_date(cloud, physics):
    server = due_server(cloud, physics)

    def protect(is_on):
        with shelving.in_cell(server) as context:
            nova_db.instance_update(context, server, {"disable_terminate": is_on})
        cloud.queue.db.write(lambda db: shelved.look_at(db, 0, server))  # the next daily look

    protect(True)
    until(lambda: not shelf_of(cloud, server).delete_at, "its date to go")
    protect(False)
    wait_for_date(physics, server, 30)


def test_a_term_does_not_delete_a_server_that_is_offloaded_between_two_tries(
    cloud, physics, override
):
    ledger.publish(cloud, pools={"default": {"time_limit": {"max": "1h", "at_end": "delete"}}})
    server, reach, is_lost = physics.boot("c1"), Steps.reach, threading.Event()
    override("replay_timeout", 1)

    def let_its_user_shelve(steps, *arguments):
        if is_lost.is_set() and physics.status(server) == "ACTIVE":
            if physics.show(server)["locked"]:
                return None  # so it is unlocked until the next try
            physics.act(server, "shelve")
            until(lambda: Victim(server).is_offloaded and Victim(server).is_idle, "the offload")
        return reach(steps, *arguments)

    with (
        mock.patch.object(Steps, "reach", let_its_user_shelve),
        mock.patch.object(
            rpcapi.ComputeAPI, "terminate_instance", side_effect=lambda *_: is_lost.set()
        ),
    ):
        for stage in ("running", "notice"):
            wait_for_stage(cloud, server, stage)
            move_end(cloud, server, 0)
        until(lambda: shelf_of(cloud, server), "it to count as shelved")
    assert physics.status(server) == "SHELVED_OFFLOADED"
