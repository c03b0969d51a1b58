"""The schema. Columns have the names of the fields in `model`."""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

METADATA = sa.MetaData()

_NAME = sa.String(255)
_UUID = sa.String(36)
_BYTES = sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql", "mariadb")


def _table(name: str, *items: sa.schema.SchemaItem) -> sa.Table:
    return sa.Table(f"fairshare_{name}", METADATA, *items)


# One row. Every writer updates `writes` first: that is the ledger's lock, and on Galera it makes
# concurrent writers conflict, which SELECT FOR UPDATE would not.
control = _table(
    "control",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("writes", sa.BigInteger, nullable=False),
    sa.Column("epoch", sa.BigInteger, nullable=False),
    sa.Column("leader", _NAME),
    sa.Column("lease_until", sa.Double, nullable=False),
    sa.Column("policy", _BYTES),
    sa.Column("capacity", sa.JSON, nullable=False),
    sa.Column("policy_digest", sa.String(64)),
    sa.Column("totals", sa.JSON),
    sa.Column("tallied_at", sa.Double),
    sa.Column("reservations", sa.JSON),
    sa.Column("metered_from", sa.BigInteger),
    sa.Column("metered_until", sa.BigInteger),
    sa.Column("carried", sa.JSON),
    sa.Column("booking_changes", sa.BigInteger, nullable=False, server_default="0"),
)

hosts = _table(
    "hosts",
    sa.Column("name", _NAME, primary_key=True),
    sa.Column("provider", _UUID, nullable=False),
    sa.Column("service_host", _NAME, nullable=False),
    sa.Column("aggregates", sa.JSON, nullable=False),
    sa.Column("up", sa.Boolean, nullable=False),
    sa.Column("capacity", sa.JSON, nullable=False),
    sa.Column("max_unit", sa.JSON, nullable=False),
    sa.Column("used", sa.JSON, nullable=False),
    sa.Column("promised", sa.JSON),
    sa.Column("epoch", sa.BigInteger, nullable=False, server_default="0"),
    sa.Index("fairshare_hosts_epoch", "epoch"),
)

allocations = _table(
    "claims",
    sa.Column("consumer", _UUID, primary_key=True),
    sa.Column("host", _NAME, primary_key=True),
    sa.Column("project", _NAME),
    sa.Column("user", _NAME),
    sa.Column("resources", sa.JSON, nullable=False),
    sa.Column("price_factor", sa.Double, nullable=False),
    sa.Column("paid", sa.Double),
    sa.Column("preemptible", sa.Boolean, nullable=False),
    sa.Column("server_group", _UUID),
    sa.Column("obstacle", _NAME),
    sa.Column("moving", _UUID),
    sa.Column("ends_at", sa.Double),
    sa.Column("at_end", sa.String(8)),
    sa.Column("booking", sa.JSON),
    sa.Column("idle_since", sa.Double),
    sa.Column("is_stopped", sa.Boolean),
    sa.Column("unmovable", _NAME),
    sa.Column("unshelvable", _NAME),
    sa.Index("fairshare_claims_moving", "moving"),
)

holds = _table(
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
    sa.Column("price_factor", sa.Double, nullable=False),
    sa.Column("paid", sa.Double, nullable=False),
    sa.Column("server_group", _UUID),
    sa.Column("counted", sa.Boolean, nullable=False),
    sa.Column("term", sa.JSON),
    *(
        sa.Index(f"fairshare_holds_{it}", it)
        for it in ("server", "request", "counted", "server_group")
    ),
)

usage = _table(
    "usage",
    sa.Column("pool", _NAME, primary_key=True),
    sa.Column("project", _NAME, primary_key=True),
    sa.Column("used", sa.JSON, nullable=False),
    sa.Column("offline", sa.JSON, nullable=False),
    sa.Column("average", sa.JSON, nullable=False),
    sa.Column("since", sa.Double, nullable=False),
)

trusts = _table(
    "trusts",
    sa.Column("label", _UUID, primary_key=True),
    sa.Column("request", _UUID, nullable=False),
    sa.Column("servers", sa.JSON, nullable=False),
    sa.Column("id", _NAME),
)

requests = _table(
    "requests",
    sa.Column("id", _UUID, primary_key=True),
    sa.Column("project", _NAME, nullable=False),  # as in `need`, for the cap per project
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
    sa.Column("kept", sa.JSON),
    sa.Column("held", sa.Boolean, nullable=False, key="on_hold"),
    sa.Column("promoted", sa.Boolean, nullable=False),
    sa.Index("fairshare_requests_project", "project"),
    sa.Index("fairshare_requests_submitted_at", "submitted_at"),
)

changes = sa.Table(
    "fairshare_changes",
    METADATA,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("request", _UUID, nullable=False),
    sqlite_autoincrement=True,
)

outlooks = _table(
    "outlooks",
    sa.Column("project", _NAME, primary_key=True),
    sa.Column("requests", sa.JSON, nullable=False),
)

