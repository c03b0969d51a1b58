"""A guest is live-migrated, and runs on as if nothing had happened."""

import pytest

from tests.guests.guest import PATIENCE, Guest, wait
from tests.testbed.processes import api, ledger, processes, settings

MOVES = {"default": {"migrate": {}, "reserve_after": 0}}


@pytest.fixture(autouse=True)
def no_record_is_left():
    yield
    ledger.publish()
    wait(lambda: not any(row["live"] for row in ledger.rows("actions")), "the actions to end")
    ledger.execute("DELETE FROM fairshare.fairshare_actions")


@pytest.fixture
def scattered(admin, biology):
    """A guest on one host, and on the other a server that may not move."""
    guest = Guest("biology", "c1", metadata={"job": "42"})
    guest.wait_for("ACTIVE")
    admin.set_service(guest.host, status="disabled")
    try:
        admin.act(biology.boot("c1"), "lock")
    finally:
        admin.set_service(guest.host, status="enabled")
    assert guest.wait_for_boot(1)["meta"] == {"job": "42"}
    return guest


def host_of(admin, server):
    return admin.show(server)["OS-EXT-SRV-ATTR:host"]


def stages():
    moves = (row for row in ledger.rows("actions") if row["verb"] == "migrate")
    return [row["stage"] for row in moves if row["stage"] != "withdrawn"]


def assert_it_runs_on(guest, counted, admin):
    """Its console starts empty on another host, where a boot would show."""
    guest.wait_for("ACTIVE")
    wait(lambda: guest.count() > counted, "it to count on")
    assert not {"reboot", "start"} & {*guest.nova.actions(guest.id)}
    servers = {it["id"] for it in admin.list_all() if it["OS-EXT-SRV-ATTR:host"]}
    wait(lambda: api.placement().consumers() == servers, "Placement to be right")


def test_a_whole_host_is_freed_though_the_service_is_killed_in_the_move(admin, physics, scattered):
    guest, host, counted = scattered, scattered.host, scattered.count()
    ledger.publish(pools=MOVES)
    whole = physics.create("c2")
    ledger.kill_the_queue_when(
        lambda: ledger.migration_has_a_host(guest.id), "the move", PATIENCE, interval=0.05
    )
    wait(lambda: physics.status(whole) == "ACTIVE", "the request to start")
    assert host_of(admin, whole) == host != guest.host
    assert_it_runs_on(guest, counted, admin)
    assert not guest.reports("BOOTED")
    wait(lambda: stages() == ["done"], "the record")

    counted = guest.count()
    guest.nova.act(guest.id, "reboot", {"type": "SOFT"})
    found = guest.wait_for_boot(2)
    assert (found["boots"], found["count"] >= counted) == (2, True)
    assert "meta" not in found  # its ISO config drive has not survived


@pytest.mark.slow
def test_a_move_that_fails_leaves_the_guest_running(admin, physics, scattered):
    """The destination cannot make the server's folder."""
    guest, host, counted = scattered, scattered.host, scattered.count()
    (other,) = set(settings.HOSTS) - {host}
    (settings.STATE / other / "instances" / guest.id).touch()
    ledger.publish(pools=MOVES)
    whole = physics.create("c2")
    wait(lambda: stages() == ["failed"], "the move to fail")
    assert (guest.host, physics.status(whole)) == (host, "BUILD")
    assert_it_runs_on(guest, counted, admin)
    assert len(guest.reports("BOOTED")) == 1


@pytest.mark.slow
def test_a_drain_empties_a_host_ahead_of_the_queue(admin, physics, operator):
    filler = admin.boot("c2")
    guest = Guest("biology", "c1")
    guest.wait_for_boot(1)
    host, counted, waiting = guest.host, guest.count(), physics.create("c2")
    physics.wait_for_reason(waiting, "capacity")
    window = ("--from", "now", "--for", "1h", "--description", "kernel")
    assert "no host that it may use has room" in operator(
        "drain", host, *window, "--clear", "migrate", "--long"
    )
    try:
        admin.delete(filler)
        operator("booking", "show", "kernel", "--wait", "4m")
        assert (guest.host != host, physics.status(waiting)) == (True, "BUILD")
        assert_it_runs_on(guest, counted, admin)
    finally:
        operator("booking", "delete", "kernel")
    wait(lambda: physics.status(waiting) == "ACTIVE", "the request to start")


@pytest.mark.slow
def test_a_config_drive_survives_where_the_hosts_use_vfat(admin):
    """Such hosts attach it as a disk that can be written to, which is what makes Nova copy it. The
    drive is made beforehand, since making a vfat one needs a driver in the machine's kernel."""
    server = admin.boot("c1")
    files = {
        path: path.read_text() for path in (settings.STATE / f"{it}.conf" for it in settings.HOSTS)
    }

    def drive():
        folder = settings.STATE / host_of(admin, server) / "instances" / server
        return (folder / "disk.config").read_bytes()

    def restart_hosts(line):
        with processes.stopped(*settings.HOSTS):
            for path, text in files.items():
                path.write_text(text.replace("[DEFAULT]\n", f"[DEFAULT]\n{line}\n"))

    host, written = host_of(admin, server), drive()
    restart_hosts("config_drive_format = vfat")
    try:
        admin.act(server, "reboot", {"type": "HARD"})
        admin.wait_for(server, "ACTIVE")
        admin.act(server, "os-migrateLive", {"host": None, "block_migration": "auto"})
        wait(lambda: host_of(admin, server) != host, "the move")
        assert drive() == written
    finally:
        admin.delete(server)
        admin.wait_until_gone(server)
        restart_hosts("")
