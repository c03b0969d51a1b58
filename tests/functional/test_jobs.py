"""The hints on_poweroff, at_end and together, and `server keep`."""

import json
import time
from unittest import mock

import pytest
from nova import exception

from nova_fairshare import hints
from nova_fairshare.actions import services as asked
from nova_fairshare.nova_compat import power_offs, shelving
from nova_fairshare.nova_compat.schedule_and_build import Create
from nova_fairshare.osc import base
from nova_fairshare.queue.done_lines import DoneLines
from nova_fairshare.waiting import trusts
from tests.functional import terms as shared
from tests.functional.terms import move_end, term_of, wait_for_stage
from tests.functional.test_names import ALICE, PHYSICS, named  # noqa: F401
from tests.functional.test_victims import add_spec, in_cell
from tests.testbed import clocks
from tests.testbed.client import until
from tests.testbed.in_process import ledger, services

slow = pytest.mark.slow
DELETE, SHELVE = ({hints.ON_POWEROFF: each} for each in ("delete", "shelve"))
ARRAY = {hints.TOGETHER: "false"}
FOR_AN_HOUR = {hints.AT_END: "delete", hints.TIME_LIMIT: "1h"}


@pytest.fixture
def physics(cloud, admin):
    with mock.patch.object(asked, "retry_interval", return_value=0.2):
        yield admin.acting_as(PHYSICS, ALICE)
    shared.forget_all(cloud)


def wait_for_mark(user, server, key):
    return until(lambda: user.show(server)["metadata"].get(key), f"the property {key}")


def assert_stay_off(cloud, user, *servers):
    for server in servers:
        user.wait_for(server, "SHUTOFF")
    ledger.wait_for_passes(cloud, 6)
    assert {user.status(server) for server in servers} == {"SHUTOFF"}
    assert not [row for row in ledger.rows(cloud, "actions") if row["server"] in servers]


def test_each_jobs_room_goes_to_the_next_and_one_that_crashes_is_kept(
    cloud, physics, guests, operator
):
    ledger.limit_everyone(cloud, 1)
    first, second, cancelled, last = physics.create_many(
        "c1", 4, DELETE | ARRAY | {hints.TIME_LIMIT: "1h"}
    )
    physics.wait_for_reason(last, "limit")
    operator("queue", "cancel", cancelled)
    assert "cancelled" in physics.wait_for_fault(cancelled)

    assert wait_for_mark(physics, first, hints.ON_POWEROFF) == "delete"
    physics.wait_for(first, "ACTIVE")
    guests.power_off(first)
    physics.wait_until_gone(first)
    physics.wait_for(second, "ACTIVE")
    assert physics.status(last) == "BUILD"

    guests.power_off(second, console="Kernel panic")
    physics.wait_for(last, "ACTIVE")
    assert "may have crashed" in physics.wait_for_notice(second, "shelved at")
    assert wait_for_stage(cloud, last, "running").seconds == 3600


@pytest.mark.parametrize(
    ("console", "is_done"),
    [
        ("fairshare: done\r\n[   9.1] reboot: Power down\r\n", True),
        ("[  61.27] cloud-init[812]: fairshare: done\n", True),
        ("job-1 login: fairshare: done\n", True),
        ("+ echo fairshare: done\nOut of memory\n", False),
        ("fairshare: done\n[    0.000000] Linux version 6.1.0\nKernel panic\n", False),
        ("", False),
    ],
)
def test_only_this_boots_own_line_says_that_a_job_is_done(console, is_done):
    assert power_offs.says_done(console) == is_done


@slow
def test_a_log_that_goes_with_its_guest_is_read_while_that_runs(cloud, physics, guests):
    guests.has_serial_console = False
    patient, restarted, hasty = (physics.boot("c1", DELETE) for _ in range(3))
    guests.consoles |= dict.fromkeys((patient, restarted), "fairshare: done")
    guests.read.clear()
    until(lambda: min(map(guests.read.count, (patient, restarted))) > 1, "their logs to be read")
    with mock.patch.object(DoneLines, "read_some", return_value={}):
        cloud.stop_queue()
        cloud.start_queue()
        physics.act(restarted, "reboot", {"type": "HARD"})
        physics.wait_for(restarted, "ACTIVE")
        for server in (patient, restarted, hasty):
            guests.power_off(server)
        physics.wait_until_gone(patient)
        for server in (restarted, hasty):
            assert "did not wait a minute" in physics.wait_for_notice(server, "shelved at")


