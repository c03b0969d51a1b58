"""Many jobs through little room and a small Nova quota. BATCH_JOBS sets how many."""

import os
import time

import pytest
import requests

from nova_fairshare import hints
from tests.testbed.client import until
from tests.testbed.in_process import ledger

JOBS = int(os.environ.get("BATCH_JOBS", "75"))
AT_ONCE = JOBS // 5
HINTS = {hints.TOGETHER: "false", hints.ON_POWEROFF: "delete"}
ROOM, HALF = 20, 12  # of the cloud's 24 cores
STALL_SECONDS = 120


def servers(cloud, condition):
    """Nova's own list decodes every waiting server."""
    query = f"SELECT uuid FROM instances WHERE deleted = 0 AND {condition}"
    return {row["uuid"] for cell in ("cell0", "cell1") for row in ledger.query(cloud, query, cell)}


def running(cloud, project):
    return servers(
        cloud, f"project_id = '{project}' AND vm_state = 'active' AND task_state IS NULL"
    )


def submit(user):
    """Gives how many jobs Nova's quota has let in."""
    try:
        return len(user.create_many("c1", AT_ONCE, HINTS))
    except requests.HTTPError as error:
        assert error.response.status_code == 403
        return 0


@pytest.mark.slow
def test_every_job_runs_and_another_group_gets_its_share(cloud, alice, bob, guests, override):
    override("instances", max(AT_ONCE * 3 // 2, ROOM + AT_ONCE), "quota")
    override("poll_interval", 1)
    ledger.limit_everyone(cloud, ROOM)
    began, done, shares = time.monotonic(), set(), []
    submitted = submit(alice) + submit(alice)
    until(lambda: len(running(cloud, "a")) == ROOM, "the first jobs", STALL_SECONDS)
    others = bob.create_many("c1", ROOM, {hints.TOGETHER: "false"})
    bob.wait_for_reason(others[-1], "capacity")

    def next_jobs():
        return running(cloud, "a") - done

    while len(done) < JOBS:
        jobs = until(next_jobs, "the next jobs", STALL_SECONDS, 0.5)
        assert len(jobs) <= ROOM
        assert not servers(cloud, "vm_state = 'error'")
        if JOBS / 3 <= len(done) < JOBS - ROOM:
            shares.append(len(running(cloud, "b")))
        for server in jobs:
            guests.power_off(server)
        done.update(jobs)
        if submitted < JOBS and submitted - len(done) <= AT_ONCE / 2:
            submitted += until(lambda: submit(alice), "room in the quota", STALL_SECONDS, 1)
    until(lambda: not servers(cloud, "project_id = 'a'"), "the last jobs to be deleted")
    assert min(shares) >= HALF, shares
    print(f"{JOBS} jobs in {time.monotonic() - began:.0f} s; the other group ran {set(shares)}")
