"""A shelve powers the guest off before its upload, so each one that fails costs a restart."""

import contextlib

import pytest

from tests.guests.guest import Guest, snapshots, wait
from tests.testbed.client import until
from tests.testbed.processes import processes, settings

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def uploads_refused():
    """Glance answers as usual, and takes a small image, but not a guest's disk."""
    path = settings.STATE / "glance-api.conf"
    usual = path.read_text()
    with processes.stopped("glance"):
        path.write_text(f"{usual}[DEFAULT]\nimage_size_cap = {2**20}\n")
    try:
        yield
    finally:
        with processes.stopped("glance"):
            path.write_text(usual)


def test_at_most_two_guests_are_restarted_while_glance_refuses_uploads(physics, lender, operator):
    guests = [Guest("biology", "spot1") for _ in range(4)]
    for guest in guests:
        guest.wait_for_boot(1)
    counted = {guest: guest.count() for guest in guests}

    def touched():
        return [guest for guest in guests if "shelve" in guest.nova.actions(guest.id)]

    with uploads_refused():
        owed = physics.create("c1")
        wait(lambda: len(touched()) >= 2, "a second shelve")
        with pytest.raises(TimeoutError):
            until(lambda: len(touched()) > 2, "a third shelve", timeout=120, interval=2)
        for guest in touched():
            found = guest.wait_for_boot(2)
            assert (found["boots"], found["stop"]) == (2, "clean")
            assert found["count"] >= counted[guest]
            assert "restarted" in guest.notice
        for guest in set(guests) - set(touched()):
            guest.wait_for("ACTIVE")
            assert guest.nova.actions(guest.id) == ["create"]
        assert physics.status(owed) == "BUILD"
        assert "out of space" in operator("status")
        wait(lambda: not snapshots(), "the empty snapshots to be deleted")
