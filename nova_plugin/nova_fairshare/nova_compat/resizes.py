"""How a resize has come out, by Nova's record of its migration."""

import enum

import sqlalchemy as sa
from nova.compute import vm_states
from nova.db.main import models

from nova_fairshare.nova_compat import cells, shelving


class Outcome(enum.Enum):
    UNDER_WAY = enum.auto()
    UNCONFIRMED = enum.auto()
    CONFIRMED = enum.auto()
    UNDONE = enum.auto()


_BY_STATUS = {
    "finished": Outcome.UNCONFIRMED,
    "confirmed": Outcome.CONFIRMED,
    **dict.fromkeys(("reverted", "error", "failed", "cancelled", None), Outcome.UNDONE),
}


def unconfirmed() -> dict[str, tuple[str, str]] | None:
    """The server and the project of each resize or cold migration that its own project has asked
    for and has yet to confirm. None if a cell does not answer."""
    move, it = models.Migration, models.Instance
    query = (
        sa.select(move.uuid, it.uuid, it.project_id)
        .join(it, (it.uuid == move.instance_uuid) & (it.deleted == 0) & it.hidden.is_not(True))
        .where(move.deleted == 0, move.status == "finished", move.project_id == it.project_id)
        .where(it.vm_state == vm_states.RESIZED)
    )
    answers = [rows for _, rows in cells.each_cell(lambda _, __, db: db.execute(query).all())]
    return None if None in answers else {row[0]: (row[1], row[2]) for it in answers for row in it}


def outcome(server: str, flavor: int) -> Outcome:
    """Of the server's latest resize to that flavor."""
    move, it = models.Migration, models.Instance
    query = (
        sa.select(move.status, it.instance_type_id)
        .join(it, (it.uuid == move.instance_uuid) & (it.deleted == 0))
        .where(move.instance_uuid == server, move.migration_type == "resize")
        .where(move.new_instance_type_id == flavor)
        .order_by(move.id.desc())
    )
    try:
        with cells.session_in(shelving.cell_of(server)) as session:
            status, present = session.execute(query).first() or (None, None)
    except shelving.Gone:
        return Outcome.UNDONE
    if status == "error" and present == flavor:  # it has failed late, and keeps the new flavor
        return Outcome.CONFIRMED
    return _BY_STATUS.get(status, Outcome.UNDER_WAY)
