"""The deficits that one plan hands to the next, with the fair shares and the use that move them.

The leader keeps them in memory, and each forecast stores them outside the ledger's lock. libcore
moves them on by their age, so a copy that is a little old is nearly as good as a new one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare.db import records
from nova_fairshare.db.share_sums import Figures, Whose
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import plans
from nova_fairshare.policy import renames

NOTE = "deficits"

_FIGURES = ("fair_share", "due", "use")


class Deficits(NamedTuple):
    at: float
    planned: Document  # as in a plan

    @classmethod
    def read(cls, connection: sa.Connection) -> "Deficits":
        return cls(*records.note(connection, NOTE, (0, {})))

    def after(self, plan: plans.Plan, now: float) -> "Deficits":
        return Deficits(now, plan["deficits"]) if "deficits" in plan else self

    def for_snapshot(self, policy: Policy, now: float) -> Document | None:
        if not self.planned:
            return None
        return renames.of_deficits(policy, self.planned) | {"age": max(now - self.at, 0)}

    def fractions(self) -> Iterator[tuple[Whose, Figures]]:
        """Of the pool, for each group and each of its users."""
        for pool, groups in self.planned.get("pools", {}).items():
            for group, entry in groups.items():
                users = entry[4] if len(entry) > 4 else {}
                for user, values in ({"": entry} | users).items():
                    yield Whose(pool, group, user), dict(zip(_FIGURES, values[1:4], strict=True))
