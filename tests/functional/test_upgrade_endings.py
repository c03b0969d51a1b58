"""Release 0.4.0 was stopped with terms and preemptions at each stage, and today's code starts two
hours later. upgrade/endings_story.py has each server's part."""

import pytest

from nova_fairshare import hints
from tests.functional.terms import shown
from tests.functional.upgrade import recordings
from tests.testbed.client import Nova, Placement, until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow

DAY = 86400


@pytest.fixture
def cloud(tmp_path):
    with recordings.restored("cfc23c3", tmp_path) as restored:
        restored.began = restored.recorded["at"] + recordings.OUTAGE
        yield restored


def before_and_after(cloud, line, key):
    both = cloud.recorded["shown"][line], cloud.ask(line)
    return [{row[key]: row for row in rows} for rows in both]


def wait_for(cloud, part, status, lock=None):
    """And for it to have no task, and that lock."""
    server = getattr(cloud, part)
    query = f"SELECT vm_state, task_state, locked_by FROM instances WHERE uuid = '{server}'"
    wanted = [{"vm_state": status, "task_state": None, "locked_by": lock}]
    until(lambda: ledger.query(cloud, query, "cell1") == wanted, f"{part} to be {status}", 120)
    return server


def snapshots(cloud):
    found = (it for it in cloud.ask("images") if "instance_uuid" in it["properties"])
    return {image["properties"]["instance_uuid"]: image for image in found}


def check_terms_whose_notice_had_run_out(cloud, admin):
    for part in ("ended", "offloaded", "locked", "unsent", "noticed", "unpaid"):
        server = wait_for(
            cloud, part, "shelved_offloaded", "owner" if part == "offloaded" else None
        )
        admin.wait_for_notice(server, "shelved at")
    for server in (cloud.ended, cloud.offloaded, cloud.locked, cloud.noticed):
        assert admin.actions(server).count("shelve") == 1
    admin.wait_until_gone(cloud.doomed)
    wait_for(cloud, "failed", "stopped")


def check_terms_that_run_on(cloud, admin):
    # These two were owed a notice during the outage, and get all of it now.
    admin.wait_for_notice(cloud.overdue, "to be shelved")
    admin.wait_for_notice(cloud.in_class, "to be deleted")
    assert min(shown(admin, cloud.overdue), shown(admin, cloud.in_class)) > cloud.began + 600
    assert cloud.recorded["at"] - 600 < shown(admin, cloud.given) - 30 * DAY < cloud.began

    before, after = before_and_after(cloud, "servers", "server")
    for server in (cloud.running, cloud.deleted, cloud.yielded, cloud.stopped, cloud.spared):
        for key in ("state", "ends_at", "at_end", "extended_by"):
            assert after[server][key] == before[server][key], (before[server], after[server])
    for part in ("running", "overdue", "in_class", "given", "yielded"):
        assert admin.actions(wait_for(cloud, part, "active")) == ["create"]
    wait_for(cloud, "spared", "active", "admin")
    assert admin.actions(wait_for(cloud, "stopped", "stopped")) == ["create", "stop"]


def check_preemptions(cloud, admin):
    admin.wait_for(cloud.owed_by_named, "ACTIVE")
    for part in ("preempted", "being_preempted", "named"):
        server = wait_for(cloud, part, "shelved_offloaded")
        admin.wait_for_reason(server, "", "SHELVED_OFFLOADED")
        assert admin.actions(server).count("shelve") == 1


def check_snapshots(cloud):
    """Its own user shelved the last of those that 0.4.0 left."""
    ours = {cloud.ended, cloud.offloaded, cloud.unsent, cloud.preempted, cloud.being_preempted}
    ours |= {cloud.locked, cloud.noticed, cloud.unpaid, cloud.named}

    def protected():
        return {server for server, image in snapshots(cloud).items() if image.get("protected")}

    until(lambda: protected() == ours, "the snapshots to be protected")
    assert set(snapshots(cloud)) == {*ours, cloud.unshelving}


def check_bookings_and_grants(cloud):
    before, after = before_and_after(cloud, "booking list", "description")
    assert set(after) == {"weekly", "firmware"}
    for name, booking in after.items():
        for key in ("id", "group", "count", "resources", "from", "until", "repeat", "hosts"):
            assert booking[key] == before[name][key]

    # The grant that has lapsed paid for two launches, and the third came after it.
    def left():
        return {it["amount"]: it["left"] for it in cloud.ask("credit grants")}

    until(lambda: left().items() >= {300: 298, 4000: 4000}.items(), "the grants")
    assert set(left()) == {300, 4000, 50000}
    balances = {it["name"]: it["balance"] for it in cloud.ask("credit show")}
    assert balances["lender"] == 100 + 298 + 4000


def check_usage(cloud):
    line = "usage --runs --since 2025-01-01"

    def has_ended():
        return before_and_after(cloud, line, "server")[1][cloud.doomed]["end"]

    assert hints.moment(until(has_ended, "the run to end")) >= int(cloud.began)
    before, after = before_and_after(cloud, line, "server")
    assert before[cloud.ended]["end"]
    for server, run in before.items():
        assert after[server] == run | {"end": run["end"] or after[server]["end"]}


def check_returns(cloud, admin):
    before, _ = before_and_after(cloud, "servers", "server")
    for part in ("owed_by_preempted", "owed_by_being_preempted", "owed_by_named", "filler"):
        admin.delete(getattr(cloud, part))
    admin.acting_as("shelves").act(cloud.ended, "unshelve")
    admin.delete(cloud.noticed)

    for part in ("preempted", "being_preempted", "named"):
        server = wait_for(cloud, part, "active")
        assert shown(admin, server) == hints.moment(before[server]["ends_at"])
    for part in ("parked", "unshelving", "ended"):
        wait_for(cloud, part, "active")
    assert shown(admin, cloud.parked) >= cloud.began + 30 * DAY
    assert admin.show(cloud.parked)["metadata"]["job"] == "42"

    still_shelved = {cloud.offloaded, cloud.locked, cloud.unsent, cloud.unpaid}
    until(lambda: set(snapshots(cloud)) == still_shelved, "the other snapshots to be deleted")
    on_hosts = {server["id"] for server in admin.list_all(detail=False)} - still_shelved
    until(lambda: Placement(cloud.placement_url).consumers() == on_hosts, "no allocation to leak")
    until(lambda: not ledger.rows(cloud, "requests"), "the queue to be empty")


def test_each_ending_booking_grant_and_request_is_seen_through(cloud):
    admin = Nova(cloud.url)
    check_terms_whose_notice_had_run_out(cloud, admin)
    check_terms_that_run_on(cloud, admin)
    check_preemptions(cloud, admin)
    check_snapshots(cloud)
    check_bookings_and_grants(cloud)
    check_usage(cloud)
    check_returns(cloud, admin)
