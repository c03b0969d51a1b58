"""Work that an earlier release left under way is seen through. See upgrade/README.md."""

import pytest

from nova_fairshare import engine
from tests.functional.upgrade import recordings
from tests.testbed.client import Nova, Placement, until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow


@pytest.fixture
def upgraded(tmp_path):
    with recordings.restored("fd93fd8", tmp_path) as cloud:
        yield cloud


def balances(cloud):
    return {row["name"]: row["balance"] / engine.MILLION for row in ledger.rows(cloud, "accounts")}


def test_what_was_under_way_is_seen_through(upgraded):
    cloud, admin = upgraded, Nova(upgraded.url)

    admin.wait_for(cloud.owed, "ACTIVE")
    admin.wait_for_reason(cloud.victim, "", "SHELVED_OFFLOADED")
    preemptions = [(row["server"], row["stage"]) for row in ledger.preemptions(cloud)]
    assert preemptions == [(cloud.victim, "taken")]
    assert (admin.status(cloud.parked), admin.status(cloud.shelved)) == (
        "BUILD",
        "SHELVED_OFFLOADED",
    )

    for server in (cloud.owed, *cloud.others):
        admin.delete(server)

    assert admin.wait_for(cloud.parked, "ACTIVE")["metadata"] == {"job": "42"}
    for server in (cloud.shelved, cloud.victim):
        admin.wait_for(server, "ACTIVE")
        admin.wait_for_no_marks(server)
    until(lambda: not ledger.rows(cloud, "requests"), "the queue to be empty")
    running = {cloud.parked, cloud.shelved, cloud.victim}
    until(lambda: Placement(cloud.placement_url).consumers() == running, "no allocation to leak")
    until(
        lambda: all(
            row["flavor"] for row in ledger.rows(cloud, "meters") if row["server"] in running
        ),
        "the meters to be sized anew",
    )
    # Each launch of 8 cores is charged once, whether before the upgrade or after it.
    ledger.wait_for_passes(cloud)
    assert balances(cloud) == {"lab": 92, "creator": 92, "shelver": 92, "borrower": 76}
