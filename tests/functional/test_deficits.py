"""What a group is owed: kept by the queue service, shown, and recorded."""

import json

import pytest

from nova_fairshare.db import clock, records, share_sums
from nova_fairshare.db.share_sums import DAY, HOUR, Whose
from nova_fairshare.ledger import share_record
from tests.testbed import clocks
from tests.testbed.client import until
from tests.testbed.in_process import ledger


def reserved(cloud):
    return [each["for"] for each in json.loads(ledger.rows(cloud, "control")[0]["reservations"])]


@pytest.fixture
def forgiven(cloud):
    """An hour's deficit would outlast the test."""
    yield
    cloud.stop_queue()
    cloud.queue.db.write(lambda db: records.set_notes(db, deficits=[0, {}]))
    cloud.start_queue()


@pytest.mark.slow
@pytest.mark.usefixtures("forgiven")
def test_a_deficit_grows_outlives_the_leader_and_is_recorded(cloud, admin, full, operator):
    user = admin.acting_as("starved", "sam")
    for _ in range(3):
        user.wait_for_reason(user.create("c8"), "capacity")
    assert "max_wait" in user.wait_for_fault(user.create("c1", {"fairshare:max_wait": "3"}))

    def shown():
        ledger.wait_for_passes(cloud)
        rows = operator("status", "--format", "json")["shares"]
        return next(row for row in rows if row["group"] == "starved")

    def recorded():
        now = int(clock.passed())
        cloud.queue.db.write(lambda db: share_record.record(db, now))
        days = (now - now % DAY - each for each in (0, DAY))
        found = cloud.queue.db.read(lambda db: [share_sums.select(db, DAY, it) for it in days])
        rows = [day.get(Whose("default", "starved", "sam"), {}) for day in found]
        names = ("fair_share", "use", "waited:capacity", "gave_up")
        return [sum(row.get(name, 0) for row in rows) for name in names]

    until(lambda: shown()["fair_share"] == 0.5, "the fair share")
    restart = {share_record.RECORDED_UNTIL: int(clock.passed())}  # other tests advance the clock
    cloud.queue.db.write(lambda db: records.put_notes(db, restart))
    before = recorded()
    with clocks.advanced(HOUR - 120):
        until(lambda: shown()["deficit_hours"] > 1, "the deficit")
        owed = shown()["deficit_hours"]
        assert owed == pytest.approx(12, abs=0.6)  # half of 24 cores, for nearly an hour
        assert "owed 11." in operator("status") or "owed 12." in operator("status")
        cloud.stop_queue()
        cloud.start_queue()
        assert owed <= shown()["deficit_hours"] < owed + 0.5
        assert json.loads(operator("snapshot"))["deficits"]["pools"]["default"]["starved"][0] > 0

        gained = [now - then for now, then in zip(recorded(), before, strict=True)]
        assert gained == pytest.approx([HOUR / 2, 0, 3 * HOUR, 0], rel=0.05)
        assert before[-1] == 1


def test_a_promoted_request_holds_room_at_once(cloud, admin, alice, bob, operator):
    on_host = {
        host: [admin.create("c4", availability_zone=f"nova:{host}") for _ in range(2)]
        for host in cloud.computes
    }
    for servers in on_host.values():
        for server in servers:
            admin.wait_for(server, "ACTIVE")
    large = alice.create("c8")
    alice.wait_for_reason(large, "capacity")
    assert not reserved(cloud)

    operator("queue", "promote", large)
    until(lambda: reserved(cloud) == [large], "the reservation")
    (host,) = operator("status", "--format", "json")["reservations"][0]["hosts"]
    admin.delete(on_host[host][0])
    admin.wait_until_gone(on_host[host][0])
    bob.wait_for_reason(bob.create("c1"), "reserved")
    admin.delete(on_host[host][1])
    assert alice.host_of(alice.wait_for(large, "ACTIVE")["id"]) == host
