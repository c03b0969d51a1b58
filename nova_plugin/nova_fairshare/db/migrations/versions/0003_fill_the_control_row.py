"""Give the control row's figures a value before the first round."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name, empty in {"totals": "{}", "reservations": "[]", "tallied_at": 0}.items():
        control = sa.table("fairshare_control", sa.column(name))
        op.execute(control.update().where(control.c[name].is_(None)).values({name: empty}))
