"""Sends the stored notifications in their order. One that a crash interrupts is sent again."""

import functools

from nova_fairshare.conf import CONF
from nova_fairshare.db import database, outbox
from nova_fairshare.nova_compat import notifications

BATCH = 100


class Outbox:
    def __init__(self, db: database.Database) -> None:
        self._db = db

    def run(self) -> float:
        """Return the seconds until the next look."""
        found = self._db.read(lambda connection: outbox.oldest(connection, BATCH))
        for each in found:
            notifications.deliver(each.event, each.version, **each.data)
            self._db.write(functools.partial(outbox.delete, number=each.id))
        return 0 if found else float(CONF.fairshare.poll_interval)
