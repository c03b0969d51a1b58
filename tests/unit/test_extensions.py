"""What bounds an extension: the maximum, reservations, budgets and better-placed requests."""

import pytest

from tests.unit import timed
from tests.unit.timed import EPOCH, claim, one_pool

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
SIBLINGS = {"dept": {}, "a": {"parent": "dept"}, "b": {"parent": "dept"}}


def extension(service, server="a", **question):
    answer = service.policy.extend(service.text(), id=server, **question)
    return answer.get("reason"), answer.get("latest_in", answer.get("ends_in"))


def test_an_extension_goes_up_to_the_maximum_and_never_shortens():
    service = one_pool(
        [8], {"time_limit": {"max": 9000}}, servers=[claim("a", 4, host="h1", ends_in=600)]
    )
    assert extension(service) == (None, 9000)
    assert extension(service, time_limit=9001) == ("time_limit", 9000)
    assert extension(service, time_limit=9000, max_time_limit=700) == ("time_limit", 700)
    assert extension(service, time_limit=60) == (None, 600)
    del service.snapshot["servers"][0]["ends_in"]
    assert extension(service) == ("no_end", None)


@pytest.mark.parametrize(("project", "expected"), [("b", ("share", 900)), ("a", (None, 5000))])
def test_an_extension_keeps_no_room_from_a_better_placed_group(project, expected):
    servers = [
        claim("a", 4, host="h1", ends_in=600),
        claim("a2", 4, host="h1", ends_in=900),
        claim("a3", 8, host="h2"),
    ]
    service = one_pool([8, 8], servers=servers, waiting=[claim(project + "9", 6)])
    assert extension(service, time_limit=5000) == expected


def test_an_extension_stays_within_the_budget():
    budget = {"groups": {"*": {"budget": {"amount": 10, "charge": "hour"}}}}
    policy = {"version": 1, "pools": {"default": {"price": {"VCPU": 1}}}, "credits": budget}
    snapshot = {
        "hosts": [{"name": "h", "capacity": {"VCPU": 8}}],
        "servers": [claim("a", 4, host="h", ends_in=600)],
        "spent": {"groups": {"a": 2}},
    }
    assert extension(timed.Service(policy, snapshot), time_limit=DAY) == ("credits", 7200)


def test_an_extension_leaves_a_reservation_its_part_of_a_limit():
    servers = [claim("a", 2, host="h1", ends_in=60), claim("b", 8, host="h2", ends_in=600)]
    servers.append(claim("c", 6, host="h1"))
    stored = {"for": "a9", "hosts": ["h2"], "room": {"each": {"VCPU": 8}, "from": 600}}
    pool = {"groups": {"*": {"limit": {"VCPU": 8}}}}
    waiting = [claim("a9", 8, waited=900)]
    service = one_pool([8, 8], pool, servers=servers, waiting=waiting, reservations=[stored])
    assert extension(service, time_limit=DAY) == ("reserved", 600)


def on_grants(grants, budget=None, **snapshot):
    """The server costs 4 credits an hour."""
    budget = {"amount": 0, "charge": "hour"} | (budget or {})
    policy = {
        "version": 1,
        "pools": {"default": {"price": {"VCPU": 1}}},
        "credits": {"groups": {"*": {"budget": budget}}},
    }
    known = {
        "hosts": [{"name": "h", "capacity": {"VCPU": 8}}],
        "servers": [claim("a", 4, host="h", ends_in=600)],
        "spent": {"groups": {"a": -sum(it["credits"] for it in grants if "from" not in it)}},
        "grants": {"groups": {"a": grants}},
    }
    return timed.Service(policy, known | snapshot)


@pytest.mark.parametrize(
    ("grants", "expected"),
    [
        ([{"credits": 9000, "until": EPOCH + HOUR}], ("credits", HOUR)),
        ([{"credits": 8}, {"credits": 9000, "from": EPOCH + HOUR}], (None, WEEK)),
        ([{"credits": 8}, {"credits": 9000, "from": EPOCH + 3 * HOUR}], ("credits", 2 * HOUR)),
        ([{"credits": 8}, {"credits": 9000, "until": EPOCH + HOUR}], ("credits", 3 * HOUR)),
    ],
)
def test_an_extension_counts_a_grant_only_between_its_dates(grants, expected):
    assert extension(on_grants(grants), time_limit=WEEK) == expected


