"""The round goes by the filters that the scheduler has, and never acts on room that they refuse."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import oslo_messaging
import pytest
import sqlalchemy as sa

from nova_fairshare.db import tables
from nova_fairshare.nova_compat import rpc
from tests.testbed.client import until
from tests.testbed.in_process import ledger


@pytest.fixture
def lender(cloud, override):
    """Alice may take any preemptible server, and reserves hosts at once."""
    override("preempt_notice", 0)
    cloud.queue.db.write(lambda db: db.execute(tables.actions.delete()))
    pool = {"groups": {"lab": {"guarantee": {"VCPU": 8}, "lend": True}}, "reserve_after": 0}
    ledger.publish(cloud, groups={"lab": {"projects": ["a"]}}, pools={"default": pool})


def boot_on(admin, host, flavor):
    return admin.boot(flavor, availability_zone=f"nova:{host}")


def stages(cloud):
    return {row["server"]: row["stage"] for row in ledger.preemptions(cloud)}


def reserved(cloud):
    found = json.loads(ledger.rows(cloud, "control")[0]["reservations"])
    return [host for each in found for host in each["hosts"]]


def test_no_victim_and_no_reservation_on_a_host_that_a_filter_refuses(cloud, admin, alice, lender):
    admin.add_aggregate("fast", ["h1"], metadata={"kind": "fast"})
    admin.add_flavor("fast", 8, 512, {"aggregate_instance_extra_specs:kind": "fast"})
    blocker = boot_on(admin, "h1", "c8")
    spots = [boot_on(admin, host, "spot") for host in ("h2", "h3")]
    for flavor, hints in (
        ("fast", None),
        ("c8", {"site_not_on": ["h2", "h3"]}),
        ("c8", {"same_host": [blocker]}),
    ):
        server = alice.create(flavor, hints)
        alice.wait_for_reason(server, "capacity: no room")
        ledger.wait_for_passes(cloud)
        assert (reserved(cloud), stages(cloud)) == (["h1"], {})
        alice.delete(server)

    assert alice.host_of(alice.boot("c8", {"site_not_on": "h2"})) == "h3"
    assert list(stages(cloud)) == [spots[1]]


def test_the_reason_names_the_filter_and_the_answer_lasts_until_an_aggregate_changes(
    cloud, admin, alice
):
    for host in cloud.computes:
        admin.add_aggregate(host, [host], metadata={"filter_tenant_id": "others"})
    with mock.patch.object(rpc, "ask_scheduler", wraps=rpc.ask_scheduler) as ask:
        servers = [alice.create("c1") for _ in range(3)]
        for server in servers:
            alice.wait_for_reason(server, "capacity: AggregateMultiTenancyIsolation refuses")
        ledger.wait_for_passes(cloud, 3)
    assert sum(len(call.kwargs["servers"]) for call in ask.call_args_list) == 1
    assert [row["failures"] for row in ledger.rows(cloud, "requests")] == [0, 0, 0]

    number = admin.call("GET", "/os-aggregates")["aggregates"][1]["id"]
    opened = {"set_metadata": {"metadata": {"filter_tenant_id": "a"}}}
    admin.call("POST", f"/os-aggregates/{number}/action", opened)
    assert {alice.host_of(alice.wait_for(each, "ACTIVE")["id"]) for each in servers} == {"h2"}


@pytest.mark.slow
def test_a_request_that_breaks_a_filter_or_cannot_be_read_stops_no_other(
    cloud, admin, alice, lender
):
    for host in cloud.computes:
        boot_on(admin, host, "spot")
    cloud.stop_queue()
    breaking, unreadable = alice.create("c1", {"site_broken": "yes"}), alice.create("c2")
    alice.wait_for_reason(unreadable, "queued")
    (row,) = ledger.query(
        cloud, f"SELECT spec FROM request_specs WHERE instance_uuid = '{unreadable}'"
    )
    later = json.dumps(json.loads(row["spec"]) | {"nova_object.version": "9.0"})
    update = sa.text("UPDATE request_specs SET spec = :spec WHERE instance_uuid = :server")
    cloud.queue.db.write(lambda db: db.execute(update, {"spec": later, "server": unreadable}))
    try:
        cloud.start_queue()
        alice.wait_for_reason(breaking, "capacity: SiteFilter refuses")
        until(
            lambda: any(r["reason"].startswith("invalid") for r in ledger.rows(cloud, "requests")),
            "a reason",
        )
        alice.boot("c8")
    finally:
        cloud.queue.db.write(
            lambda db: db.execute(update, {"spec": row["spec"], "server": unreadable})
        )


def test_a_filter_that_goes_by_load_is_asked_with_exactly_the_victims_gone(
    cloud, admin, alice, lender, override
):
    admin.add_flavor("spot7", 7, 256, {"fairshare:preemptible": "true"})
    admin.add_flavor("seven", 7, 512)
    cheapest, _ = boot_on(admin, "h1", "spot7"), boot_on(admin, "h1", "c1")
    alone, _ = boot_on(admin, "h2", "spot"), boot_on(admin, "h3", "c8")

    assert alice.host_of(alice.boot("seven", {"site_alone": "yes"})) == "h2"

    rows = {row["server"]: row for row in ledger.preemptions(cloud)}
    assert (rows[cheapest]["stage"], rows[cheapest]["due_at"]) == ("spared", None)
    assert admin.actions(cheapest) == ["create"]
    assert "shelve" in admin.actions(alone)


@pytest.mark.slow
def test_nova_is_asked_again_before_a_victim_is_taken(cloud, admin, alice, lender, override):
    override("preempt_notice", 3600)
    victim = boot_on(admin, "h1", "spot")
    for host in ("h2", "h3"):
        boot_on(admin, host, "c8")
    owed = alice.create("c4", {"site_alone": "yes"})
    admin.wait_for_notice(victim, "to be")

    def end_the_notice():
        cloud.queue.db.exclusively(lambda db: db.execute(tables.actions.update().values(due_at=0)))

    with mock.patch.object(rpc, "ask_scheduler", side_effect=oslo_messaging.MessagingTimeout("")):
        end_the_notice()
        until(lambda: stages(cloud) == {victim: "taking"}, "the notice to run out")
        ledger.wait_for_passes(cloud, 3)
        assert admin.actions(victim) == ["create"]
        instances = cloud.scheduler.manager.host_manager._instance_info["h1"]["instances"]
        instances["a server that has just come"] = None
    try:
        alice.wait_for_reason(owed, "capacity: no room for 4 VCPU")
        until(lambda: stages(cloud) == {victim: "spared"}, "the victim to be spared")
    finally:
        instances.pop("a server that has just come")
    assert admin.actions(victim) == ["create"]


@pytest.mark.slow
def test_while_the_scheduler_cannot_be_asked_requests_start_but_take_nothing(
    cloud, admin, alice, lender, operator
):
    spots = [boot_on(admin, host, "spot") for host in cloud.computes]
    with mock.patch.object(rpc, "ask_scheduler", side_effect=oslo_messaging.NoSuchMethod("old")):
        server = alice.create("c8")
        alice.wait_for_reason(server, "capacity: no room")
        ledger.wait_for_passes(cloud)
        assert (reserved(cloud), stages(cloud)) == ([], {})
        assert json.loads(operator("snapshot"))["waiting"][0]["may_preempt"] is False
        admin.delete(spots[0])
        alice.wait_for(server, "ACTIVE")


@pytest.mark.slow
def test_a_new_leader_keeps_a_reservation_although_the_scheduler_is_silent(
    cloud, alice, lender, full
):
    alice.create("c8", {"site_not_on": ["h1", "h3"]})
    until(lambda: reserved(cloud) == ["h2"], "the reservation")
    cloud.stop_queue()
    with mock.patch.object(rpc, "ask_scheduler", side_effect=oslo_messaging.MessagingTimeout("")):
        cloud.start_queue()
        ledger.wait_for_passes(cloud)
        assert reserved(cloud) == ["h2"]


@pytest.mark.slow
def test_numa_cells_are_judged_as_if_free_and_then_without_the_victim(cloud, admin, alice, lender):
    admin.add_flavor(
        "pinned-spot", 4, 512, {"hw:cpu_policy": "dedicated", "fairshare:preemptible": "1"}
    )
    admin.set_service("h3", status="disabled")
    boot_on(admin, "h1", "spot")
    victim, _ = admin.boot("pinned-spot"), admin.boot("pinned3")
    alice.wait_for_reason(alice.create("numa"), "capacity: NUMATopologyFilter refuses")

    assert alice.host_of(alice.boot("pinned3")) == "h2"
    assert list(stages(cloud)) == [victim]


@pytest.mark.slow
def test_the_old_cores_of_an_unconfirmed_resize_are_judged_as_free(cloud, admin, alice, lender):
    specs = {"hw:cpu_policy": "dedicated", "fairshare:preemptible": "1"}
    admin.add_flavor("pinned-spot4", 4, 512, specs)
    admin.add_flavor("pinned4", 4, 512, {"hw:cpu_policy": "dedicated"})
    admin.set_service("h3", status="disabled")
    resized, _ = admin.boot("pinned-spot4"), admin.boot("pinned4")
    admin.act(resized, "resize", {"flavorRef": "c8"})
    admin.wait_for(resized, "VERIFY_RESIZE")

    assert alice.host_of(alice.boot("pinned4")) == "h2"
    assert admin.wait_for(resized, "ACTIVE")["OS-EXT-SRV-ATTR:host"] == "h1"


@pytest.mark.slow
def test_like_requests_back_off_together_and_go_on_together(cloud, admin, alice, bob, full):
    """Placement has room for them, but no NUMA cell has."""
    admin.delete(full["h2"])
    admin.wait_until_gone(full["h2"])
    pinned = [admin.boot("pinned3") for _ in range(2)]
    alike = [alice.create("pinned2", {"any": str(number)}) for number in range(5)]

    def behind():
        return sum("one at a time" in alice.reason(server) for server in alike)

    until(lambda: behind() == 4, "one to probe for the rest")
    assert bob.host_of(bob.boot("c2")) == "h2"
    admin.delete(full["h3"])
    admin.delete(pinned[0])
    for server in alike:
        alice.wait_for(server, "ACTIVE")


@pytest.mark.slow
@pytest.mark.parametrize(("flavor", "hints"), [("numa", None), ("c1", {"site_fickle": "yes"})])
def test_150_requests_that_cannot_run_keep_no_host_idle(
    cloud, admin, alice, bob, full, flavor, hints
):
    """Nova's filters foresee that the first kind cannot run, but not the second."""
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: alice.create(flavor, hints), range(150)))
    until(lambda: len(ledger.rows(cloud, "requests")) == 150, "all to be parked")
    whole_host = bob.create("c8")
    bob.wait_for_reason(whole_host, "capacity")

    admin.delete(full["h2"])
    admin.wait_until_gone(full["h2"])
    began = time.monotonic()
    bob.wait_for(whole_host, "ACTIVE")

    print(f"started after {time.monotonic() - began:.1f} s")
    tries = sum(row["failures"] for row in ledger.rows(cloud, "requests"))
    assert tries <= (9 if hints else 0)  # those that fitted at first, and one probe
