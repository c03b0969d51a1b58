"""Takes the holds of a request that libcore has admitted."""

import uuid
from collections.abc import Iterable
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.db import records
from nova_fairshare.engine import Document
from nova_fairshare.ledger import time_limits
from nova_fairshare.model import Hold, Need, ServerGroup


def make(
    need: Need,
    pool: str,
    places: Iterable[tuple[str, str | None]],
    paid: float,
    now: float,
    answer: Document,
    request: str | None = None,
) -> list[Hold]:
    """`places` has a server and its host. The filter knows only the first server's id."""
    return [
        Hold(
            id=str(uuid.uuid4()),
            server=server,
            project=need.project,
            user=need.user,
            pool=pool,
            host=host,
            resources=need.resources,
            taken_at=now,
            request=request,
            sibling=position > 0 and not request,
            price_factor=need.price_factor,
            paid=paid,
            server_group=need.group,
            term=time_limits.given(need, pool, answer, position),
        )
        for position, (server, host) in enumerate(places)
    ]


def renew(connection: sa.Connection, taken: list[Hold], now: float) -> None:
    """Give the holds new ids, so that nothing that was observed before now can end them."""
    records.delete(connection, Hold, taken)
    records.insert(
        connection, Hold, (replace(hold, id=str(uuid.uuid4()), taken_at=now) for hold in taken)
    )


def note_start(connection: sa.Connection, group: ServerGroup, answer: Document, now: float) -> None:
    """Record that members of the group are starting, so that others leave them room."""
    started = replace(group, size=answer.get("group_size"), started_at=now)
    records.put(connection, ServerGroup, [started])


def name_sibling(connection: sa.Connection, hold_id: str, server: str) -> None:
    """Record which later server of a multi-create is to get the hold's term."""
    found = records.select(connection, Hold, id=[hold_id])
    named = [replace(hold, term=hold.term | {"server": server}) for hold in found if hold.term]
    records.put(connection, Hold, named)
