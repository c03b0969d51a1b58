"""Add the record of fair shares and waits. Deficits begin at 0, and are kept in a note."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def _create(name: str, *columns: sa.schema.SchemaItem) -> None:
    table = sa.Table(f"fairshare_{name}", sa.MetaData(), *columns)
    table.dialect_options["mysql"].update(engine="InnoDB", charset="utf8mb4", collate="utf8mb4_bin")
    table.create(op.get_bind(), checkfirst=True)


def _names(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.String(255), nullable=False) for name in names]


def _add_deficits_to_shares() -> None:
    notes = sa.table("fairshare_notes", sa.column("name"), sa.column("value", sa.JSON))
    connection, is_shares = op.get_bind(), notes.c.name == "shares"
    pools = connection.scalar(sa.select(notes.c.value).where(is_shares)) or {}
    shares = {pool: {group: [*it[:2], 0] for group, it in pools[pool].items()} for pool in pools}
    connection.execute(notes.update().where(is_shares).values(value=shares))


def upgrade() -> None:
    _add_deficits_to_shares()
    _create(
        "share_sums",
        sa.Column("span", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("since", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("key", sa.String(16), primary_key=True),
        *_names("pool", "group", "user"),
        sa.Column("figures", sa.JSON, nullable=False),
    )
    _create(
        "timeouts",
        sa.Column("request", sa.String(36), primary_key=True),
        sa.Column("submitted_at", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        *_names("pool", "project", "user"),
        sa.Column("is_counted", sa.Boolean, nullable=False),
    )
