"""The cores that are kept beside guaranteed GPUs, and the requests that they hold up."""

import time
import timeit

import pytest

from nova_fairshare import engine
from tests.unit.timed import claim, one_pool


def policy_with(guarantees, **settings):
    groups = {name: {"projects": [name]} for name in guarantees}
    terms = {name: {"guarantee": amounts} for name, amounts in guarantees.items()}
    pools = {"default": {"groups": terms} | settings}
    return engine.Policy(engine.encode({"version": 1, "groups": groups, "pools": pools}))


def snapshot_of(hosts, waiting):
    listed = [
        {"name": f"h{n}", "capacity": {"VCPU": cores, "PGPU": gpus}}
        for n, (cores, gpus) in enumerate(hosts)
    ]
    return engine.encode({"version": 1, "hosts": listed, "waiting": waiting})


def request(name, project, cores, count=1):
    return {"id": name, "project": project, "resources": {"VCPU": cores}, "count": count}


def least_seconds(function):
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=3))


def test_like_requests_of_guaranteed_groups_share_one_look_at_the_hosts():
    policy = policy_with({"ml": {"PGPU": 2000, "VCPU": 2000}, "web": {"VCPU": 8}})

    def seconds(project):
        waiting = [request(f"r{n}", project, 8) for n in range(4000)]
        snapshot = snapshot_of([(8, 1)] * 2000, waiting)
        assert not policy.plan(snapshot)["start"]
        return least_seconds(lambda: policy.plan(snapshot))

    assert seconds("web") < 5 * seconds("other")


def test_hosts_without_devices_add_little_to_a_round():
    """Each start makes the next large request look at the hosts again."""
    hosts = [(8, 1)] * 10 + [(2, 0)] * 10000
    waiting = [request(f"r{n:04}", "web", 8 if n % 2 else 2) for n in range(8000)]

    def seconds(guarantee):
        policy, snapshot = policy_with({"ml": guarantee}), snapshot_of(hosts, waiting)
        assert len(policy.plan(snapshot)["start"]) >= 4000
        return least_seconds(lambda: policy.plan(snapshot))

    assert seconds({"PGPU": 10, "VCPU": 80}) < 4 * seconds({"VCPU": 80})


def test_a_guarantee_without_access_keeps_no_cores_beside_the_devices_of_another():
    guarantees = {"ml": {"PGPU": 4, "VCPU": 4}, "out": {"PGPU": 1, "VCPU": 8}, "web": {"VCPU": 40}}
    policy = policy_with(guarantees, access=["ml", "web"])
    plan = policy.plan(snapshot_of([(32, 4), (16, 0)], [request("r", "web", 28)]))
    assert [each["hosts"] for each in plan["start"]] == [["h0"]]


def test_the_reason_says_why_the_room_is_held():
    policy = policy_with({"ml": {"PGPU": 4, "VCPU": 16}})
    [wait] = policy.plan(snapshot_of([(32, 4), (16, 0)], [request("r", "web", 32)]))["wait"]
    assert wait["detail"].endswith("guaranteed devices, such as GPUs, keep their cores and memory")


@pytest.mark.parametrize(
    ("hosts", "count", "expected"),
    [
        ([(16, 4), (16, 2), (16, 2), (16, 1), (16, 1), (8, 0)], 4, ["h1", "h2", "h3", "h4"]),
        ([(32, 4), (16, 2), (16, 2)], 3, ["h0", "h1", "h2"]),
    ],
)
def test_a_multi_create_takes_the_hosts_where_it_costs_the_fewest_devices(hosts, count, expected):
    policy = policy_with({"ml": {"PGPU": 4, "VCPU": 16}})
    plan = policy.plan(snapshot_of(hosts, [request("r", "web", 16, count)]))
    assert [sorted(each["hosts"]) for each in plan["start"]] == [expected]


def test_devices_that_are_guaranteed_without_cores_do_not_thin_out_the_cores_of_others():
    policy = policy_with({"ml": {"PGPU": 1, "VCPU": 3}, "viz": {"PGPU": 2}})
    waiting = [request(f"r{n}", "other", 6) for n in range(2)]
    plan = policy.plan(snapshot_of([(8, 2), (8, 2), (1, 0)], waiting))
    assert [each["id"] for each in plan["start"]] == ["r0"]


def behind_a_guaranteed_gpu():
    """b needs the four cores that a1 and a2 will leave beside those of ml."""
    pool = {"groups": {"ml": {"guarantee": {"PGPU": 1, "VCPU": 4}}}}
    servers = [claim("a1", 3, host="h1", ends_in=600), claim("a2", 1, host="h1", ends_in=900)]
    waiting = [claim("b", 4, waited=900, hosts=["h1"])]
    service = one_pool([8, 8], pool, {"ml": {}}, servers=servers, waiting=waiting)
    service.snapshot["hosts"][0]["capacity"]["PGPU"] = 1
    service.round()
    return service


def test_a_reservations_date_allows_for_the_cores_of_guaranteed_devices():
    service = behind_a_guaranteed_gpu()
    assert service.dates() == {"b": 900}
    while not service.starts:
        service.step()
    assert service.starts == {"b": 900}


def test_no_extension_takes_the_cores_that_a_reservation_leaves_to_guaranteed_devices():
    service = behind_a_guaranteed_gpu()
    answer = service.policy.extend(service.text(), id="a1", time_limit=3600)
    assert (answer["reason"], answer["latest_in"]) == ("reserved", 900)


def test_no_newcomer_takes_the_cores_that_a_reservation_leaves_to_guaranteed_devices():
    service = behind_a_guaranteed_gpu()
    service.remove(["a2"])
    service.snapshot["waiting"].append(claim("d", 1, hosts=["h1"]))
    service.settle()
    assert (service.starts, service.dates()) == ({}, {"b": 600})


def test_a_multi_create_with_more_devices_than_are_guaranteed_is_judged_as_a_whole():
    pool = {"groups": {name: {"guarantee": {"PGPU": 1, "VCPU": 2}} for name in ("ml", "viz")}}
    servers = [claim("a1", 6, host="h1", ends_in=600)]
    waiting = [claim("b", 6, waited=900, hosts=["h1"])]
    service = one_pool([10, 8], pool, {"ml": {}, "viz": {}}, servers=servers, waiting=waiting)
    for host in service.snapshot["hosts"]:
        host["capacity"]["PGPU"] = 2
    service.round()
    pair = claim("m", 2, count=2, hosts=["h1"]) | {"project": "ml"}
    pair["resources"]["PGPU"] = 1
    service.snapshot["waiting"].append(pair)
    service.settle()
    assert (service.starts, service.dates()["b"]) == ({}, 600)


def test_of_two_reservations_that_are_due_together_the_first_gets_the_room_beside_devices():
    groups = {name: {"guarantee": {"VCPU": 4}} for name in "bcd"}
    groups["c"]["guarantee"]["VGPU"] = 2
    servers = [claim("a1", 3, host="h1"), claim("a2", 4, host="h1", ends_in=600)]
    pool = {"groups": groups, "reserve_after": 600}
    service = one_pool([12], pool, {name: {} for name in groups}, servers=servers)
    service.snapshot["hosts"][0]["capacity"]["VGPU"] = 2
    for request in (claim("c1", 3, waited=900), claim("b1", 4, waited=1000)):
        service.snapshot["waiting"].append(request)
        service.round()
    assert service.dates()["c1"] == 600
    service.step()
    assert service.starts == {"c1": 600}
