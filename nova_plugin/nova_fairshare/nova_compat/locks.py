"""Locks a victim as an admin would, so that its user cannot start one task after another on it.

These locks are not entered in Nova's record of actions, which tells them from an operator's.
"""

import sqlalchemy as sa
from nova import context as nova_context
from nova.db.main import api as db
from nova.db.main import models

from nova_fairshare.nova_compat import cells


def put(uuid: str, server: cells.Server, lock: str) -> None:
    """The reason that its user gave for a lock stays as it is."""
    values = {"locked": lock != cells.UNLOCKED, "locked_by": lock or None}
    admin = nova_context.get_admin_context()
    with nova_context.target_cell(admin, cells.mapping(server.cell)) as context:
        db.instance_update(context, uuid, values)


def is_operators(uuid: str, server: cells.Server, since: float) -> bool:
    """Whether someone outside the server's project has locked it since then."""
    action = models.InstanceAction
    query = (
        sa.select(action.action, action.project_id)
        .where(action.instance_uuid == uuid, action.action.in_(["lock", "unlock"]))
        .where(action.start_time >= cells.moment(since - cells.OVERLAP))
        .order_by(action.id.desc())
        .limit(1)
    )
    with cells.session_in(server.cell) as session:
        last = session.execute(query).first()
    return bool(last and last.action == "lock" and last.project_id != server.project)
