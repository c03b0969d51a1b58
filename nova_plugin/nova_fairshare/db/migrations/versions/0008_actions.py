"""Keep preemptions and the endings of terms in one table, and add snapshots and the outbox.

No queue service runs meanwhile. MariaDB commits each change of a table, so each is skipped if an
interrupted run has done it.
"""

import uuid
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

Row = dict[str, Any]

_NAME = sa.String(255)
_UUID = sa.String(36)
_STAGES = {
    "notice": "notice",
    "taking": "acting",
    "sparing": "withdrawing",
    "taken": "done",
    "spared": "withdrawn",
    "failed": "failed",
}
_LIVE = ["withdrawing", "planned", "notice", "acting"]  # the later, the further it has got
_SHARED = ("server", "project", "named_at", "token", "lease_until", "prior_lock")


def _create(name: str, *items: sa.schema.SchemaItem) -> sa.Table:
    options = {"engine": "InnoDB", "charset": "utf8mb4", "collate": "utf8mb4_bin"}
    table = sa.Table(f"fairshare_{name}", sa.MetaData(), *items)
    table.dialect_options["mysql"].update(options)
    table.create(op.get_bind(), checkfirst=True)
    for index in table.indexes:
        index.create(op.get_bind(), checkfirst=True)
    return table


def _of_preemption(old: Mapping[Any, Any]) -> Row:
    is_planned = old["stage"] == "notice" and old["due_at"] is None
    verb, failure = "delete" if old["deletes"] else "shelve", None
    if old["stage"] == "failed" and old["token"]:
        failure = f"Nova failed to {verb} it"
    elif old["stage"] == "failed":
        failure = (
            "its tasks did not end" if old["due_at"] else "Nova's filters would refuse its return"
        )
    return {key: old[key] for key in (*_SHARED, "id", "due_at", "booking", "allocations")} | {
        "cause": "preemption",
        "verb": verb,
        "why": old["cause"],
        "stage": "planned" if is_planned else _STAGES[old["stage"]],
        "was_running": old["returns"] and not is_planned,
        "obstacle": failure,
        "request": old["request"],
    }


def _of_term(old: Mapping[Any, Any]) -> Row:
    """One that is not being ended has only a lock left to put back."""
    return {key: old[key] for key in (*_SHARED, "cause", "why", "obstacle")} | {
        "id": str(uuid.uuid4()),
        "verb": "stop" if old["obstacle"] else "delete" if old["deletes"] else "shelve",
        "stage": "acting" if old["stage"] == "taking" else "withdrawing",
        "due_at": old["named_at"],
        "was_running": False,
        "request": "",
        "booking": None,
        "allocations": None,
    }


def _progress(row: Row) -> tuple[bool, int, bool, bool]:
    is_term = row["cause"] != "preemption"
    return bool(row["token"]), _LIVE.index(row["stage"]), row["prior_lock"] is not None, is_term


def _convert(actions: sa.Table, snapshots: sa.Table, terms: sa.Table, old: sa.Table) -> None:
    """Where a server has several under way, the one that has got furthest goes on."""
    connection = op.get_bind()
    is_ending = (terms.c.stage == "taking") | terms.c.prior_lock.is_not(None)
    rows = [
        *map(_of_preemption, connection.execute(old.select()).mappings().all()),
        *map(_of_term, connection.execute(terms.select().where(is_ending)).mappings().all()),
    ]
    by_server = defaultdict(list)
    for row in rows:
        row |= {"live": None, "tries": 0}
        if row["stage"] in _LIVE:
            by_server[row["server"]].append(row)
    for server, its_rows in by_server.items():
        first, *others = sorted(its_rows, key=_progress, reverse=True)
        first["live"] = server
        for row in others:
            row["stage"] = "withdrawn"
            if first["prior_lock"] is None:
                first["prior_lock"] = row["prior_lock"]
            is_its = terms.update().filter_by(server=server, cause=row["cause"], stage="taking")
            connection.execute(is_its.values(stage="notice", next_at=0))
        if first["token"] and first["verb"] == "shelve":
            image = {"id": first["token"], "made_at": first["named_at"], "state": "new"}
            connection.execute(snapshots.insert().values(server=server, **image))
    if rows:
        connection.execute(actions.insert(), rows)
    connection.execute(terms.update().values(token=None, lease_until=None, prior_lock=None))


def upgrade() -> None:
    connection = op.get_bind()
    actions = _create(
        "actions",
        sa.Column("id", _UUID, primary_key=True),
        sa.Column("server", _UUID, nullable=False),
        sa.Column("live", _UUID),
        sa.Column("project", _NAME, nullable=False),
        sa.Column("cause", sa.String(16), nullable=False),
        sa.Column("verb", sa.String(8), nullable=False),
        sa.Column("why", sa.JSON, nullable=False),
        sa.Column("named_at", sa.Double, nullable=False),
        sa.Column("stage", sa.String(16), nullable=False),
        sa.Column("due_at", sa.Double),
        sa.Column("token", _UUID),
        sa.Column("lease_until", sa.Double),
        sa.Column("retry_at", sa.Double),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("was_running", sa.Boolean, nullable=False),
        sa.Column("prior_lock", sa.String(8)),
        sa.Column("obstacle", _NAME),
        sa.Column("request", _UUID, nullable=False),
        sa.Column("booking", sa.Text),
        sa.Column("allocations", sa.JSON),
        sa.Index("fairshare_actions_live", "live", unique=True),
        sa.Index("fairshare_actions_stage", "stage"),
        sa.Index("fairshare_actions_named_at", "named_at"),
    )
    snapshots = _create(
        "snapshots",
        sa.Column("id", _UUID, primary_key=True),
        sa.Column("server", _UUID, nullable=False),
        sa.Column("made_at", sa.Double, nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
    )
    _create(
        "outbox",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("event", _NAME, nullable=False),
        sa.Column("version", sa.String(8), nullable=False),
        sa.Column("data", sa.JSON, nullable=False),
    )
    terms = sa.Table("fairshare_terms", sa.MetaData(), _json("why"), autoload_with=connection)
    if "snapshot" not in terms.c:
        op.add_column("fairshare_terms", sa.Column("snapshot", _UUID))
    if not sa.inspect(connection).has_table("fairshare_preemptions"):
        return
    old = sa.Table(
        "fairshare_preemptions", sa.MetaData(), _json("allocations"), autoload_with=connection
    )
    if not connection.scalar(sa.select(actions.c.id).limit(1)):
        _convert(actions, snapshots, terms, old)
    old.drop(connection)


def _json(name: str) -> sa.Column[Any]:
    """MariaDB describes such a column as text."""
    return sa.Column(name, sa.JSON)
