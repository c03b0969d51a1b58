"""The record of what each group and user was due, and why it waited."""

from dataclasses import replace

import pytest
import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import records, schema, share_sums
from nova_fairshare.db.share_sums import DAY, HOUR, Whose
from nova_fairshare.ledger import share_record
from nova_fairshare.model import Need, Request
from nova_fairshare.views import columns

MIDNIGHT = 20_000 * DAY
GROUPS = {"science": {}, "lab": {"parent": "science", "projects": ["p"]}}
POLICY = engine.Policy(engine.encode({"version": 1, "groups": GROUPS}))
PLANNED = {
    "science": [9, 0.5, 0.4, 0.25],
    "lab": [9, 0.5, 0.4, 0.25, {"ann": [9, 0.25, 0.2, 0], "bo": [0, 0.25, 0.2, 0.25]}],
    "q": [0, 0.5, 0.4, 0.55, {"cy": [0, 0.5, 0.4, 0.55]}],
}
LAB, ANN = Whose("default", "lab"), Whose("default", "lab", "ann")


@pytest.fixture
def db():
    with sa.create_engine("sqlite://").begin() as connection:
        schema.upgrade(connection)
        records.set_control(connection, policy=POLICY.text, policy_digest=POLICY.digest)
        waits = [["default", "p", "ann", "capacity", 2], ["default", "p", "bo", "capacity", 1]]
        records.set_notes(connection, deficits=[0, {"pools": {"default": PLANNED}}], waits=waits)
        yield connection


@pytest.mark.parametrize("moments", [[-600, 900], [-600, -1, 0, 500, 500, 100, 900]])
def test_each_second_counts_once_in_its_own_hour_and_day(db, moments):
    for moment in moments:
        share_record.record(db, MIDNIGHT + moment)

    today = share_sums.select(db, DAY, MIDNIGHT)
    assert today[LAB] == {"fair_share": 450, "due": 360, "use": 225, "waited:capacity": 2700}
    assert today[Whose("default", "science")] == today[LAB]
    assert today[ANN] == {"fair_share": 225, "due": 180, "use": 0, "waited:capacity": 1800}
    assert today[Whose("default", "q", "cy")] == today[Whose("default", "q")]
    assert share_sums.select(db, DAY, MIDNIGHT - DAY)[LAB]["use"] == 150
    assert share_sums.select(db, HOUR, MIDNIGHT) == {k: v for k, v in today.items() if not k.user}


def test_a_long_outage_is_not_made_up_and_folding_keeps_the_days(db):
    for moment in (-9 * DAY, HOUR):
        share_record.record(db, MIDNIGHT + moment)
    assert not share_sums.select(db, DAY, MIDNIGHT - DAY)
    day = share_sums.select(db, DAY, MIDNIGHT)
    assert day[LAB]["use"] == HOUR / 4

    assert [share_sums.fold(db, MIDNIGHT + it) for it in (0, DAY, DAY)] == [False, True, False]
    assert (share_sums.select(db, HOUR, MIDNIGHT), share_sums.select(db, DAY, MIDNIGHT)) == (
        {},
        day,
    )


def test_a_request_that_gives_up_counts_once_however_many_rounds_see_it(db):
    request = Request("r", ["r"], Need("p", "ann", {}, 1, 1, pool="default"), 5.5, 9)
    for ended in (request, request, replace(request, submitted_at=20)):
        share_sums.note_timeouts(db, [ended], MIDNIGHT)
        share_record.record(db, MIDNIGHT)
    found = share_sums.select(db, DAY, MIDNIGHT)
    counted = (LAB, ANN, Whose("default", "science"), Whose("default", ""))
    assert found == {it: {"gave_up": 2} for it in counted}


@pytest.mark.parametrize(
    ("seconds", "capacity", "shown"),
    [
        (900, {"VCPU": 40, "PCPU": 10, "MEMORY_MB": 1}, "owed 12.5 core-hours"),
        (-DAY, {"VCPU": 288}, "6,912 core-hours ahead"),
        (HOUR, {"CUSTOM_METAL": 3}, "owed 3.0 CUSTOM_METAL-hours"),
        (-0.01, {"VCPU": 8}, "none"),
    ],
)
def test_a_deficit_is_shown_in_hours_of_the_pools_cores(seconds, capacity, shown):
    assert columns.deficit(columns.in_hours(seconds, capacity)) == shown
