"""The resizes that are to cut their servers' terms, from the filter until they are confirmed."""

from dataclasses import dataclass

import sqlalchemy as sa

from nova_fairshare.db.tables import METADATA

table = sa.Table(
    "fairshare_term_cuts",
    METADATA,
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("flavor", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("pool", sa.String(255), nullable=False),
    sa.Column("seconds", sa.BigInteger, nullable=False),
    sa.Column("since", sa.Double, nullable=False),
)


@dataclass(frozen=True)
class Cut:
    server: str
    flavor: int  # Nova's number for the new one
    pool: str
    seconds: int  # the most that is left of the term
    since: float  # when the resize was asked for, by the database's clock


def select(connection: sa.Connection) -> list[Cut]:
    return [Cut(*row) for row in connection.execute(table.select().order_by(table.c.since))]


def put(connection: sa.Connection, cut: Cut) -> None:
    connection.execute(table.delete().filter_by(server=cut.server, flavor=cut.flavor))
    connection.execute(table.insert().values(vars(cut)))


def delete(connection: sa.Connection, cut: Cut) -> bool:
    """False if a later resize has replaced it."""
    return bool(connection.execute(table.delete().filter_by(**vars(cut))).rowcount)
