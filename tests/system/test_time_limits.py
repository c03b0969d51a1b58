"""A term from its notice to its end, with real Keystone, Glance and Cinder."""

import time

from keystoneauth1 import adapter

from nova_fairshare import hints
from tests.system.test_volumes import assert_attached, cinder, new_volume, show  # noqa: F401
from tests.testbed.client import until
from tests.testbed.processes import api, ledger, settings
from tests.testbed.processes.ledger import kill_the_queue_when


def boot_with_volume(admin, user, volume, time_limit):
    """It takes the last free host."""
    for server in admin.create_many("c16", 2):
        admin.wait_for(server, "ACTIVE")
    root = {
        "uuid": user.image,
        "source_type": "image",
        "destination_type": "local",
        "boot_index": 0,
    }
    data = {"uuid": volume, "source_type": "volume", "destination_type": "volume"}
    given = {hints.TIME_LIMIT: time_limit}
    return user.create("c16", given, name="job", block_device_mapping_v2=[root, data])


def ends_at(user, server):
    return user.show(server)["metadata"].get("fairshare:ends_at")


def assert_it_has_made_room_and_returns(volumes, volume, user, server, other, waiting):
    other.wait_for(waiting, "ACTIVE")
    user.wait_for_notice(server, "shelved at")
    assert (user.status(server), show(volumes, volume)["status"]) == (
        "SHELVED_OFFLOADED",
        "reserved",
    )
    other.delete(waiting)
    user.act(server, "unshelve")
    until(lambda: user.status(server) == "ACTIVE", "its return", timeout=120)
    assert_attached(volumes, volume, server)
    until(lambda: ends_at(user, server), "a new term")


def test_a_server_gets_notice_is_extended_and_makes_room_at_its_end(
    cinder,  # noqa: F811
    admin,
    physics,
    biology,
):
    fairshare = adapter.Adapter(
        api.log_in("biology"), endpoint_override=settings.URLS["fairshare-api"]
    )
    volume = new_volume(cinder)
    server = boot_with_volume(admin, biology, volume, "28s")
    biology.wait_for_notice(server, "to be shelved")
    first = ends_at(biology, server)
    answer = fairshare.post(f"/v1/servers/{server}/extend", json={"time_limit": "20s"}).json()
    assert answer["server"]["ends_at"] > first
    waiting = physics.create("c16")
    physics.wait_for_reason(waiting, "")
    until(lambda: biology.actions(server) != ["create"], "the shelve")
    assert time.time() >= hints.moment(answer["server"]["ends_at"])
    assert_it_has_made_room_and_returns(cinder, volume, biology, server, physics, waiting)


def test_the_same_though_the_service_is_killed_at_each_step(
    cinder,  # noqa: F811
    admin,
    physics,
    biology,
    openstack,
):
    def term():
        return next((row for row in ledger.rows("terms") if row["server"] == server), {})

    def action():
        return next((row for row in ledger.rows("actions") if row["server"] == server), {})

    def let_time_pass():
        changes = f"ends_at = {time.time()}, next_at = 0, changed = changed + 1"
        ledger.execute(f"UPDATE fairshare.fairshare_terms SET {changes}")

    volume = new_volume(cinder)
    server = boot_with_volume(admin, biology, volume, "1h")
    kill_the_queue_when(term, "the term to be given")
    until(lambda: ends_at(biology, server), "the term to begin")
    let_time_pass()
    kill_the_queue_when(lambda: term()["stage"] == "notice", "the notice")
    assert term()["ends_at"] > time.time() + 800

    extended = openstack(
        "biology", "fairshare", "server", "extend", "job", "--for", "2h", "-f", "json"
    )
    kill_the_queue_when(term, "nothing")
    shown = {"fairshare:ends_at": extended["ends_at"]}
    until(lambda: biology.show(server)["metadata"] == shown, "the notice to be withdrawn")

    waiting = physics.create("c16")
    let_time_pass()
    until(lambda: term()["stage"] == "notice" and term()["next_at"] is None, "the second notice")
    assert biology.actions(server) == ["create"]
    let_time_pass()
    kill_the_queue_when(lambda: term()["stage"] != "notice", "the notice to run out")
    kill_the_queue_when(lambda: action().get("prior_lock") is not None, "the lock")
    kill_the_queue_when(lambda: action().get("token"), "the call to Nova")
    kill_the_queue_when(lambda: term()["stage"] == "ended", "the end")
    assert_it_has_made_room_and_returns(cinder, volume, biology, server, physics, waiting)
    assert not biology.show(server)["locked"]