@slow
def test_a_create_that_could_never_start_together_names_the_hint(cloud, physics):
    ledger.limit_everyone(cloud, 2)
    together = physics.create_many("c1", 3)
    assert f"{hints.TOGETHER}=false" in physics.wait_for_fault(together[-1])
    bad = physics.create("c1", {hints.ON_POWEROFF: "destroy"})
    assert "must be shelve or delete" in physics.wait_for_fault(bad)


@slow
def test_a_stop_through_the_api_or_under_a_notice_does_not_count(cloud, physics, guests):
    stopped, plain = physics.boot("c1", DELETE), physics.boot("c1")
    told = physics.boot("c1", DELETE | {hints.TIME_LIMIT: "1d"})
    wait_for_stage(cloud, told, "running")
    move_end(cloud, told, 0)
    physics.wait_for_notice(told, "to be shelved")
    physics.act(stopped, "os-stop")
    for server in (plain, told):
        guests.power_off(server)
    assert_stay_off(cloud, physics, stopped, plain, told)

    physics.act(stopped, "os-start")
    physics.wait_for(stopped, "ACTIVE")
    guests.power_off(stopped)
    physics.wait_until_gone(stopped)


def power_off_under_a_drain(cloud, user, guests, **notice):
    server = user.boot("c1", DELETE, config_drive=True)
    drain = {"hosts": [user.host_of(server)], "from": hints.as_text(time.time()), "for": "3d"}
    drain |= {"clear": "shelve", **notice}
    ledger.publish(cloud, pools={"default": {"bookings": {"firmware": drain}}})
    user.wait_for_notice(server, "to be shelved")
    guests.power_off(server)
    return server


@slow
def test_a_job_that_finishes_under_a_drains_long_notice_is_ended(cloud, physics, guests):
    physics.wait_until_gone(power_off_under_a_drain(cloud, physics, guests))


@slow
def test_a_job_that_obeys_a_drains_short_notice_is_not_deleted(cloud, physics, guests):
    server = power_off_under_a_drain(cloud, physics, guests, notice="10m")
    physics.wait_for(server, "SHUTOFF")
    ledger.wait_for_passes(cloud, 12)
    own = (row for row in ledger.rows(cloud, "actions") if row["server"] == server)
    assert [(row["cause"], row["stage"]) for row in own] == [("drain", "notice")]


@slow
def test_the_guests_of_a_host_that_has_rebooted_are_left(cloud, physics, guests):
    server, guests.uptime = physics.boot("c1", DELETE), "3 min"
    later = mock.Mock(time=lambda: time.time() + 3600)
    with mock.patch.object(power_offs, "time", later):
        guests.power_off(server)
        assert "host has rebooted" in wait_for_mark(physics, server, "fairshare:refused")
    assert_stay_off(cloud, physics, server)


@slow
def test_a_job_that_has_waited_counts_from_its_start_and_not_its_submission(cloud, physics, guests):
    ledger.limit_everyone(cloud, "0%")
    server = physics.create("c1")
    physics.wait_for_reason(server, "limit")
    ledger.wait_for_passes(cloud, 8)
    freed_at = time.time()
    ledger.publish(cloud)
    physics.wait_for(server, "ACTIVE")
    guests.power_off(server)
    physics.wait_for(server, "SHUTOFF")
    assert power_offs.history(server, shelving.look_at(server)).power_off.started_at > freed_at - 1


@slow
def test_a_server_of_an_array_that_cannot_be_built_fails_alone(cloud, physics):
    build = Create.build

    def fail_the_first(create, selections):
        if create.build_requests[0].instance.launch_index == 0:
            raise exception.NovaException("a lost connection")
        build(create, selections)

    with mock.patch.object(Create, "build", fail_the_first):
        first, second = physics.create_many("c1", 2, ARRAY)
        physics.wait_for(first, "ERROR")
        physics.wait_for(second, "ACTIVE")


