"""What has changed for a server since its hints `at_end` and `on_poweroff` were given."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import tables, terms
from nova_fairshare.db.tables import METADATA

table = sa.Table(
    "fairshare_jobs",
    METADATA,
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("is_kept", sa.Boolean, nullable=False),
    sa.Column("left_stop", sa.String(255)),
    sa.Column("done_at", sa.Double),
)


@dataclass(frozen=True)
class Job:
    server: str
    is_kept: bool = False  # its user has taken back both deleting hints
    left_stop: str | None = None  # the token of a power-off after which it is left as it is
    done_at: float | None = None  # when its log said so, by a host's clock as Nova's records are


def select(connection: sa.Connection) -> dict[str, Job]:
    return {row.server: Job(*row) for row in connection.execute(table.select())}


def get(connection: sa.Connection, server: str) -> Job:
    row = connection.execute(table.select().filter_by(server=server)).first()
    return Job(*row) if row else Job(server)


def change(connection: sa.Connection, server: str, **changes: Any) -> None:
    """Under the ledger's lock."""
    new = replace(get(connection, server), **changes)
    delete(connection, [server])
    connection.execute(table.insert().values(vars(new)))


def delete(connection: sa.Connection, servers: Collection[str]) -> None:
    connection.execute(table.delete().where(table.c.server.in_(servers)))


def keep(connection: sa.Connection, server: str) -> None:
    """Under the ledger's lock. Each term gets the end that it would have had without the hint."""
    change(connection, server, is_kept=True)
    for term in terms.of_servers(connection, [server]):
        if term.user_deletes and term.stage is not terms.TermStage.ENDED:
            ends = {"at_end": term.policy_at_end, "policy_at_end": None}
            terms.advance(connection, term, next_at=terms.AT_ONCE, **ends)


def kept_too_early(connection: sa.Connection) -> list[str]:
    """The servers that were kept while they waited, and have got a deleting term since."""
    it = tables.terms.c
    query = sa.select(it.server).where(
        it.server == table.c.server,
        table.c.is_kept,
        it.policy_at_end.is_not(None),
        it.at_end == terms.DELETE,
        it.stage != terms.TermStage.ENDED.value,
    )
    return list(connection.scalars(query))
