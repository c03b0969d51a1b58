"""What the last forecast has found for each waiting request. It is stored in a row per project."""

from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare.db import records
from nova_fairshare.model import Amounts, Outlook


class Ahead(NamedTuple):
    position: int | None
    position_in: str | None  # the pool
    expected_at: int | None
    kind: str | None  # as in `Kinds`
    resources: Amounts | None = None  # if its hosts give more than it asks of Placement, as GPUs


UNKNOWN = Ahead(None, None, None, None)


def read(connection: sa.Connection, project: str | None = None) -> dict[str, Ahead]:
    """Per request of the project, or of all."""
    among = {"project": [project]} if project else {}
    rows = records.select(connection, Outlook, **among)
    return {name: Ahead(*values) for row in rows for name, values in row.requests.items()}
