"""Guests that power themselves off, or crash."""

import pytest

from tests.guests.guest import Guest, images, wait
from tests.testbed.processes import api, how_to, ledger, processes


def times(query):
    return sorted(row["at"] for row in ledger.execute(query))


@pytest.mark.slow
def test_six_jobs_run_on_room_for_two_and_leave_nothing(admin, tmp_path):
    how_to.follow("jobs.md", "Run a batch of jobs", tmp_path, patience=600)
    wait(lambda: not api.placement().consumers(), "Placement to be empty")
    assert {image["name"] for image in images()} == {"tiny", "counter"}

    jobs = "SELECT uuid FROM nova.instances WHERE display_name LIKE 'job-%'"
    actions = f"SELECT start_time AS at FROM nova.instance_actions WHERE instance_uuid IN ({jobs})"
    stops = times(f"{actions} AND action = 'stop' AND user_id IS NULL")
    starts = times(f"SELECT launched_at AS at FROM nova.instances WHERE uuid IN ({jobs})")
    assert len(stops) == len(starts) == 6
    # Nova records a power-off 15 seconds after it has happened.
    gaps = [
        (start - stop).total_seconds() + 15 for stop, start in zip(stops, starts[2:], strict=False)
    ]
    print(f"From a power-off to the next job's start: {gaps} s")
    assert max(gaps) < 60


def qemu_of(guest):
    """Only among the processes that its host has started."""
    name = guest.show()["OS-EXT-SRV-ATTR:instance_name"]
    emulators = (it for it in processes.descendants(guest.host) if it.name().startswith("qemu-sys"))
    (found,) = (it for it in emulators if f"guest={name}," in " ".join(it.cmdline()))
    return found


@pytest.mark.slow
def test_a_guest_whose_qemu_is_killed_is_shelved_and_not_deleted():
    guest = Guest("biology", "c1", hints={"fairshare:on_poweroff": "delete"})
    guest.wait_for_boot(1)
    qemu_of(guest).kill()
    guest.wait_for("SHELVED_OFFLOADED")
    wait(lambda: "may have crashed" in guest.notice, "the notice")
    guest.assert_snapshot_is_safe()