def test_an_extension_counts_on_refills_but_not_on_credits_that_were_left_over():
    service = on_grants([], {"amount": 90, "refill": "daily"})
    assert extension(service, time_limit=WEEK) == ("credits", 16 * HOUR + 22.5 * HOUR)


@pytest.mark.parametrize(
    ("grant", "error"),
    [
        ({"until": EPOCH}, "credits: is required"),
        ({"credits": 1, "from": EPOCH, "until": EPOCH - 1}, "ends before it starts"),
    ],
)
def test_a_bad_grant_is_named(grant, error):
    with pytest.raises(ValueError, match=rf"^grants\.groups\.a\[0\].*{error}"):
        on_grants([grant | {"from": EPOCH}]).round()


def under_a_parent(kind, servers, waiting):
    """The parent may have 8 of the 64 cores."""
    terms = {"dept": {kind: {"VCPU": 8}}} if kind != "in_use" else {}
    policy = {"version": 1, "groups": SIBLINGS}
    policy["pools"] = {"default": {"price": {"VCPU": 1}, "groups": terms}}
    policy["credits"] = {"groups": {"dept": {"in_use": 8}} if kind == "in_use" else {}}
    hosts = [{"name": "h", "capacity": {"VCPU": 64}}]
    servers = [each | {"host": "h", "user": "u"} for each in servers]
    waiting = [each | {"user": "u"} for each in waiting]
    return timed.Service(policy, {"hosts": hosts, "servers": servers, "waiting": waiting})


@pytest.mark.parametrize("kind", ["limit", "user_limit", "in_use"])
@pytest.mark.parametrize("cores", [4, 8])
def test_a_group_that_keeps_extending_gives_way_under_what_it_shares_with_a_sibling(kind, cores):
    servers = [claim(f"a{n}", 4, ends_in=600 * n) for n in (1, 2)]
    service = under_a_parent(kind, servers, [claim("b", cores)])
    while "b" not in service.starts and service.elapsed < DAY:
        for server in service.snapshot["servers"]:
            server["ends_in"] = extension(service, server["id"], time_limit=HOUR)[1]
        service.advance(300)
        service.settle()
    assert service.starts["b"] <= HOUR


@pytest.mark.parametrize(
    ("others", "asks", "expected"),
    [
        ([claim("a2", 4, ends_in=900)], claim("b", 8), ("share", 900)),
        ([claim("a2", 4, ends_in=900)], claim("b", 4), ("share", 600)),
        ([claim("a2", 4, ends_in=300)], claim("b", 4), (None, DAY)),  # the other's end is enough
        ([claim("a2", 4)], claim("b", 8), (None, DAY)),  # this end would not be enough
        ([claim("a2", 4, ends_in=900)], claim("a3", 4), (None, DAY)),
        ([claim("b2", 4, ends_in=900)], claim("b", 4), (None, DAY)),  # they stand alike
        ([], claim("b", 8, waited=DAY), ("share", 600)),  # it holds back newcomers already
    ],
)
def test_an_extension_ends_when_the_sibling_could_first_use_the_limit(others, asks, expected):
    service = under_a_parent("limit", [claim("a", 4, ends_in=600), *others], [asks])
    assert extension(service, time_limit=DAY) == expected


def test_a_request_that_holds_back_a_sibling_cannot_be_used_to_keep_the_limit():
    waiting = [claim("a2", 8, waited=DAY), claim("b", 2)]
    service = under_a_parent("limit", [claim("a", 4, ends_in=600)], waiting)
    assert extension(service, time_limit=DAY) == ("share", 600)


def test_a_group_that_uses_nothing_gets_the_host_that_an_equal_has_had():
    service = one_pool(
        [8], servers=[claim("a", 8, host="h1", ends_in=600)], waiting=[claim("b", 8)]
    )
    assert extension(service, time_limit=DAY) == ("share", 600)
