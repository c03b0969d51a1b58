import pytest

from tests.cloud.client import until
from tests.system import ledger
from tests.system.bed import api, processes

TABLES = ("claims", "holds", "usage", "requests", "trusts")


def empty_the_cloud():
    """Delete every server, after which nothing may be left anywhere."""
    admin, placement = api.nova("admin"), api.placement()

    def delete_all():
        # The waiting ones go first, or they would start.
        servers = admin.list_all("vm_state=building", detail=False) or admin.list_all(detail=False)
        for server in servers:
            admin.delete(server["id"])
        return not servers

    until(delete_all, "the servers to be deleted", timeout=300)
    # A compute node clears up after its own failed deletes once a minute.
    until(lambda: not placement.consumers(), "Placement to be empty", timeout=150)
    for table in TABLES:
        until(lambda table=table: not ledger.rows(table), f"the {table} table to be empty")
    assert api.service("identity").get("/OS-TRUST/trusts").json()["trusts"] == []


@pytest.fixture(autouse=True)
def clean_cloud():
    yield
    processes.stop("stock-conductor")
    processes.start("keystone", *processes.CONDUCTORS, *processes.QUEUES)
    try:
        empty_the_cloud()
    finally:
        ledger.publish()


@pytest.fixture
def admin():
    return api.nova("admin")


@pytest.fixture
def physics():
    return api.nova("physics")


@pytest.fixture
def full(admin):
    """Fills every host, and gives those servers."""
    return [admin.wait_for(server, "ACTIVE")["id"] for server in admin.create_many("c16", 3)]
