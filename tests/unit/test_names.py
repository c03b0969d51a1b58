"""Names of projects, users and aggregates in a policy."""

import pytest

from nova_fairshare import engine
from nova_fairshare.policy import aggregates, names

ID = "a" * 32


def policy(*groups):
    listed = {f"g{number}": {"projects": [each]} for number, each in enumerate(groups)}
    credits = {"users": {"*": {}, "ada": {"in_use": 1}}}
    return engine.Policy(engine.encode({"version": 1, "groups": listed, "credits": credits}))


def unreachable(kind, text):
    raise ConnectionError("down")


def test_a_name_keeps_its_id_through_a_rename_and_an_outage():
    known = {"projects": {"physics": ID}, "users": {"ada": "u1"}}
    for find in (lambda kind, text: None, unreachable):
        resolver = names.Resolver(known)
        resolver.refresh(policy("physics"), find)
        resolved = names.with_ids(policy("physics"), resolver.names)
        assert (resolved.group_of(ID), resolved.terms_of("users", "u1")["cap"]) == ("g0", 1)


def test_a_new_name_that_cannot_be_looked_up_holds_the_policy_back_but_an_id_does_not():
    resolver = names.Resolver({"users": {"ada": "u1"}})
    resolver.refresh(policy(ID), unreachable)
    with pytest.raises(ValueError, match="cannot look up 'physics'"):
        resolver.refresh(policy("physics"), unreachable)


def test_an_unknown_name_is_warned_of():
    resolver = names.Resolver({})
    resolver.refresh(policy("fysics"), lambda kind, text: {"ada": "u1"}.get(text))
    assert resolver.warnings() == ["Keystone has no project 'fysics', which the policy names"]


def test_a_project_in_two_groups_by_name_and_by_id_is_an_error():
    with pytest.raises(ValueError, match="is also in group"):
        names.with_ids(policy("physics", ID), {"projects": {"physics": ID}})


def pools(**named):
    listed = {pool: {"aggregates": its} for pool, its in named.items()}
    return engine.Policy(engine.encode({"version": 1, "pools": listed}))


def test_aggregates_that_swap_names_keep_their_pools():
    both = pools(open=["x"], private=["Y"])
    known = aggregates.follow({}, {"1": "x", "2": "y", "3": "rack"}, None, both)
    assert known == {"1": "x", "2": "y"}
    assert aggregates.follow(known, {"1": "y", "2": "x"}, both, both) == known


def test_an_aggregate_loses_a_name_that_the_policy_drops():
    before, known = pools(private=["x"]), {"1": "x"}
    assert aggregates.follow(known, {"1": "z"}, before, pools(private=["z"])) == {"1": "z"}
    assert aggregates.follow(known, {"1": "z"}, before, pools()) == {}
