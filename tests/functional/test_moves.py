"""Servers are live-migrated to make room, and none is harmed by that."""

from unittest import mock

import pytest
from nova import exception, objects
from nova.compute import api as compute_api
from nova.conductor import api as conductor_api
from nova.conductor.tasks import live_migrate
from nova.db.main import api as nova_db
from nova.network import model as network_model

from nova_fairshare.actions import migrate
from nova_fairshare.nova_compat import notifications, rpc
from nova_fairshare.observe import destinations
from nova_fairshare.views import metrics
from tests.functional import bookings, moves
from tests.functional import terms as shared
from tests.functional.moves import Driver, allow, boot_on, record, scatter, wait_for_stages
from tests.functional.test_victims import in_cell
from tests.testbed.client import NETWORK, Nova, until
from tests.testbed.in_process import ledger

slow = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def flavors(started):
    Nova(started.url).add_flavor("rooted2", 2, 512, {"fairshare:migrate": "false"})


@pytest.fixture(autouse=True)
def nothing_left(cloud):
    yield
    bookings.forget_all(cloud)
    moves.forget_all(cloud)


def gauge(cloud, name, **labels):
    registry = metrics.registry(cloud.queue.db, cloud.queue.name)
    return registry.get_sample_value(f"fairshare_{name}", labels)


def status_text(operator):
    return " ".join(operator("status").split())


def assert_nothing_moves(cloud, user, server):
    user.wait_for_reason(server, "capacity")
    ledger.wait_for_passes(cloud, 6)
    assert not record(cloud)


def test_a_whole_host_is_freed_by_the_smallest_move(cloud, admin, alice, bob, operator):
    ledger.publish(cloud, pools={"default": {"reserve_after": 0}})
    small = scatter(admin, bob)
    whole = alice.create("c8")
    assert_nothing_moves(cloud, alice, whole)

    sent = []
    with (
        mock.patch.object(notifications, "deliver", lambda e, _, **data: sent.append((e, data))),
        moves.slow_migrations() as begun,
    ):
        allow(cloud)
        until(lambda: begun == [small], "the move to begin")
        until(lambda: "moving servers" in alice.reason(whole), "the reason to tell of it")
        (shown,) = operator("status", "--format", "json")["moves"]
        assert (shown["server"], shown["from"], shown["for"]) == (small, "h1", whole)
        assert operator("explain", whole, "--format", "json")["moves"] == [shown]
        assert gauge(cloud, "moves", stage="moving") == 1
        assert not bob.show(small)["locked"]
        ledger.wait_for_passes(cloud)
        shares = {it["group"]: it for it in operator("status", "--format", "json")["shares"]}
        assert shares["b"]["used"]["VCPU"] == 2
        assert sent[-1][0] == "move.start"
    assert admin.host_of(alice.wait_for(whole, "ACTIVE")["id"]) == "h1"
    assert admin.host_of(small) == shown["to"]
    assert bob.actions(small) == ["create", "live-migration"]
    wait_for_stages(cloud, "done")
    moves.assert_placement_is_right(cloud, admin)
    assert [it["stage"] for it in operator("moves", "--format", "json")] == ["done"]


@slow
def test_a_move_changes_no_term_charge_or_usage(cloud, admin, alice, bob, operator):
    pool = {"migrate": {}, "reserve_after": 0, "price": {"VCPU": 1}, "time_limit": {"max": "9d"}}
    budget = {"groups": {"*": {"budget": {"amount": 100, "charge": "launch"}}}}
    ledger.publish(cloud, pools={"default": pool}, credits=budget)
    small = scatter(admin, bob)
    ends_at = shared.shown(bob, small)

    def own(table):
        return [row for row in ledger.rows(cloud, table) if row["server"] == small]

    charges = until(lambda: own("entries"), "its charge")
    alice.boot("c8")
    wait_for_stages(cloud, "done")
    until(lambda: [row["host"] for row in own("runs")] == [admin.host_of(small)], "its one run")
    assert (shared.shown(bob, small), own("entries")) == (ends_at, charges)
    assert own("runs")[0]["ended_at"] is None


@slow
def test_no_newcomer_takes_the_room_that_a_move_is_about_to_use(cloud, admin, alice, bob):
    small = boot_on(admin, bob, "h1", "c2")
    for host, flavors in (("h2", ("c4", "c2")), ("h3", ("c8",))):
        for flavor in flavors:
            boot_on(admin, admin.acting_as("filler"), host, flavor)
    with mock.patch.object(migrate.Migrations, "_begin"):
        allow(cloud)
        whole = alice.create("c8")
        wait_for_stages(cloud, "acting")
        newcomer = admin.acting_as("c").create("c2")
        admin.acting_as("c").wait_for_reason(newcomer, ("capacity", "reserved"))
    alice.wait_for(whole, "ACTIVE")
    assert admin.host_of(small) == "h2"


