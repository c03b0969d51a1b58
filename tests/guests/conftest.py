"""Two hosts of two cores. A server of the image `tiny` only takes room: it has nothing to boot."""

import pytest

from tests.guests import guest
from tests.testbed.processes import ledger
from tests.testbed.processes.fixtures import *  # noqa: F403


@pytest.fixture(autouse=True)
def no_snapshot_is_left(clean_cloud):
    yield
    empty_the_cloud()  # noqa: F405
    guest.wait(lambda: not guest.snapshots(), "the snapshots to be deleted")


@pytest.fixture
def lender():
    """Physics lends its guarantee of one core."""
    groups = {"lab": {"guarantee": {"VCPU": 1, "MEMORY_MB": 0}, "lend": True}}
    ledger.publish(groups={"lab": {"projects": ["physics"]}}, pools={"default": {"groups": groups}})
