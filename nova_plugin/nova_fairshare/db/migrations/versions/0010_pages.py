"""Add the pages of the last round's rows, and keep one copy of the reservations.

Schedulers of the last release run on until they are restarted. They look for the keys
"reservations" and "carried" in the column `carried`, and would fail on what a new round keeps
there. So that is now under "state", where they find nothing.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    body = sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql", "mariadb")
    table = sa.Table(
        "fairshare_pages",
        sa.MetaData(),
        sa.Column("digest", sa.String(32), primary_key=True),
        sa.Column("part", sa.String(8), nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("body", body, nullable=False),
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
    table.create(op.get_bind(), checkfirst=True)
    columns = sa.column("reservations", sa.JSON), sa.column("carried", sa.JSON)
    control, connection = sa.table("fairshare_control", *columns), op.get_bind()
    old = connection.scalar(sa.select(control.c.carried)) or {}
    if "reservations" in old:
        for each in old["reservations"]:
            each.get("room", {}).pop("drain_began", None)  # of a rule that has gone
        state = {"state": old["carried"]} if "carried" in old else {}
        connection.execute(control.update().values(reservations=old["reservations"], carried=state))
