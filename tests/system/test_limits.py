"""Limits and credits hold across scheduler workers and conductors."""

import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.testbed.client import until
from tests.testbed.processes import api, ledger, processes


def create_at_once(physics, count=60, reason="limit"):
    def create(_):
        return api.nova("physics", physics.token).create("c1")

    with ThreadPoolExecutor(count) as threads:
        list(threads.map(create, range(count)))

    def settled():
        states = Counter(
            each["metadata"].get("fairshare:waiting", each["status"]).split(":")[0]
            for each in physics.call("GET", "/servers/detail")["servers"]
        )
        return states.keys() <= {"ACTIVE", "ERROR", reason} and states

    return until(settled, "every server to run, wait or fail", timeout=300, interval=2)


@pytest.mark.parametrize("repetition", range(5))
def test_60_parallel_creates_against_a_limit_of_10(physics, repetition):
    ledger.limit_everyone(10)
    assert create_at_once(physics) == {"ACTIVE": 10, "limit": 50}


def test_the_same_without_the_conductor_wrapper(admin, physics):
    ledger.limit_everyone(10)
    processes.stop(*processes.CONDUCTORS, number=signal.SIGTERM)
    processes.start("stock-conductor")
    assert create_at_once(physics) == {"ACTIVE": 10, "ERROR": 50}
    active = {each["id"] for each in admin.list_all("status=ACTIVE", detail=False)}
    assert api.placement().consumers() == active


def test_parallel_creates_never_overspend(physics):
    """A second wave comes after the first is deleted, and the services are killed in between."""
    budget = {"budget": {"amount": 30, "charge": "launch"}}
    credits = {"users": {"*": {"in_use": 20}}, "groups": {"*": budget}}
    ledger.publish(pools={"default": {"price": {"VCPU": 2}}}, credits=credits)
    assert create_at_once(physics, 30, "credits") == {"ACTIVE": 10, "credits": 20}
    processes.stop(*processes.QUEUES)
    for server in physics.call("GET", "/servers?status=ACTIVE")["servers"]:
        physics.delete(server["id"])
    until(lambda: not api.placement().consumers(), "the deletes")
    processes.start(*processes.QUEUES)
    until(lambda: len(api.placement().consumers()) >= 5, "the second wave", timeout=120)
    assert create_at_once(physics, 10, "credits") == {"ACTIVE": 5, "credits": 25}
    project = api.find("project", "physics")
    amounts = [row["amount"] for row in ledger.rows("entries") if row["name"] == project]
    assert Counter(amounts) == {30_000_000: 1, -2_000_000: 15}
