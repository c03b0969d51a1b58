"""A plan's warnings, as sentences and as codes with fields."""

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
