"""Create the ledger and the queue."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

_NAME = sa.String(255)
_UUID = sa.String(36)
_BYTES = sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql", "mariadb")


def _create(name: str, *items: sa.schema.SchemaItem) -> sa.Table:
    # A binary collation, because names that differ only in case are different names.
    return op.create_table(
        f"fairshare_{name}",
        *items,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )


def upgrade() -> None:
    control = _create(
        "control",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("writes", sa.BigInteger, nullable=False),
        sa.Column("epoch", sa.BigInteger, nullable=False),
        sa.Column("leader", _NAME),
        sa.Column("lease_until", sa.Double, nullable=False),
        sa.Column("policy", _BYTES),
        sa.Column("capacity", sa.JSON, nullable=False),
    )
    _create(
        "hosts",
        sa.Column("name", _NAME, primary_key=True),
        sa.Column("provider", _UUID, nullable=False),
        sa.Column("service_host", _NAME, nullable=False),
        sa.Column("aggregates", sa.JSON, nullable=False),
        sa.Column("up", sa.Boolean, nullable=False),
        sa.Column("capacity", sa.JSON, nullable=False),
        sa.Column("max_unit", sa.JSON, nullable=False),
        sa.Column("used", sa.JSON, nullable=False),
    )
    _create(
        "claims",
        sa.Column("consumer", _UUID, primary_key=True),
        sa.Column("host", _NAME, primary_key=True),
        sa.Column("project", _NAME),
        sa.Column("user", _NAME),
        sa.Column("resources", sa.JSON, nullable=False),
    )
    _create(
        "holds",
        sa.Column("id", _UUID, primary_key=True),
        sa.Column("server", _UUID, nullable=False),
        sa.Column("project", _NAME, nullable=False),
        sa.Column("user", _NAME),
        sa.Column("pool", _NAME, nullable=False),
        sa.Column("host", _NAME),
        sa.Column("resources", sa.JSON, nullable=False),
        sa.Column("taken_at", sa.Double, nullable=False),
        sa.Column("request", _UUID),
        sa.Column("sibling", sa.Boolean, nullable=False),
    )
    _create(
        "usage",
        sa.Column("pool", _NAME, primary_key=True),
        sa.Column("project", _NAME, primary_key=True),
        sa.Column("used", sa.JSON, nullable=False),
        sa.Column("offline", sa.JSON, nullable=False),
        sa.Column("average", sa.JSON, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
    )
    _create(
        "requests",
        sa.Column("id", _UUID, primary_key=True),
        sa.Column("project", _NAME, nullable=False),
        sa.Column("server_count", sa.Integer, nullable=False),
        sa.Column("servers", sa.JSON, nullable=False),
        sa.Column("need", sa.JSON, nullable=False),
        sa.Column("submitted_at", sa.Double, nullable=False),
        sa.Column("deadline", sa.Double, nullable=False),
        sa.Column("trust", _NAME),
        sa.Column("stage", sa.String(16), nullable=False),
        sa.Column("token", _UUID),
        sa.Column("lease_until", sa.Double),
        sa.Column("pool", _NAME),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("paused", sa.JSON, nullable=False),
        sa.Column("over_quota", sa.Boolean, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("fault", sa.Text),
        sa.Column("sealed", _BYTES, nullable=False),
        sa.Index("fairshare_requests_project", "project"),
    )
    _create(
        "trusts",
        sa.Column("label", _UUID, primary_key=True),
        sa.Column("request", _UUID, nullable=False),
        sa.Column("servers", sa.JSON, nullable=False),
        sa.Column("id", _NAME),
    )
    op.bulk_insert(control, [{"id": 1, "writes": 0, "epoch": 0, "lease_until": 0, "capacity": {}}])
