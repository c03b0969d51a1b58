"""The report, after a history whose shares the test has kept track of."""

import json

import pytest

from nova_fairshare.db import clock, records, share_tables
from nova_fairshare.ledger import share_record
from nova_fairshare.views.columns import timestamp
from tests.functional.test_names import BIOLOGY, PHYSICS, named  # noqa: F401
from tests.testbed import clocks
from tests.testbed.client import until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow

PHASE = 3000


@pytest.fixture
def begin_record(cloud):
    """The record and the deficits would otherwise reach into the future."""

    def begin(db):
        db.execute(share_tables.sums.delete())
        records.put_notes(db, {share_record.RECORDED_UNTIL: int(clock.passed())})

    yield lambda: cloud.queue.db.write(begin)
    cloud.stop_queue()
    cloud.queue.db.write(lambda db: records.set_notes(db, deficits=[0, {}]))
    cloud.queue.db.write(begin)
    cloud.start_queue()


def test_a_group_that_was_short_is_told_why(cloud, admin, named, begin_record):  # noqa: F811
    """Biology has all three hosts when physics comes, and gives one up halfway."""
    hog, starved = admin.acting_as(BIOLOGY), admin.acting_as(PHYSICS)
    running = [hog.wait_for(each, "ACTIVE")["id"] for each in hog.create_many("c8", 3)]
    waiting = [starved.create("c8") for _ in range(3)]
    assert "max_wait" in starved.wait_for_fault(starved.create("c1", {"fairshare:max_wait": "1"}))

    def settle(use, count):
        def is_noted(db):
            own = records.note(db, "deficits", [0, {}])[1].get("pools", {}).get("default", {})
            waits = sum(each[-1] for each in records.note(db, share_record.WAITS, []))
            return (
                own.get(PHYSICS, [0] * 4)[1:4:2] == pytest.approx([0.5, use], abs=1e-3)
                and waits == count
            )

        until(lambda: cloud.queue.db.read(is_noted), "the forecast")

    def record():
        cloud.queue.db.write(lambda db: share_record.record(db, int(clock.passed())))

    settle(0, 3)
    record()
    begin_record()
    since = timestamp(clock.now())
    starved.wait_for_fault(starved.create("c1", {"fairshare:max_wait": "1"}))
    settle(0, 3)
    with clocks.advanced(PHASE):
        record()
        hog.delete(running[0])
        starved.wait_for(waiting[0], "ACTIVE")
        settle(1 / 3, 2)
        with clocks.advanced(PHASE):
            record()
            ledger.wait_for_passes(cloud)
            output = named.operator(f"report --since {since} --format json")
            own = " ".join(named.openstack("physics", f"usage show --since {since}").split())
            page = named.operator(f"report --since {since}")

    rows = {row["group_name"]: row for row in json.JSONDecoder().raw_decode(output)[0]["groups"]}
    short, ahead = rows["physics"], rows["biology"]
    figures = [
        short["due"],
        short["got"],
        ahead["due"],
        ahead["got"],
        sum(short["waited"].values()),
    ]
    assert figures == pytest.approx([1 / 2, 1 / 6, 1 / 2, 5 / 6, (3 + 2) * PHASE], rel=0.02)
    assert (short["cause"], short["gave_up"]) == ("others", 1)
    assert "servers of other groups (mostly of biology) were still running" in page
    assert "physics in default: Got 16." in own
    assert "servers of other groups were still running" in own
    assert ("biology" in own, BIOLOGY in own) == (False, False)