totals = _table(
    "tallies",
    sa.Column("name", _NAME, primary_key=True),
    sa.Column("kind", sa.String(8), primary_key=True),
    sa.Column("pool", _NAME, primary_key=True),
    sa.Column("figures", sa.JSON, nullable=False),
)

notes = _table(
    "notes",
    sa.Column("name", sa.String(32), primary_key=True),
    sa.Column("value", sa.JSON, nullable=False),
)

server_groups = _table(
    "server_groups",
    sa.Column("id", _UUID, primary_key=True),
    sa.Column("policy", sa.String(32), nullable=False),
    sa.Column("max_per_host", sa.BigInteger, nullable=False),
    sa.Column("size", sa.Integer),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("members", sa.JSON, nullable=False),
)

actions = _table(
    "actions",
    sa.Column("id", _UUID, primary_key=True),
    sa.Column("server", _UUID, nullable=False),
    sa.Column("live", _UUID),  # the server again, until the action is over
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
    sa.Column("details", sa.JSON),
    sa.Index("fairshare_actions_live", "live", unique=True),
    sa.Index("fairshare_actions_stage", "stage"),
    sa.Index("fairshare_actions_named_at", "named_at"),
)

snapshots = _table(
    "snapshots",
    sa.Column("id", _UUID, primary_key=True),
    sa.Column("server", _UUID, nullable=False),
    sa.Column("made_at", sa.Double, nullable=False),
    sa.Column("state", sa.String(16), nullable=False),
)

outbox = _table(
    "outbox",
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("event", _NAME, nullable=False),
    sa.Column("version", sa.String(8), nullable=False),
    sa.Column("data", sa.JSON, nullable=False),
)

terms = _table(
    "terms",
    sa.Column("server", _UUID, primary_key=True),
    sa.Column("cause", sa.String(16), primary_key=True),
    sa.Column("project", _NAME, nullable=False),
    sa.Column("at_end", sa.String(8), nullable=False),
    sa.Column("notice", sa.BigInteger, nullable=False),
    sa.Column("stage", sa.String(16), nullable=False),
    sa.Column("ends_at", sa.Double),
    sa.Column("seconds", sa.BigInteger),
    sa.Column("since", sa.Double, nullable=False),
    sa.Column("why", sa.JSON, nullable=False),
    sa.Column("pool", _NAME),
    sa.Column("asked", sa.BigInteger),
    sa.Column("flavor_max", sa.BigInteger),
    sa.Column("is_away", sa.Boolean, nullable=False),
    sa.Column("is_called_off", sa.Boolean, nullable=False),
    sa.Column("obstacle", _NAME),
    sa.Column("ended_at", sa.Double),
    sa.Column("named_at", sa.Double, nullable=False),
    sa.Column("deletes", sa.Boolean, nullable=False),
    # These three are empty. A scheduler of 0.4.0 selects them until it is restarted.
    sa.Column("token", _UUID),
    sa.Column("lease_until", sa.Double),
    sa.Column("prior_lock", sa.String(8)),
    sa.Column("next_at", sa.Double),
    sa.Column("changed", sa.BigInteger, nullable=False),
    sa.Column("booking", sa.JSON),
    sa.Column("snapshot", _UUID),
    sa.Column("policy_at_end", sa.String(8)),
    sa.Index("fairshare_terms_next_at", "next_at"),
    sa.Index("fairshare_terms_stage", "stage", "ends_at"),
    sa.Index("fairshare_terms_named_at", "named_at"),
    sa.Index("fairshare_terms_changed", "changed"),
    sa.Index("fairshare_terms_project", "project"),
)

extensions = _table(
    "extensions",
    sa.Column("id", _UUID, primary_key=True),
    sa.Column("server", _UUID, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("who", sa.JSON, nullable=False),
    sa.Column("old_end", sa.Double, nullable=False),
    sa.Column("new_end", sa.Double, nullable=False),
    sa.Index("fairshare_extensions_server", "server"),
    sa.Index("fairshare_extensions_at", "at"),
)

bookings = _table(
    "bookings",
    sa.Column("id", _UUID, primary_key=True),
    sa.Column("number", sa.BigInteger, nullable=False),
    sa.Column("made_at", sa.BigInteger, nullable=False),
    sa.Column("made_by", sa.JSON, nullable=False),
    sa.Column("project", _NAME),
    sa.Column("asked", sa.JSON, nullable=False),
    sa.Column("settled_until", sa.BigInteger, nullable=False),
    sa.Column("settle_at", sa.BigInteger, nullable=False),
    sa.Column("used_until", sa.BigInteger, nullable=False),
    sa.Column("deleted_at", sa.BigInteger),
    sa.Column("owed", sa.JSON),
)

accounts = _table(
    "accounts",
    sa.Column("kind", sa.String(8), primary_key=True),
    sa.Column("name", _NAME, primary_key=True),
    sa.Column("budget", sa.BigInteger, nullable=False),
    sa.Column("refill", sa.String(8), nullable=False),
    sa.Column("next_refill", sa.BigInteger),
    sa.Column("balance", sa.BigInteger, nullable=False),
)

entries = _table(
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

meters = _table(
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
    sa.Column("prepaid", sa.JSON),
)
