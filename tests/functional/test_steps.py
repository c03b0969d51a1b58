"""An operator may stop before the last step. Each step has its own nova.conf, so its own cloud."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.testbed.client import Nova, Placement, until
from tests.testbed.in_process import ledger
from tests.testbed.in_process.launch import launch

HOSTS = {f"h{number}": {"VCPU": 8, "MEMORY_MB": 16384} for number in range(4)}


def connect(cloud):
    admin = Nova(cloud.url)
    admin.add_flavor("c2", 2, 2048)
    return admin


def servers_per_host(nova, count, hints=None):
    hosts = Counter(nova.host_of(nova.boot("c2", hints)) for _ in range(count))
    return sorted(hosts.values())


def test_stock_nova_spreads(tmp_path):
    with launch(tmp_path, HOSTS, "stock") as cloud:
        assert servers_per_host(connect(cloud), 6) == [1, 1, 2, 2]


def test_packing_weigher_alone_packs_and_lets_server_groups_act(tmp_path):
    with launch(tmp_path, HOSTS, "packing") as cloud:
        nova = connect(cloud)
        assert servers_per_host(nova, 6) == [2, 4]
        apart = {"group": nova.add_server_group("soft-anti-affinity")}
        assert servers_per_host(nova, 3, apart) == [1, 1, 1]
        assert not ledger.query(
            cloud, "SELECT name FROM sqlite_master WHERE name LIKE 'fairshare%'"
        )


@pytest.mark.slow
def test_packing_weigher_alone_keeps_ordinary_servers_off_a_host_with_free_gpus(tmp_path):
    with launch(
        tmp_path, {"h0": HOSTS["h0"], "gpus": HOSTS["h0"] | {"PCI": 2}}, "packing"
    ) as cloud:
        nova = connect(cloud)
        nova.add_flavor("a100", 2, 2048, {"pci_passthrough:alias": "a100:1"})
        nova.boot("a100", availability_zone="nova:gpus")
        assert [nova.host_of(nova.boot("c2")) for _ in range(5)] == ["h0"] * 4 + ["gpus"]


@pytest.mark.slow
def test_packing_weigher_alone_finds_room_for_a_whole_group(tmp_path):
    with launch(tmp_path, HOSTS, "packing") as cloud:
        nova = connect(cloud)
        nova.add_flavor("c1", 1, 1024)
        for count, host in ((3, "h0"), (2, "h1")):
            for server in nova.create_many("c2", count, availability_zone=f"nova:{host}"):
                nova.wait_for(server, "ACTIVE")
        sized = {"group": nova.add_server_group("soft-affinity"), "fairshare:group_size": "4"}
        assert {nova.host_of(nova.boot("c1", sized)) for _ in range(4)} == {"h1"}
        counted = nova.create_many("c1", 4, {"group": nova.add_server_group("affinity")})
        assert {nova.wait_for(each, "ACTIVE")["OS-EXT-SRV-ATTR:host"] for each in counted} == {"h2"}
        assert nova.host_of(nova.boot("c1", {"group": nova.add_server_group("affinity")})) == "h3"


def test_without_the_conductor_wrapper_a_limit_fails_the_excess(tmp_path):
    policy = {"version": 1, "pools": {"default": {"groups": {"*": {"limit": {"VCPU": 6}}}}}}
    with launch(tmp_path, HOSTS, "limits", policy) as cloud:
        admin = connect(cloud)
        with ThreadPoolExecutor(8) as threads:
            servers = list(threads.map(lambda _: admin.acting_as("a").create("c2"), range(8)))
        until(lambda: all(admin.status(server) != "BUILD" for server in servers), "the builds")

        active = {server for server in servers if admin.status(server) == "ACTIVE"}
        assert len(active) == 3
        assert Placement(cloud.placement_url).consumers() == active
        for server in set(servers) - active:
            assert "a would pass its limit of 6 VCPU" in admin.wait_for_fault(server)
        assert "fairshare:pool" in admin.wait_for_fault(admin.create("c2", {"fairshare:pool": ""}))
