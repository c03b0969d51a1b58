"""Adds up the record of fair shares over a time, and step by step within it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from nova_fairshare.db import share_sums
from nova_fairshare.db.entries import DAY
from nova_fairshare.db.share_sums import HOUR, Figures, Whose

WEEK = 7 * DAY


def _figures() -> Figures:
    return defaultdict(float)


@dataclass
class Sums:
    """Of a group in a pool, or of the whole pool."""

    total: Figures = field(default_factory=_figures)
    fair_share: dict[int, float] = field(default_factory=lambda: defaultdict(float))  # per step
    use: dict[int, float] = field(default_factory=lambda: defaultdict(float))

    def with_prefix(self, prefix: str, unit: float = 1) -> dict[str, float]:
        """Largest first."""
        found = sorted((-it, name) for name, it in self.total.items() if name.startswith(prefix))
        return {name.removeprefix(prefix): -it / unit for it, name in found if it}


@dataclass(frozen=True)
class Period:
    """Both ends are whole hours."""

    since: int
    until: int
    step: int

    @property
    def steps(self) -> range:
        """Their starts. The first may begin before the period."""
        return range(self.since - self.since % min(self.step, DAY), self.until, self.step)

    @property
    def parts(self) -> Iterator[tuple[int, int, int]]:
        """The rows to read: their span, and from when to when."""
        first, last = -(-self.since // DAY) * DAY, self.until - self.until % DAY
        parts = [(HOUR, self.since, first), (DAY, first, last), (HOUR, last, self.until)]
        if self.step == HOUR or first > last:
            parts = [(HOUR, self.since, self.until)]
        return (part for part in parts if part[1] < part[2])


@dataclass
class Record:
    sums: dict[tuple[str, str], Sums]  # per pool and group
    seconds: dict[str, dict[int, float]]  # that are recorded, per pool and step
    covered: dict[int, float]  # the same for any pool, by the start of each row

    def of(self, pool: str, group: str = "") -> Sums:
        return self.sums.get((pool, group)) or Sums()

    def mean(self, pool: str, group: str, figure: str) -> float | None:
        recorded = self.of(pool).total["recorded"]
        return self.of(pool, group).total[figure] / recorded if recorded else None


def read(
    connection: sa.Connection,
    period: Period,
    renamed: Mapping[str, str],
    only: Collection[Whose] | None,
) -> Record:
    sums: dict[tuple[str, str], Sums] = defaultdict(Sums)
    seconds: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    covered: dict[int, float] = defaultdict(float)
    first = period.steps.start
    for part in period.parts:
        for since, pool, group, figures in share_sums.between(connection, *part, only):
            own, step = sums[pool, renamed.get(group, group)], (since - first) // period.step
            total = own.total
            for name, value in figures.items():
                total[name] += value
            own.fair_share[step] += figures.get("fair_share", 0)
            own.use[step] += figures.get("use", 0)
            if recorded := figures.get("recorded"):
                seconds[pool][step] += recorded
                covered[since] = max(covered[since], recorded)
    return Record(dict(sums), seconds, covered)
