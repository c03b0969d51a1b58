"""A limit holds across scheduler workers and conductors."""

import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cloud.client import until
from tests.system import ledger
from tests.system.bed import api, processes


def create_60_at_once(physics):
    def create(_):
        return api.nova("physics", physics.token).create("c1")

    with ThreadPoolExecutor(60) as threads:
        list(threads.map(create, range(60)))

    def settled():
        states = Counter(
            each["metadata"].get("fairshare:waiting", each["status"]).split(":")[0]
            for each in physics.call("GET", "/servers/detail")["servers"]
        )
        return states.keys() <= {"ACTIVE", "ERROR", "limit"} and states

    return until(settled, "every server to run, wait or fail", timeout=300, interval=2)


@pytest.mark.parametrize("repetition", range(5))
def test_60_parallel_creates_against_a_limit_of_10(physics, repetition):
    ledger.limit_everyone(10)
    assert create_60_at_once(physics) == {"ACTIVE": 10, "limit": 50}


def test_the_same_without_the_conductor_wrapper(admin, physics):
    ledger.limit_everyone(10)
    processes.stop(*processes.CONDUCTORS, number=signal.SIGTERM)
    processes.start("stock-conductor")
    assert create_60_at_once(physics) == {"ACTIVE": 10, "ERROR": 50}
    active = {each["id"] for each in admin.list_all("status=ACTIVE", detail=False)}
    assert api.placement().consumers() == active
