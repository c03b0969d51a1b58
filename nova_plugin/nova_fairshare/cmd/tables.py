"""A plan as tables."""

from collections import Counter
from collections.abc import Iterable

from prettytable import PrettyTable

from nova_fairshare.engine import Document


def _table(title: str, columns: list[str], rows: Iterable[list[object]]) -> str:
    table = PrettyTable(columns)
    table.add_rows(list(rows))
    table.align = "l"
    return f"{title}\n{table}" if table.rows else f"{title}\n(none)"


def _amounts(amounts: dict[str, int]) -> str:
    return ", ".join(f"{amounts[name]} {name}" for name in sorted(amounts, reverse=True)) or "-"


def _hosts(hosts: list[str]) -> str:
    return ", ".join(name if n == 1 else f"{name} x {n}" for name, n in Counter(hosts).items())


def _pool(name: str, pool: Document) -> str:
    return _table(
        f"Pool {name} after the round (capacity: {_amounts(pool['capacity'])})",
        ["Group", "Parent", "Shares", "Limit", "Used", "Standing"],
        (
            [
                group,
                each["parent"] or "-",
                f"{each['shares']:g}",
                _amounts(each["limit"]),
                _amounts(each["used"]),
                f"{each['standing']:.4g}",
            ]
            for group, each in pool["groups"].items()
        ),
    )


def render(plan: Document) -> str:
    starts = ([each["id"], each["pool"], _hosts(each["hosts"])] for each in plan["start"])
    sections = [_table("Start, in this order", ["Request", "Pool", "Hosts"], starts)]
    for key in ("wait", "refuse"):
        rows = ([each["id"], each["reason"], each["detail"]] for each in plan[key])
        sections.append(_table(key.capitalize(), ["Request", "Reason", "Detail"], rows))
    sections += (_pool(name, pool) for name, pool in plan["pools"].items() if pool["hosts"])
    return "\n\n".join(sections)