def _with_port(server):
    with in_cell(server) as context:
        port = network_model.VIF("port", network=network_model.Network(NETWORK), vnic_type="direct")
        ports = network_model.NetworkInfo([port])
        nova_db.instance_info_cache_update(context, server, {"network_info": ports.json()})


@slow
@pytest.mark.parametrize(
    "obstacle", ["flavor", "locked", "config drive", "direct", "affinity", "PCI", "stopped"]
)
def test_a_server_that_must_stay_is_listed_and_another_moves(
    cloud, admin, alice, bob, operator, obstacle
):
    fields = {
        "config drive": {"config_drive": True},
        "affinity": {"hints": {"group": bob.add_server_group("affinity")}},
    }.get(obstacle, {})
    flavor = {"flavor": "rooted2", "PCI": "a100"}.get(obstacle, "c2")
    small = boot_on(admin, bob, "h3", flavor, **fields)
    for host in ("h1", "h2"):
        boot_on(admin, admin.acting_as("filler"), host, "c4")
    allow(cloud)
    if obstacle == "locked":
        admin.act(small, "lock")
    elif obstacle == "stopped":
        bob.act(small, "os-stop")
        bob.wait_for(small, "SHUTOFF")
    elif obstacle == "direct":
        _with_port(small)  # after it has been examined, and with no trace on the server
    alice.boot("c8")
    (moved,) = wait_for_stages(cloud, "done")
    assert moved["server"] != small
    listed = {it["server"]: it for it in operator("moves", "--unmovable", "--format", "json")}
    assert not listed if obstacle == "stopped" else obstacle in listed[small]["obstacle"]


@slow
def test_a_server_moves_only_where_novas_filters_let_it(cloud, admin, alice, bob):
    apart = {"group": bob.add_server_group("anti-affinity")}
    small = boot_on(admin, bob, "h1", "c1", apart)
    boot_on(admin, bob, "h2", "c4", apart)  # which is the tightest fit
    boot_on(admin, alice, "h3", "c2")
    allow(cloud)
    with mock.patch.object(destinations, "_full_of_fellows", return_value={}):
        alice.boot("c8")
    (moved,) = wait_for_stages(cloud, "done")
    assert (moved["server"], admin.host_of(small)) == (small, "h3")


@slow
def test_a_server_stays_in_its_zone(cloud, admin, alice, bob):
    admin.add_aggregate("east", ["h1", "h3"], zone="east")
    cloud.sync_scheduler()
    small = boot_on(admin, bob, "h1", "c1", availability_zone="east")
    boot_on(admin, bob, "h2", "c4")
    boot_on(admin, alice, "h3", "c2")
    allow(cloud)
    alice.boot("c8")
    wait_for_stages(cloud, "done")
    assert admin.host_of(small) == "h3"


@slow
def test_nothing_moves_for_a_request_that_nova_would_refuse(cloud, admin, alice, bob):
    scatter(admin, bob)
    allow(cloud)
    with mock.patch.object(rpc, "ask_conductor", return_value=False) as ask:
        whole = alice.create("c8")
        until(lambda: ask.called, "the check")
        assert_nothing_moves(cloud, alice, whole)
    alice.wait_for(whole, "ACTIVE")


@slow
@pytest.mark.parametrize("how", ["pause", "enforce"])
def test_a_pause_and_enforce_false_stop_new_moves(
    cloud, admin, alice, bob, operator, override, how
):
    scatter(admin, bob)
    whole = alice.create("c8")
    alice.wait_for_reason(whole, "capacity")
    operator("pause") if how == "pause" else override("enforce", False)
    allow(cloud)
    assert_nothing_moves(cloud, alice, whole)
    operator("resume") if how == "pause" else override("enforce", True)
    alice.wait_for(whole, "ACTIVE")


@slow
def test_its_users_own_action_wins_over_a_move_that_has_not_begun(cloud, admin, alice, bob):
    small = scatter(admin, bob)
    with mock.patch.object(migrate.Migrations, "_begin"):
        allow(cloud)
        whole = alice.create("c8")
        wait_for_stages(cloud, "acting")
        bob.act(small, "os-stop")
        bob.wait_for(small, "SHUTOFF")
    alice.wait_for(whole, "ACTIVE")
    assert bob.actions(small) == ["create", "stop"]
    assert [row["stage"] for row in record(cloud)] == ["withdrawn", "done"]


