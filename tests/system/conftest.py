import pytest

from tests.testbed.processes import ledger
from tests.testbed.processes.fixtures import *  # noqa: F403


@pytest.fixture
def lender():
    """Physics lends its guarantee of one host. The policy gives the project by name."""
    ledger.execute("DELETE FROM fairshare.fairshare_actions")
    groups = {"lab": {"guarantee": {"VCPU": 16}, "lend": True}}
    ledger.publish(groups={"lab": {"projects": ["physics"]}}, pools={"default": {"groups": groups}})


@pytest.fixture
def full(admin):
    """Fills every host, and gives those servers."""
    return [admin.wait_for(server, "ACTIVE")["id"] for server in admin.create_many("c16", 3)]
