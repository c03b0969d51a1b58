"""Add tallies, credits, server groups and preemption.

The new columns have defaults, so that schedulers and conductors can be upgraded one by one. MariaDB
commits each statement, so each is skipped if an interrupted run has done it.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_NAME = sa.String(255)
_UUID = sa.String(36)


def _create(name: str, *items: sa.schema.SchemaItem) -> None:
    options = {"engine": "InnoDB", "charset": "utf8mb4", "collate": "utf8mb4_bin"}
    table = sa.Table(f"fairshare_{name}", sa.MetaData(), *items)
    table.dialect_options["mysql"].update(options)
    table.create(op.get_bind(), checkfirst=True)


def _add(name: str, *columns: sa.Column[Any]) -> None:
    present = {each["name"] for each in sa.inspect(op.get_bind()).get_columns(f"fairshare_{name}")}
    for column in columns:
        if column.name not in present:
            op.add_column(f"fairshare_{name}", column)


def _flag(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def _number(name: str, default: str) -> sa.Column[Any]:
    return sa.Column(name, sa.Double, nullable=False, server_default=default)


def upgrade() -> None:
    _add(
        "control",
        sa.Column("policy_digest", sa.String(64)),
        sa.Column("totals", sa.JSON),
        sa.Column("tallied_at", sa.Double),
        sa.Column("reservations", sa.JSON),
        sa.Column("metered_from", sa.BigInteger),
        sa.Column("metered_until", sa.BigInteger),
    )
    _add(
        "claims",
        _number("price_factor", "1"),
        sa.Column("paid", sa.Double),
        _flag("preemptible"),
        sa.Column("server_group", _UUID),
    )
    _add(
        "holds",
        _number("price_factor", "1"),
        _number("paid", "0"),
        sa.Column("server_group", _UUID),
        _flag("counted"),
    )
    _add("requests", sa.Column("kept", sa.JSON), _flag("held"), _flag("promoted"))
    _create(
        "tallies",
        sa.Column("name", _NAME, primary_key=True),
        sa.Column("kind", sa.String(8), primary_key=True),
        sa.Column("pool", _NAME, primary_key=True),
        sa.Column("figures", sa.JSON, nullable=False),
    )
    _create(
        "notes",
        sa.Column("name", sa.String(32), primary_key=True),
        sa.Column("value", sa.JSON, nullable=False),
    )
    _create(
        "server_groups",
        sa.Column("id", _UUID, primary_key=True),
        sa.Column("policy", sa.String(32), nullable=False),
        sa.Column("max_per_host", sa.BigInteger, nullable=False),
        sa.Column("size", sa.Integer),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("members", sa.JSON, nullable=False),
    )
    _create(
        "preemptions",
        sa.Column("id", _UUID, primary_key=True),
        sa.Column("server", _UUID, nullable=False),
        sa.Column("project", _NAME, nullable=False),
        sa.Column("request", _UUID, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("deletes", sa.Boolean, nullable=False),
        sa.Column("named_at", sa.Double, nullable=False),
        sa.Column("stage", sa.String(16), nullable=False),
        sa.Column("due_at", sa.Double),
        sa.Column("token", _UUID),
        sa.Column("lease_until", sa.Double),
        sa.Column("returns", sa.Boolean, nullable=False),
        sa.Index("fairshare_preemptions_stage", "stage"),
        sa.Index("fairshare_preemptions_named_at", "named_at"),
    )
    _create(
        "accounts",
        sa.Column("kind", sa.String(8), primary_key=True),
        sa.Column("name", _NAME, primary_key=True),
        sa.Column("budget", sa.BigInteger, nullable=False),
        sa.Column("refill", sa.String(8), nullable=False),
        sa.Column("next_refill", sa.BigInteger),
        sa.Column("balance", sa.BigInteger, nullable=False),
    )
    _create(
        "entries",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("kind", sa.String(8), nullable=False),
        sa.Column("name", _NAME, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("type", sa.String(8), nullable=False),
        sa.Column("amount", sa.BigInteger, nullable=False),
        sa.Column("server", _UUID),
        sa.Column("note", _NAME, nullable=False),
        sa.Index("fairshare_entries_at", "at"),
    )
    _create(
        "meters",
        sa.Column("server", _UUID, primary_key=True),
        sa.Column("since", sa.BigInteger, nullable=False),
        sa.Column("steps", sa.Integer, nullable=False),
        sa.Column("host", _NAME),
        sa.Column("flavor", sa.Integer),
        sa.Column("resources", sa.JSON, nullable=False),
        sa.Column("price_factor", sa.Double, nullable=False),
        sa.Column("cost", sa.BigInteger, nullable=False),
        sa.Column("payers", sa.JSON, nullable=False),
        sa.Column("paid", sa.BigInteger, nullable=False),
        sa.Column("attempt", sa.JSON),
        sa.Column("ended", sa.Boolean, nullable=False),
    )
