"""Live migrations."""

from collections.abc import Iterator

import sqlalchemy as sa
from prometheus_client.core import Metric

from nova_fairshare.db import moves
from nova_fairshare.views.gauges import gauge


def collect(connection: sa.Connection) -> Iterator[Metric]:
    day = moves.last_day(connection)
    stages = {"moving": moves.live(connection), "done": day.done, "failed": day.failed}
    yield gauge(
        "moves",
        "Live migrations that are under way, or have ended within a day.",
        ["stage"],
        [([stage], len(some)) for stage, some in stages.items()],
    )
    yield gauge(
        "move_failures",
        "Moves that have failed in a row. From three on, moves have stopped.",
        [],
        [([], len(day.failures_in_a_row))],
    )
    yield gauge(
        "moves_unsettled",
        "Servers that a move has left in ERROR, or in a migration that does not end.",
        [],
        [([], len(day.unsettled))],
    )
