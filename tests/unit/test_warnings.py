"""A plan's warnings, as sentences and as codes with fields."""

import pytest

from nova_fairshare import engine


def test_each_warning_has_a_code_and_fields():
    terms = {"guarantee": {"VCPU": 12}, "limit": {"VGPU": 1}}
    policy = {
        "version": 1,
        "groups": {"a": {"projects": ["a"]}},
        "pools": {
            "p": {"aggregates": ["x", "gone"], "groups": {"a": terms}},
            "q": {"aggregates": ["y"]},
        },
    }
    host = {"name": "h", "aggregates": ["x", "y"], "capacity": {"VCPU": 8}}
    plan = engine.Policy(engine.encode(policy)).plan(engine.encode({"version": 1, "hosts": [host]}))
    details = plan["warning_details"]
    assert [each.pop("text") for each in details] == plan["warnings"]
    amounts = {"class": "VCPU", "promised": 12, "guarantee": 8}
    assert details == [
        {"code": "guarantee_shrunk", "group": "a", "pool": "p", **amounts},
        {"code": "unknown_aggregate", "pool": "p", "aggregate": "gone"},
        {"code": "host_in_two_pools", "host": "h", "pool": "p", "other_pool": "q"},
        {"code": "unknown_class", "class": "VGPU"},
    ]


def test_guarantees_that_cannot_do_their_job_are_warned_of():
    terms = {"a": {"guarantee": {"VCPU": 4}}, "b": {"guarantee": {"PGPU": 1}}}
    pools = {"default": {"access": ["b"], "groups": terms}}
    policy = {"version": 1, "groups": {"a": {}, "b": {}}, "pools": pools}
    host = {"name": "h", "capacity": {"VCPU": 8, "PGPU": 1}}
    plan = engine.Policy(engine.encode(policy)).plan(engine.encode({"version": 1, "hosts": [host]}))
    assert [(each["code"], each["group"]) for each in plan["warning_details"]] == [
        ("guarantee_without_access", "a"),
        ("guarantee_without_cores", "b"),
    ]
    assert plan["pools"]["default"]["held"] == {"PGPU": 1}


def plan_for_child(child, terms, capacity):
    groups = {"parent": {}, "child": {"parent": "parent"} | child}
    policy = {"version": 1, "groups": groups, "pools": {"default": {"groups": terms}}}
    snapshot = {"version": 1, "hosts": [{"name": "h", "capacity": capacity}]}
    plan = engine.Policy(engine.encode(policy)).plan(engine.encode(snapshot))
    return plan["pools"]["default"]["held"], [each["code"] for each in plan["warning_details"]]


@pytest.mark.parametrize("owner", ["child", "parent"])
def test_a_guarantee_without_projects_keeps_no_room(owner):
    terms, host = {owner: {"guarantee": {"VCPU": 4}}}, {"VCPU": 8}
    assert plan_for_child({"projects": []}, terms, host) == ({}, ["guarantee_without_projects"])
    assert plan_for_child({}, terms, host) == ({"VCPU": 4}, [])


@pytest.mark.parametrize("guaranteed", ["VCPU", "MEMORY_MB"])
@pytest.mark.parametrize("limited", ["VCPU", "MEMORY_MB"])
def test_a_guarantee_under_a_limit_of_zero_keeps_no_room(limited, guaranteed):
    terms = {"parent": {"limit": {limited: 0}}, "child": {"guarantee": {guaranteed: "50%"}}}
    found = plan_for_child({}, terms, {"VCPU": 8, "MEMORY_MB": 8})
    assert found == ({}, ["guarantee_under_zero_limit"])


def test_pinned_cores_keep_their_memory_under_a_limit_of_zero_shared_ones():
    guarantee = {"PCPU": 4, "MEMORY_MB": 4}
    terms = {"parent": {"limit": {"VCPU": 0}}, "child": {"guarantee": guarantee}}
    assert plan_for_child({}, terms, {"VCPU": 8, "PCPU": 8, "MEMORY_MB": 8}) == (guarantee, [])
