"""Limits hold when two Galera nodes write the ledger. `make test-galera` runs this."""

from collections import Counter

import pytest

from tests.system.test_limits import create_at_once
from tests.testbed.processes import api, galera, ledger

pytestmark = pytest.mark.skipif(not galera.is_in_use(), reason="needs `make test-galera`")


def counters():
    """Each node's commits, and the transactions that lost to one on the other node."""
    found = Counter()
    for node in galera.NODES:
        status = galera.status(node)
        assert status["wsrep_cluster_size"] == "2"
        found[node] = int(status["wsrep_local_commits"])
        found["conflicts"] += sum(
            int(status[f"wsrep_local_{name}"]) for name in ("cert_failures", "bf_aborts")
        )
    return found


@pytest.mark.parametrize("repetition", range(3))
def test_90_parallel_creates_against_a_limit_of_10(admin, physics, repetition):
    ledger.limit_everyone(10)
    before = counters()

    states = create_at_once(physics, 90)

    assert [each["fault"] for each in admin.list_all("status=ERROR")] == []
    assert states == {"ACTIVE": 10, "limit": 80}
    assert len(api.placement().consumers()) == 10
    added = counters() - before
    print(dict(added))
    assert min(added[node] for node in galera.NODES) > 20
    assert added["conflicts"]
