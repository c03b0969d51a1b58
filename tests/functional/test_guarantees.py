"""Guarantees through Nova's API."""

import json

from tests.testbed.client import Nova, until
from tests.testbed.in_process import ledger
from tests.testbed.in_process.launch import launch


def guarantees(cloud):
    rows = ledger.rows(cloud, "tallies")
    found = {row["name"]: json.loads(row["figures"])["guarantee"].get("VCPU") for row in rows}
    return {name: cores for name, cores in found.items() if cores}


def test_64_guaranteed_cores_start_at_once_and_shrink_with_the_hosts(tmp_path):
    hosts = {f"h{number}": {"VCPU": 24, "MEMORY_MB": 49152} for number in range(6)}
    terms = {
        "customer": {"guarantee": {"VCPU": 64}, "priority": 1},
        "lab": {"guarantee": {"VCPU": 32}},
        "course": {"guarantee": {"VCPU": 16}},
    }
    groups = {name: {"projects": [name]} for name in terms}
    policy = {"version": 1, "groups": groups, "pools": {"default": {"groups": terms}}}
    with launch(tmp_path, hosts, policy=policy) as cloud:
        admin = Nova(cloud.url)
        admin.add_flavor("c8", 8, 16384)
        others, customer = admin.acting_as("others"), admin.acting_as("customer")
        running = [others.wait_for(each, "ACTIVE")["id"] for each in others.create_many("c8", 4)]
        fifth = others.create("c8")
        assert "another group's guarantee" in others.wait_for_reason(fifth, "guarantee")

        running += customer.create_many("c8", 8, {"fairshare:max_wait": "0"})
        for server in running:
            admin.wait_for(server, "ACTIVE")

        admin.set_service("h0", forced_down=True)
        admin.set_service("h1", status="disabled")
        shrunk = {"customer": 64, "lab": 21, "course": 10}
        until(lambda: guarantees(cloud) == shrunk, "the guarantees to shrink")
        ledger.wait_for_passes(cloud, 3)
        warning = "lab's guarantee of 32 VCPU in default has shrunk to 21"
        assert (tmp_path / "nova.log").read_text().count(warning) == 1
        assert {admin.actions(server)[-1] for server in running} == {"create"}

        admin.set_service("h0", forced_down=False)
        until(lambda: guarantees(cloud) == {"customer": 64, "lab": 32, "course": 16}, "recovery")


def test_an_evacuation_may_use_the_headroom_and_a_create_may_not(cloud, admin, alice):
    ledger.publish(cloud, pools={"default": {"headroom": {"VCPU": 8}}})
    server, _ = (alice.wait_for(each, "ACTIVE")["id"] for each in alice.create_many("c8", 2))
    waiting = alice.create("c1")
    alice.wait_for_reason(waiting, "capacity")
    source = alice.host_of(server)
    admin.set_service(source, forced_down=True)
    admin.act(server, "evacuate", {})
    until(lambda: alice.host_of(server) != source, "the evacuation")
    admin.wait_for(server, "SHUTOFF")
    assert alice.status(waiting) == "BUILD"
    cloud.clean_up_evacuations(source)


def test_borrowers_and_newcomers_leave_the_gaps_to_a_lender_that_waits(cloud, alice, bob):
    lender = {"lab": {"guarantee": {"VCPU": 8}, "lend": True}}
    ledger.publish(
        cloud, groups={"lab": {"projects": ["a"]}}, pools={"default": {"groups": lender}}
    )
    borrowed = [bob.wait_for(each, "ACTIVE")["id"] for each in bob.create_many("c4", 5)]
    owed = alice.create("c8")
    alice.wait_for_reason(owed, "capacity")
    bob.wait_for_reason(bob.create("c1"), "guarantee")
    bob.delete(borrowed[-1])
    alice.wait_for(owed, "ACTIVE")
