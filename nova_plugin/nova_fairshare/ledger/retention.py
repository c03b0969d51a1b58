"""The job that folds old runs, charges, preemptions and shares into sums by day. No total changes.

Each slice is one short transaction under the usage cursor's lock, and touches only rows that the
ledger has done with. So the job may be killed anywhere, and two may run at once.
"""

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, entries, preemption_sums, runs, share_sums, usage_cursor
from nova_fairshare.db.database import Database
from nova_fairshare.db.entries import DAY

LOG = log.getLogger(__name__)

INTERVAL = 3600
BUSY_INTERVAL = 0.5
BATCH = 1000


def _fold(connection: sa.Connection, keep: int) -> bool:
    """Returns whether there may be more."""
    cursor = usage_cursor.read(connection)
    before = int(clock.passed() - keep) // DAY * DAY
    # The recorder takes whatever has ended before `folded_until` as recorded.
    read_until = min((each["until"] for each in cursor.cells.values()), default=0)
    runs_before = max(min(before, (read_until - DAY) // DAY * DAY), cursor.folded_until)
    if not usage_cursor.advance(connection, cursor, folded_until=runs_before):
        return True
    books_until = entries.fold(connection, cursor.books_folded_until, before, BATCH)
    usage_cursor.advance(connection, usage_cursor.read(connection), books_folded_until=books_until)
    counts = (
        runs.fold(connection, runs_before, BATCH),
        preemption_sums.fold(connection, before, BATCH),
    )
    has_hours = share_sums.fold(connection, before)
    return has_hours or books_until < before or max(counts) >= BATCH


class Retention:
    def __init__(self, db: Database) -> None:
        self._db = db

    def run(self) -> float:
        """Do a slice of the work. Returns the seconds until the next."""
        keep = CONF.fairshare.keep_detail
        if 0 < keep < DAY:  # "90" for days, or "12m" for months; what is folded is gone for good
            LOG.warning(
                "Nothing is folded: [fairshare] keep_detail is %d seconds, and must be 0 or at "
                "least a day. Give it in days, as in 90d.",
                keep,
            )
            return INTERVAL
        has_more = keep and self._db.write(lambda connection: _fold(connection, keep))
        return BUSY_INTERVAL if has_more else INTERVAL
