"""Live migrations as they are shown, and the servers that cannot have one."""

from collections.abc import Iterable

import sqlalchemy as sa

from nova_fairshare.db import moves, tables
from nova_fairshare.engine import Document
from nova_fairshare.ledger.moves import HAS_NOTICE, HAS_TASK, LEFT_BEHIND, MOVED
from nova_fairshare.model import Action, ActionStage
from nova_fairshare.views.columns import Column, named, timestamp

MOVES = [
    Column("Began", "began_at"),
    named("Server", "server"),
    named("Project", "project"),
    Column("From", "from"),
    Column("To", "to"),
    Column("Stage", "stage"),
    Column("Cause", "cause", name="cause_text"),
    Column("Deadline", "deadline", if_any=True),
    Column("Obstacle", "obstacle", if_any=True),
]
UNMOVABLE = [
    named("Server", "server"),
    named("Project", "project"),
    Column("Host", "host"),
    Column("Obstacle", "obstacle"),
]


def rows(found: Iterable[Action]) -> list[Document]:
    return [
        {
            "began_at": timestamp(each.named_at),
            "server": each.server,
            "project": each.project,
            **{key: each.detail(key) for key in ("from", "to")},
            "stage": "moving" if each.stage is ActionStage.ACTING else each.stage.value,
            "cause": each.why,
            "for": each.booking or each.request,
            "deadline": timestamp(each.lease_until) if each.is_live and each.lease_until else None,
            "obstacle": each.obstacle,
        }
        for each in found
    ]


def unmovable(connection: sa.Connection) -> list[Document]:
    """Running servers in pools with `migrate` and on drained hosts, but for passing causes."""
    it, passing = tables.allocations.c, (HAS_NOTICE, HAS_TASK, LEFT_BEHIND, MOVED)
    query = sa.select(it.consumer.label("server"), it.project, it.host)
    query = query.add_columns(it.unmovable.label("obstacle")).order_by(it.host, it.consumer)
    found = query.where(it.unmovable.not_in(passing), it.is_stopped.is_not(True))
    return [dict(row) for row in connection.execute(found).mappings()]


def warnings(connection: sa.Connection) -> list[str]:
    day = moves.last_day(connection)
    found = [
        f"the server {it.server} needs a look after its move: {it.obstacle}" for it in day.unsettled
    ]
    if projects := day.stopped_projects:
        failures, where = (
            day.failures_in_a_row,
            "" if day.are_stopped_for_all else f" in {min(projects)}",
        )
        found.append(
            f"moves have stopped{where} after {len(failures)} failures in a row, for a day or "
            f"until 'nova-fairshare resume'; the last was {failures[-1].server}: "
            f"{failures[-1].obstacle}"
        )
    return found