@slow
def test_as_much_of_an_array_waits_as_the_queue_takes(cloud, physics, override):
    override("max_waiting_per_project", 2)
    ledger.limit_everyone(cloud, 1)
    running, *waiting, refused = physics.create_many("c1", 4, ARRAY)
    physics.wait_for(running, "ACTIVE")
    assert "max_waiting_per_project" in physics.wait_for_fault(refused)
    rows = sorted(ledger.rows(cloud, "requests"), key=lambda row: row["submitted_at"])
    assert [row["id"] for row in rows] == waiting


@slow
def test_an_array_has_one_trust_until_its_last_server_is_built(cloud, admin, physics):
    client = mock.Mock(create_trust=mock.Mock(return_value="trust"))
    ledger.limit_everyone(cloud, 1)
    with (
        mock.patch.object(trusts, "keystone", client=lambda: client),
        mock.patch.object(trusts, "SWEEP_INTERVAL", 0),
    ):
        first, second, last = physics.create_many("c1", 3, ARRAY)
        physics.wait_for_reason(last, "limit")
        assert [row["trust"] for row in ledger.rows(cloud, "requests")] == ["trust"] * 2
        for ending, starting in ((first, second), (second, last)):
            physics.wait_for(ending, "ACTIVE")
            ledger.wait_for_passes(cloud, 4)
            assert not client.delete_trust.called
            admin.delete(ending)
            physics.wait_for(starting, "ACTIVE")
        until(lambda: not ledger.rows(cloud, "trusts"), "the trust to be deleted")
    assert client.create_trust.call_count == client.delete_trust.call_count == 1


@slow
def test_a_lock_saves_a_job_and_what_a_shelve_would_damage_is_left(cloud, admin, physics, guests):
    locked, protected = physics.boot("c1", DELETE), physics.boot("c1", DELETE)
    fragile = physics.boot("c1", SHELVE)
    physics.act(locked, "lock")
    admin.act(protected, "lock")
    with in_cell(fragile) as cell:
        add_spec("hw:pmem", "SMALL")(cell, fragile)
    for server in (locked, protected, fragile):
        guests.power_off(server)
    physics.wait_for(locked, "SHELVED_OFFLOADED")
    assert "persistent memory" in wait_for_mark(physics, fragile, "fairshare:refused")
    assert_stay_off(cloud, physics, protected, fragile)


@slow
def test_a_job_outlasts_a_pause_an_outage_and_a_console_that_cannot_be_read(
    cloud, physics, guests, operator
):
    server = physics.boot("c1", DELETE)
    operator("pause")
    cloud.stop_queue()
    guests.power_off(server)
    cloud.start_queue()
    assert_stay_off(cloud, physics, server)
    failing = mock.Mock(side_effect=exception.NovaException("libvirt is down"))
    with mock.patch.object(services.CloudDriver, "get_console_output", failing):
        operator("resume")
        until(lambda: failing.called, "the console to be read")
        assert_stay_off(cloud, physics, server)
    physics.wait_until_gone(server)


@slow
def test_a_jobs_charges_stop_with_its_room(cloud, admin, guests):
    budget = {"amount": 1000, "charge": "hour"}
    credits = {"groups": {"*": {"budget": budget}}}
    ledger.publish(cloud, pools={"default": {"price": {"VCPU": 1}}}, credits=credits)
    user = admin.acting_as("thrifty")
    server = user.boot("c1", SHELVE)
    until(lambda: ledger.rows(cloud, "meters"), "its meter")
    guests.power_off(server)
    user.wait_for(server, "SHELVED_OFFLOADED")
    ledger.wait_for_passes(cloud, 4)
    with clocks.advanced(7200):
        ledger.wait_for_passes(cloud, 4)
    charged = [it["amount"] for it in ledger.rows(cloud, "entries") if it["server"] == server]
    assert -0.1 < sum(charged) / 1e6 <= 0


def end_term(cloud, server):
    for stage in ("running", "notice"):
        wait_for_stage(cloud, server, stage)
        move_end(cloud, server, 0)


