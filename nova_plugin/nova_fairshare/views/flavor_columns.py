"""The columns of the flavor list, for the `openstack` client and for Horizon."""

from collections.abc import Iterable
from typing import Any

from nova_fairshare.views import columns
from nova_fairshare.views.columns import Column, Row


def fits(row: Row) -> str:
    if row["fits"] is None:
        return "unknown"
    return f"up to {row['fits']}" if row["fits"] and row["at_most"] else str(row["fits"])


def expected(row: Row) -> str:
    if row["fits"]:
        return "now, if it fits" if row["at_most"] else "now"
    if row["hopeless"]:
        return "never"
    if row.get("estimate_pending"):
        return "ask again in a moment"
    return columns.expected(row) if row["expected_at"] else "no estimate"


def by_size(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    def order(row: Row) -> tuple[int, int, str]:
        size = row["resources"]
        return (
            size.get("VCPU", 0) + size.get("PCPU", 0),
            size.get("MEMORY_MB", 0),
            row["flavor_name"],
        )

    return sorted(rows, key=order)


FLAVORS = [
    columns.named("Flavor", "flavor"),
    Column("Resources", "resources", columns.amounts),
    Column("Fit Now", "fits", brief=fits),
    Column("Expected", "expected_at", brief=expected),
    Column("Pool", "pool", long=True),
    Column("Reason", "reason"),
    Column("Detail", "detail", columns.in_gib, "detail_text", long=True),
    Column("At Most", "at_most", long=True),
    Column("Hopeless", "hopeless", long=True),
    Column("Preemptible", "preemptible", long=True),
    Column("Gives Up First", "gives_up_first", long=True),
]
