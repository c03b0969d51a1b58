"""Room is saved up for a large request."""

import json
from collections import Counter, defaultdict

import pytest

from tests.testbed.client import until
from tests.testbed.in_process import ledger


def reserved(cloud):
    found = json.loads(ledger.rows(cloud, "control")[0]["reservations"])
    return [host for each in found for host in each["hosts"]]


@pytest.mark.slow
def test_a_whole_host_comes_free_under_a_stream_of_small_servers(cloud, admin, alice, bob):
    ledger.publish(cloud, pools={"default": {"reserve_after": "1s"}})
    running = defaultdict(list)
    for flavor in ("c4", "c2", "c1", "c1"):
        for host in ("h1", "h2", "h3"):
            running[host].append(admin.create(flavor, availability_zone=f"nova:{host}"))
    for server in (server for servers in running.values() for server in servers):
        admin.wait_for(server, "ACTIVE")
    large = alice.create("c8")
    assert "hosts are reserved for it" in until(
        lambda: "reserved" in alice.reason(large) and alice.reason(large), "a reservation"
    )
    (saved,) = reserved(cloud)
    others = sorted(running.keys() - {saved})

    for turn in range(4):
        small = admin.create("c1")
        admin.wait_for_reason(small, "reserved" if turn else "capacity")
        other = others[turn % 2]
        admin.delete(running[other].pop())
        assert admin.wait_for(small, "ACTIVE")["OS-EXT-SRV-ATTR:host"] == other
        running[other].append(small)
        admin.delete(running[saved].pop())
        if turn == 1:
            cloud.stop_queue()
            cloud.start_queue()
            assert reserved(cloud) == [saved]

    assert admin.wait_for(large, "ACTIVE")["OS-EXT-SRV-ATTR:host"] == saved
    cores = Counter()
    for server in admin.list_all("status=ACTIVE"):
        cores[server["OS-EXT-SRV-ATTR:host"]] += server["flavor"]["vcpus"]
    assert cores == {"h1": 8, "h2": 8, "h3": 8}


def test_a_reservation_behind_a_server_that_never_ends_moves_on(cloud, alice, full):
    ledger.publish(cloud, pools={"default": {"reserve_after": 0, "reserve_for": "1s"}})
    alice.create("c8")
    seen = set()
    until(lambda: seen.update(reserved(cloud)) or len(seen) == 3, "every host to have its turn", 30)
    assert seen == set(full)


def test_each_group_gets_reservations_up_to_its_fair_share(cloud, alice, bob, full):
    """That is one host each, beside the group that has all three."""
    waiting = [[user.create("c8") for _ in range(2)] for user in (alice, bob)]
    for user, servers in zip((alice, bob), waiting, strict=True):
        for server in servers:
            user.wait_for_reason(server, "capacity")
    ledger.publish(cloud, pools={"default": {"reserve_after": 0}})

    found = json.loads(ledger.rows(cloud, "control")[0]["reservations"])
    assert {each["for"] for each in found} == {first for first, _ in waiting}
    assert len(set(reserved(cloud))) == 2
