"""Give the control row's figures a value before the first round, and record more about victims.

The new columns may be null, so that the services can be upgraded one by one. MariaDB commits each
statement, so each is skipped if an interrupted run has done it.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _add(name: str, *columns: sa.Column[Any]) -> None:
    present = {each["name"] for each in sa.inspect(op.get_bind()).get_columns(f"fairshare_{name}")}
    for column in columns:
        if column.name not in present:
            op.add_column(f"fairshare_{name}", column)


def upgrade() -> None:
    for name, empty in {"totals": "{}", "reservations": "[]", "tallied_at": 0}.items():
        control = sa.table("fairshare_control", sa.column(name))
        op.execute(control.update().where(control.c[name].is_(None)).values({name: empty}))
    _add("claims", sa.Column("obstacle", sa.String(255)), sa.Column("moving", sa.String(36)))
    _add("preemptions", sa.Column("prior_lock", sa.String(8)), sa.Column("allocations", sa.JSON))
    # A meter with no flavor is sized anew, this time with its server's PCI devices.
    op.execute(sa.table("fairshare_meters", sa.column("flavor")).update().values(flavor=None))
    notes = sa.table("fairshare_notes", sa.column("name"))
    op.execute(notes.delete().where(notes.c.name == "eligible"))
