"""The figures of one or more simulations, side by side."""

from typing import Any, NamedTuple

from nova_fairshare.engine import Document
from nova_fairshare.views.columns import Column, duration, percent

Results = dict[str, Document]  # by the run's label

GROUPS_SHOWN = 20


def _tenths(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


_RUN = Column("Run", "run")
_COUNTS = [Column(key.capitalize(), key) for key in ("requests", "started", "failed")]
_WAITS = [
    Column("Median wait", "median", duration),
    Column("Mean wait", "mean", duration),
    Column("95th percentile", "p95", duration),
    Column("Longest wait", "longest", duration),
    Column("Slowdown", "slowdown", _tenths),
]
_SHARES = [
    Column("Share while waiting", "share", percent),
    Column("Fair share", "fair_share", percent),
]


class Table(NamedTuple):
    title: str
    layout: list[Column]
    rows: list[Document]


def first_of(results: Results) -> Document:
    return next(iter(results.values()))


def _flat(row: Document, **more: Any) -> Document:
    return {**row, **row["wait"], **more}


def _overall(result: Document) -> Document:
    cut, bookings = result["cut_short"], result["bookings"].values()
    kept, windows = (sum(each[key] for each in bookings) for key in ("kept", "windows"))
    return _flat(
        result,
        **result["utilisation"],
        cut_short=cut["requests"],
        core_hours=cut["core_hours"],
        refused=cut["refused"],
        bookings=f"{kept} of {windows}" if windows else None,
    )


def summary(results: Results) -> Table:
    """A column per run. It is short enough for one screen."""
    flat = {label: _overall(result) for label, result in results.items()}
    classes = sorted(first_of(results)["utilisation"], reverse=True)
    seldom = [
        Column("Asked too long", "refused"),
        Column("Cut short", "cut_short"),
        Column("Core-hours cut", "core_hours", _tenths),
        Column("Preemptions", "preemptions"),
        Column("Moves", "moves"),
        Column("Bookings kept", "bookings"),
    ]
    figures = [
        *_COUNTS,
        *(Column(f"{name} use", name, percent) for name in classes),
        Column("Peak hosts", "peak_hosts"),
        Column("Mean hosts", "mean_hosts", _tenths),
        *(each for each in seldom if any(row[each.key] for row in flat.values())),
        Column("Share error", "share_error", percent),
        Column("Share gap", "share_gap", percent),
        *_WAITS,
    ]
    rows = [
        {"": each.title} | {label: each.show(row[each.key]) for label, row in flat.items()}
        for each in figures
    ]
    return Table("Summary", [Column(label, label) for label in ("", *results)], rows)


def any_cut_short(results: Results) -> bool:
    return any(result["cut_short"]["requests"] for result in results.values())


def _counts(results: Results) -> list[Column]:
    return [*_COUNTS, Column("Cut short", "cut_short")] if any_cut_short(results) else _COUNTS


def _by_size(results: Results) -> Table:
    rows = [_flat(size, run=label) for label, result in results.items() for size in result["sizes"]]
    return Table(
        "By size of request",
        [Column("Cores, up to", "cores"), _RUN, *_counts(results), *_WAITS],
        sorted(rows, key=lambda row: row["cores"]),
    )


def _by_group(results: Results) -> Table:
    groups = first_of(results)["groups"]
    busiest = sorted(groups, key=lambda name: -groups[name]["requests"])[:GROUPS_SHOWN]
    rows = [
        _flat(result["groups"][name], group=name, run=label)
        for name in busiest
        for label, result in results.items()
        if name in result["groups"]
    ]
    return Table(
        f"By group (the busiest {len(busiest)} of {len(groups)})",
        [Column("Group", "group"), _RUN, *_counts(results), *_WAITS, *_SHARES],
        rows,
    )


def details(results: Results) -> list[Table]:
    return [_by_size(results), _by_group(results)]


def _skipped(cause: str, entry: Document) -> str:
    column = entry.get("column")
    place = f", column {column}" if column and not cause.startswith(column) else ""
    return (
        f"skipped {entry['rows']} row(s), the first at line {entry['first_line']}{place}: {cause}"
    )


def notes(results: Results) -> list[str]:
    """The rows that were left out, and the warnings. One that not every run has names its run."""
    warnings: dict[str, list[str]] = {}
    for label, result in results.items():
        for warning in result["warnings"]:
            warnings.setdefault(warning, []).append(label)
    return [
        *(_skipped(*each) for each in first_of(results)["skipped"].items()),
        *(
            warning if len(labels) >= len(results) else f"{labels[0]}: {warning}"
            for warning, labels in warnings.items()
        ),
    ]
