"""Rule 8: what a request's place in one pool means for another."""

import pytest

from tests.unit import timed
from tests.unit.timed import EPOCH, claim

HOUR = 3600


def two_pools(p, q, **snapshot):
    """Each has one host of eight cores, named as the pool is."""
    pools = {"p": p | {"aggregates": ["p"]}, "q": q | {"aggregates": ["q"]}}
    hosts = [{"name": name, "aggregates": [name], "capacity": {"VCPU": 8}} for name in pools]
    return timed.Service({"version": 1, "pools": pools}, {"hosts": hosts} | snapshot)


def drained(host, hours):
    return {"bookings": {"drain": {"hosts": [host], "from": EPOCH + hours * HOUR, "for": "1h"}}}


@pytest.mark.parametrize("price", [{}, {"price": {"VCPU": 1}}])
@pytest.mark.parametrize(
    ("other", "expected"), [({}, ("q", 5 * HOUR)), (drained("q", 3), ("p", 2 * HOUR))]
)
def test_a_term_is_shortened_only_if_no_pool_has_room_for_all_of_it(price, other, expected):
    request = claim("a", 1, time_limit=5 * HOUR, min_time_limit=HOUR)
    (start,) = two_pools(drained("p", 2), other | price, waiting=[request]).round()["start"]
    assert (start["pool"], start["time_limit"]) == expected
    service = two_pools(drained("p", 2), other | price)
    service.round()
    answer = service.submit(request)
    assert (*answer["pools"], answer["time_limit"]) == expected


def test_a_request_with_a_reservation_in_another_pool_counts_in_its_standing():
    servers = [claim("c1", 8, host="p", ends_in=HOUR), claim("c2", 8, host="q")]
    service = two_pools({}, {}, servers=servers, waiting=[claim("a", 8, waited=HOUR)])
    assert [each["pool"] for each in service.round()["reservations"]] == ["p"]
    service.remove({"c2"})
    service.snapshot["waiting"].append(claim("b", 1))
    assert [each["id"] for each in service.round()["start"]] == ["b"]