@slow
def test_keep_takes_back_both_deleting_hints_also_while_the_server_waits(
    cloud,
    physics,
    guests,
    named,  # noqa: F811
):
    ledger.limit_everyone(cloud, 2)
    doomed, kept = (physics.boot("c1", FOR_AN_HOUR | DELETE) for _ in range(2))
    waiting = physics.create("c1", FOR_AN_HOUR | DELETE)
    physics.wait_for_reason(waiting, "limit")
    assert wait_for_mark(physics, kept, hints.AT_END) == "delete"
    for server in (kept, waiting):
        with pytest.raises(base.Refused) as refused:
            named.openstack("biology", f"server keep {server}")
        assert refused.value.error["status"] == 404
    shown = json.loads(named.openstack("physics", f"server keep {kept} {waiting} -f json"))
    assert shown["at_end"] == "shelve"
    until(lambda: set(physics.show(kept)["metadata"]) == {shared.ENDS_AT}, "the marks to go")

    end_term(cloud, doomed)
    physics.wait_until_gone(doomed)
    physics.wait_for(waiting, "ACTIVE")
    until(lambda: getattr(term_of(cloud, waiting), "at_end", 0) == "shelve", "a milder end")
    end_term(cloud, waiting)
    guests.power_off(kept)
    for server in (kept, waiting):
        physics.wait_for(server, "SHELVED_OFFLOADED")


@slow
def test_an_unshelve_takes_back_both_deleting_hints(cloud, physics, guests):
    server = physics.boot("c1", FOR_AN_HOUR | DELETE)
    assert wait_for_stage(cloud, server, "running").at_end == "delete"
    guests.power_off(server, console="")
    physics.wait_for_notice(server, "shelved at")
    until(lambda: not physics.show(server)["locked"], "its lock to be lifted")
    physics.act(server, "unshelve")
    physics.wait_for(server, "ACTIVE")
    assert wait_for_stage(cloud, server, "running").at_end == "shelve"
    guests.power_off(server)
    physics.wait_for(server, "SHELVED_OFFLOADED")


@slow
def test_several_servers_are_extended_all_or_none(cloud, physics, named):  # noqa: F811
    def ends():
        return [term_of(cloud, server).ends_at for server in servers]

    ledger.publish(cloud, pools={"default": {"time_limit": {"default": "4h", "max": "7d"}}})
    physics.acting_as("admin").add_flavor("brief", 1, 512, {"fairshare:max_time_limit": "1d"})
    servers = [physics.boot(flavor, name=f"n{n}") for n, flavor in enumerate(("c1", "c1", "brief"))]
    before = [wait_for_stage(cloud, server, "running").ends_at for server in servers]
    with pytest.raises(base.Refused, match="None is extended, because of n2"):
        named.openstack("physics", "server extend n0 n1 n2 --for 2d")
    assert ends() == before
    named.openstack("physics", "server extend n0 n1 n2")
    (end,) = set(ends())
    assert end == pytest.approx(time.time() + 86400, abs=60)


@slow
def test_an_operator_ends_a_server_early_with_notice_and_never_deletes_it(cloud, physics, operator):
    doomed, spared = physics.boot("c1", FOR_AN_HOUR | DELETE), physics.boot("c1")
    wait_for_stage(cloud, doomed, "running")
    assert "nova-fairshare end" in operator("extend", doomed, "--for", "9m", "--force", status=2)
    assert "already" in operator("end", doomed, spared, "--in", "1d", status=2)
    assert "one line" in operator("end", doomed, "--in", "9m", "--reason", "a\nb", status=2)
    assert not term_of(cloud, spared, "operator")

    operator("end", doomed, spared, "--in", "10m", "--reason", "the GPU is needed")
    for server in (doomed, spared):
        assert "the GPU is needed" in physics.wait_for_notice(server, "to be shelved")
    operator("end", spared, "--cancel")
    physics.wait_for_no_marks(spared)
    move_end(cloud, doomed, 0, "operator")
    assert "the GPU is needed" in physics.wait_for_notice(doomed, "shelved at")
    assert (physics.status(doomed), physics.status(spared)) == ("SHELVED_OFFLOADED", "ACTIVE")
