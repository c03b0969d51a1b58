"""Server groups, with Nova's other weighers at their defaults."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.testbed.in_process import ledger


def hosts_of(admin, servers):
    return Counter(admin.wait_for(each, "ACTIVE")["OS-EXT-SRV-ATTR:host"] for each in servers)


def in_parallel(admin, count, hints):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda _: admin.acting_as("a").create("c1", hints), range(count)))


@pytest.mark.parametrize("policy", ["soft-affinity", "affinity"])
@pytest.mark.slow
def test_four_servers_land_on_one_host_however_they_are_created(cloud, admin, alice, policy):
    """h3 has room for two of them, h2 for all four, and h1 is empty."""
    fillers = [
        admin.create(size, availability_zone=f"nova:{host}")
        for size, host in (("c4", "h3"), ("c2", "h3"), ("c4", "h2"))
    ]
    hosts_of(admin, fillers)
    sized = {"fairshare:group_size": "4"}
    for create, expected in (
        (lambda hints: [alice.boot("c1", hints | sized) for _ in range(4)], "h2"),
        (lambda hints: in_parallel(admin, 4, hints | sized), "h2"),
        (lambda hints: alice.create_many("c1", 4, hints), "h2"),
        (lambda hints: in_parallel(admin, 4, hints), "h1"),
    ):
        ledger.wait_for_passes(cloud)
        servers = create({"group": alice.add_server_group(policy)})
        assert hosts_of(admin, servers) == {expected: 4}
        for server in servers:
            alice.delete(server)
        for server in servers:
            alice.wait_until_gone(server)


def test_others_leave_a_young_group_its_room(admin, alice, bob):
    hints = {"group": alice.add_server_group("soft-affinity"), "fairshare:group_size": "2"}
    home = alice.host_of(alice.boot("c4", hints))
    assert bob.host_of(bob.boot("c1")) != home
    assert alice.host_of(alice.boot("c4", hints)) == home


def test_anti_affinity_wins_over_packing_also_in_parallel(admin, alice):
    group = alice.add_server_group("anti-affinity", rules={"max_server_per_host": 2})
    assert hosts_of(admin, in_parallel(admin, 6, {"group": group})) == {"h1": 2, "h2": 2, "h3": 2}
    reason = alice.wait_for_reason(alice.create("c1", {"group": group}), "capacity")
    assert "suits its server group" in reason


def test_an_aggregate_overrides_the_packing_multiplier(admin, alice):
    admin.boot("c2", availability_zone="nova:h1")
    admin.add_aggregate("spread", ["h1"])
    (aggregate,) = admin.call("GET", "/os-aggregates")["aggregates"]
    body = {"set_metadata": {"metadata": {"packing_weight_multiplier": "0"}}}
    admin.call("POST", f"/os-aggregates/{aggregate['id']}/action", body)
    assert alice.host_of(alice.boot("c1")) != "h1"
