"""Add the records of idle and shelved servers, of jobs, of mail and of moves.

MariaDB commits each change of a table, so each is skipped if an interrupted run has done it.
"""

import hashlib
import json
from collections import Counter, defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_NAME = sa.String(255)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _create(name: str, indexed: list[str], *columns: sa.Column[Any]) -> sa.Table:
    made = sa.Table(f"fairshare_{name}", sa.MetaData(), *columns)
    made.dialect_options["mysql"].update(engine="InnoDB", charset="utf8mb4", collate="utf8mb4_bin")
    made.create(op.get_bind(), checkfirst=True)
    for column in indexed:
        sa.Index(f"{made.name}_{column}", made.c[column]).create(op.get_bind(), checkfirst=True)
    return made


def _server() -> sa.Column[str]:
    return sa.Column("server", sa.String(36), primary_key=True)


def _list_shelved_servers(shelved: sa.Table) -> None:
    """Also forget the snapshots that users have made themselves, which are not protected."""
    names = "server project cause stage deletes ended_at snapshot next_at"
    terms = sa.table("fairshare_terms", *map(sa.column, names.split()))
    connection, ours = op.get_bind(), sa.table("fairshare_snapshots", sa.column("id"))
    is_theirs = terms.c.snapshot.is_not(None) & terms.c.snapshot.not_in(sa.select(ours.c.id))
    connection.execute(terms.update().where(is_theirs).values(snapshot=None, next_at=0))
    ended = terms.select().where(terms.c.stage == "ended", terms.c.deletes == sa.false())
    blank = dict.fromkeys(("seconds", "is_warned", "is_locked", "next_at", "version"), 0)
    rows = {
        it.server: {"server": it.server, "project": it.project, "cause": it.cause}
        | {"shelved_at": it.ended_at or 0, **blank}
        for it in connection.execute(ended.order_by(terms.c.ended_at))
    }
    connection.execute(shelved.delete())
    if rows:
        connection.execute(shelved.insert(), list(rows.values()))


def _add_whole_pools_to_shares() -> None:
    """Their rows say which time the record covers. Nobody knows how much room stood idle."""
    names = ("span", "since", "key", "pool", "group", "user")
    sums = sa.table("fairshare_share_sums", *map(sa.column, names), sa.column("figures", sa.JSON))
    notes = sa.table("fairshare_notes", sa.column("name"), sa.column("value", sa.JSON))
    connection, hour, day = op.get_bind(), 3600, 86400
    until = connection.scalar(sa.select(notes.c.value).filter_by(name="shares_recorded_until"))
    policy = connection.scalar(sa.select(sa.table("fairshare_control", sa.column("policy"))))
    parents = {it.get("parent") for it in json.loads(policy or "{}").get("groups", {}).values()}
    connection.execute(sums.delete().filter_by(group=""))
    periods = sa.select(sums.c.span, sums.c.since).distinct().order_by(sums.c.span)
    of_day: Counter[int] = Counter()  # the seconds in its hours, unless those have been folded
    for span, since in connection.execute(periods).all():
        seconds = min(span, (until or since + span) - since)
        if span == hour:
            of_day[since - since % day] += seconds
        pools: dict[str, Counter[str]] = defaultdict(Counter)
        for row in connection.execute(sums.select().filter_by(span=span, since=since, user="")):
            own = {
                name: it for name, it in row.figures.items() if name.startswith(("wait", "gave"))
            }
            pools[row.pool].update({} if row.group in parents else own)
        for pool, figures in pools.items():
            if pool:
                figures["recorded"] = seconds if span == hour else of_day[since] or seconds
            key = hashlib.blake2b(json.dumps([pool, "", ""]).encode(), digest_size=8).hexdigest()
            values = dict(zip(names, (span, since, key, pool, "", ""), strict=True))
            connection.execute(sums.insert().values(**values, figures=figures))


def _review_deleted_bookings() -> None:
    """They now count towards the bounds, so the queue service drops those that it can at once."""
    it = sa.table("fairshare_bookings", sa.column("deleted_at"), sa.column("settle_at"))
    op.execute(it.update().where(it.c.deleted_at.is_not(None)).values(settle_at=it.c.deleted_at))


def upgrade() -> None:
    _add_whole_pools_to_shares()
    for table, column in (
        ("fairshare_claims", sa.Column("idle_since", sa.Double)),
        ("fairshare_claims", sa.Column("is_stopped", sa.Boolean)),
        ("fairshare_bookings", sa.Column("owed", sa.JSON)),
        ("fairshare_claims", sa.Column("unmovable", _NAME)),
        ("fairshare_claims", sa.Column("unshelvable", _NAME)),
        ("fairshare_actions", sa.Column("details", sa.JSON)),
        ("fairshare_terms", sa.Column("policy_at_end", sa.String(8))),
    ):
        if all(it["name"] != column.name for it in sa.inspect(op.get_bind()).get_columns(table)):
            op.add_column(table, column)
    _create(
        "idle",
        ["next_at", "stage"],
        _server(),
        *_required(_NAME, "project"),
        *_required(sa.Double, "since", "seen_at", "next_at"),
        sa.Column("reading", sa.JSON),
        *_required(sa.Boolean, "is_stopped"),
        *_required(sa.String(8), "stage"),
        sa.Column("due_at", sa.Double),
        sa.Column("obstacle", _NAME),
        *_required(sa.BigInteger, "version"),
    )
    _create(
        "jobs",
        [],
        _server(),
        *_required(sa.Boolean, "is_kept"),
        sa.Column("left_stop", _NAME),
        sa.Column("done_at", sa.Double),
    )
    _create(
        "mails",
        ["send_at", "user"],
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *_required(_NAME, "user", "event"),
        *_required(sa.JSON, "data"),
        *_required(sa.Double, "send_at"),
    )
    shelved = _create(
        "shelved",
        ["next_at"],
        _server(),
        *_required(_NAME, "project"),
        *_required(sa.String(16), "cause"),
        *_required(sa.Double, "shelved_at", "next_at"),
        sa.Column("token", _NAME),
        sa.Column("pool", _NAME),
        sa.Column("snapshot_bytes", sa.BigInteger),
        sa.Column("delete_at", sa.Double),
        *_required(sa.Boolean, "is_warned", "is_locked"),
        *_required(sa.BigInteger, "seconds", "version"),
    )
    _list_shelved_servers(shelved)
    _review_deleted_bookings()
