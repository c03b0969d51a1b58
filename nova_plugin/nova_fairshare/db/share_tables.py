"""The tables of what each group and user was due, and got. Times are whole Unix seconds."""

import sqlalchemy as sa

from nova_fairshare.db.tables import METADATA

_NAME = sa.String(255)

# Per pool, each group by the UTC hour and day, and each user of a group by the day.
sums = sa.Table(
    "fairshare_share_sums",
    METADATA,
    sa.Column("span", sa.Integer, primary_key=True, autoincrement=False),  # in seconds
    sa.Column("since", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("key", sa.String(16), primary_key=True),  # a digest of the next three
    sa.Column("pool", _NAME, nullable=False),  # empty for requests that are in no pool's line
    sa.Column("group", _NAME, nullable=False),  # empty for the whole pool
    sa.Column("user", _NAME, nullable=False),  # empty for the whole group
    sa.Column("figures", sa.JSON, nullable=False),
)

# The requests that have lately reached their max_wait, so that each is counted once.
timeouts = sa.Table(
    "fairshare_timeouts",
    METADATA,
    sa.Column("request", sa.String(36), primary_key=True),
    sa.Column("submitted_at", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("at", sa.BigInteger, nullable=False),
    sa.Column("pool", _NAME, nullable=False),
    sa.Column("project", _NAME, nullable=False),
    sa.Column("user", _NAME, nullable=False),
    sa.Column("is_counted", sa.Boolean, nullable=False),
)