@slow
def test_a_move_is_aborted_at_its_deadline_and_another_server_moves(
    cloud, admin, alice, bob, override
):
    small = scatter(admin, bob)
    override("move_seconds_per_gib", 0)
    with moves.slow_migrations() as begun:
        with mock.patch.object(migrate, "LEAST_SECONDS", 2):
            allow(cloud)
            whole = alice.create("c8")
            until(lambda: begun, "the first move")
        until(lambda: len(begun) == 2, "the second move")
    alice.wait_for(whole, "ACTIVE")
    failed, _ = wait_for_stages(cloud, "failed", "done")
    assert (failed["server"], failed["obstacle"]) == (small, "it was aborted after 2 s")
    assert admin.host_of(bob.wait_for(small, "ACTIVE")["id"]) == "h1"
    moves.assert_placement_is_right(cloud, admin)


@slow
def test_moves_stop_after_three_failures_until_the_operator_resumes(cloud, admin, alice, operator):
    for host in ("h1", "h2", "h3"):
        boot_on(admin, admin.acting_as(f"on-{host}"), host, "c2")
    refusal = exception.MigrationPreCheckError(reason="the CPUs differ")
    with mock.patch.object(Driver, "check_can_live_migrate_destination", side_effect=refusal):
        allow(cloud)
        whole = alice.create("c8")
        failed = wait_for_stages(cloud, "failed", "failed", "failed")
    assert len({row["server"] for row in failed}) == 3
    assert "moves have stopped after 3 failures in a row" in status_text(operator)
    assert gauge(cloud, "move_failures") == 3
    assert {it["status"] for it in admin.list_all() if it["id"] != whole} == {"ACTIVE"}
    moves.assert_placement_is_right(cloud, admin)
    operator("resume")
    alice.wait_for(whole, "ACTIVE")
    assert gauge(cloud, "move_failures") == 0


@slow
@pytest.mark.parametrize("case", ["untouched", "had a destination", "does not run"])
def test_an_error_is_taken_back_only_if_the_guest_was_never_touched(
    cloud, admin, alice, bob, operator, case
):
    small, task = scatter(admin, bob), live_migrate.LiveMigrationTask
    find = task._find_destination

    def time_out(self):
        if self.instance.uuid != small:
            return find(self)
        if case == "had a destination":
            self.migration.dest_compute = "h2"
        if case == "does not run":
            cloud.computes["h1"].driver.instances[small].state = 4
        raise TimeoutError("the scheduler does not answer")

    with mock.patch.object(task, "_find_destination", time_out):
        allow(cloud)
        alice.boot("c8")
    wait_for_stages(cloud, "failed", "done")
    assert bob.status(small) == ("ACTIVE" if case == "untouched" else "ERROR")
    assert gauge(cloud, "moves_unsettled") == (case != "untouched")
    assert ("needs a look" in status_text(operator)) == (case != "untouched")
    moves.assert_placement_is_right(cloud, admin)


@slow
@pytest.mark.parametrize("lost", [compute_api.API, conductor_api.ComputeTaskAPI])
def test_a_call_that_never_reaches_a_conductor_is_made_again(
    cloud, admin, alice, bob, override, lost
):
    small = scatter(admin, bob)
    name = "live_migrate" if lost is compute_api.API else "live_migrate_instance"
    with mock.patch.object(lost, name) as call:
        allow(cloud)
        whole = alice.create("c8")
        until(lambda: call.called, "the call")
    cloud.stop_queue()
    override("replay_timeout", 3)
    cloud.start_queue()
    until(lambda: record(cloud)[0]["stage"] == "withdrawn", "the move to be called off")
    override("replay_timeout", 120)
    alice.wait_for(whole, "ACTIVE")
    assert [row["server"] for row in wait_for_stages(cloud, "done")] == [small]


@slow
def test_a_new_leader_follows_a_move_under_way(cloud, admin, alice, bob):
    small = scatter(admin, bob)
    with moves.slow_migrations() as begun:
        allow(cloud)
        whole = alice.create("c8")
        until(lambda: begun, "the move")
        cloud.stop_queue()
        cloud.start_queue()
        ledger.wait_for_passes(cloud, 6)
    alice.wait_for(whole, "ACTIVE")
    wait_for_stages(cloud, "done")
    with in_cell(small) as context:
        assert len(objects.MigrationList.get_by_filters(context, {"instance_uuid": small})) == 1


@slow
def test_a_server_moves_for_a_booking_at_risk(cloud, admin, bob, operator):
    small = scatter(admin, bob)
    course = {
        "resources": {"VCPU": 8},
        "from": bookings.in_seconds(3600),
        "for": "1h",
    }
    pool = {"migrate": {}, "bookings": {"course": course | {"group": "school"}}}
    ledger.publish(cloud, groups={"school": {"projects": ["a"]}}, pools={"default": pool})
    (moved,) = wait_for_stages(cloud, "done")
    assert (moved["server"], moved["booking"]) == (small, "default/course")
    until(lambda: not operator("booking", "show", "course", "--format", "json")["at_risk"], "room")
