"""Add the resizes that are to cut terms. A booking that has been deleted deletes no server."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def _spare_servers_of_deleted_bookings() -> None:
    bookings = sa.table("fairshare_bookings", sa.column("id"), sa.column("deleted_at"))
    terms = sa.table(
        "fairshare_terms",
        *map(sa.column, ("server", "cause", "at_end", "next_at")),
        sa.column("booking", sa.JSON),
    )
    holds = sa.table("fairshare_holds", sa.column("id"), sa.column("term", sa.JSON))
    connection = op.get_bind()
    deleted = set(
        connection.scalars(sa.select(bookings.c.id).where(bookings.c.deleted_at.is_not(None)))
    )
    for row in connection.execute(terms.select().where(terms.c.at_end == "delete")).all():
        if row.booking and row.booking["id"] in deleted:
            this = terms.update().filter_by(server=row.server, cause=row.cause)
            connection.execute(this.values(at_end="shelve", next_at=0))
    for hold, term in connection.execute(holds.select()).all():
        if term and term.get("at_end") == "delete" and term.get("booking", {}).get("id") in deleted:
            milder = term | {"at_end": "shelve"}
            connection.execute(holds.update().filter_by(id=hold).values(term=milder))


def upgrade() -> None:
    table = sa.Table(
        "fairshare_term_cuts",
        sa.MetaData(),
        sa.Column("server", sa.String(36), primary_key=True),
        sa.Column("flavor", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("pool", sa.String(255), nullable=False),
        sa.Column("seconds", sa.BigInteger, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
    )
    options = {"engine": "InnoDB", "charset": "utf8mb4", "collate": "utf8mb4_bin"}
    table.dialect_options["mysql"].update(options)
    table.create(op.get_bind(), checkfirst=True)
    _spare_servers_of_deleted_bookings()
