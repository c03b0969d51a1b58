"""Rule 13: which end a server gets, and what eases or cuts a term."""

import pytest

from nova_fairshare import engine

NOW, HOUR = 1_800_000_000, 3600
HOST = {"name": "h", "capacity": {"VCPU": 8}}
LAB = {"group": "course", "resources": {"VCPU": 8}, "from": "2027-01-15T07:30Z", "for": "2h"}


def policy(at_end="delete", booked=None):
    pool = {"time_limit": {"max": "1d", "at_end": at_end}}
    pool["bookings"] = {"lab": LAB | {"at_end": booked}} if booked else {}
    pools = {"default": pool, "long": {"aggregates": ["long"]}}
    groups = {"course": {"projects": ["p"]}}
    return engine.Policy(engine.encode({"version": 1, "groups": groups, "pools": pools}))


def plan(under, **parts):
    return under.plan(engine.encode({"version": 1, "now": NOW, "hosts": [HOST], **parts}))


@pytest.mark.parametrize(
    ("booked", "last", "at_end"),
    [
        (None, None, "delete"),
        (None, "delete", "delete"),
        (None, "shelve", "shelve"),
        (None, "yield", "shelve"),
        ("delete", None, "delete"),
        ("delete", "delete", "shelve"),
    ],
)
def test_an_unshelve_gets_delete_only_if_its_last_term_had_it_and_never_from_a_booking(
    booked, last, at_end
):
    request = {"id": "r", "project": "p", "resources": {"VCPU": 8}}
    request |= {"last_at_end": last} if last else {}
    (start,) = plan(policy(booked=booked), waiting=[request])["start"]
    assert (start["at_end"], "booking" in start) == (at_end, bool(booked))


@pytest.mark.parametrize("given", ["yield", "shelve", "delete"])
@pytest.mark.parametrize("setting", ["yield", "shelve", "delete", None])
@pytest.mark.parametrize("booking", [{}, {"booking": "default/lab"}])
def test_a_quote_and_a_plan_agree_on_the_milder_end(given, setting, booking):
    under = policy(booked=setting) if booking else policy(setting or "shelve")
    mildest = min(given, setting or "shelve", key=["yield", "shelve", "delete"].index)
    assert under.quote(project="p", at_end=given, **booking)["at_end"] == mildest
    server = {"id": "s", "host": "h", "project": "p", "resources": {"VCPU": 1}, "ends_in": 0}
    expire = plan(under, servers=[server | {"at_end": given} | booking])["expire"]
    assert [each["at_end"] for each in expire] == ([] if mildest == "yield" else [mildest])


@pytest.mark.parametrize(
    ("old", "new", "cut_to"),
    [
        ({"pool": "long"}, {"pool": "default"}, 24 * HOUR),
        ({"pool": "default"}, {"pool": "long"}, None),
        ({"pool": "default"}, {"pool": "default"}, None),
        ({"pool": "default"}, {"pool": "default", "max_time_limit": "2h"}, 2 * HOUR),
        ({"pool": "default"}, {"pool": "default", "max_time_limit": "2d"}, None),
        ({"pool": "long", "max_time_limit": "2h"}, {"pool": "default"}, None),
    ],
)
def test_only_a_resize_to_a_lower_maximum_cuts_a_term(old, new, cut_to):
    assert policy().quote(project="p", **new, **{"from": old})["cut_to"] == cut_to
