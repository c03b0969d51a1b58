"""Wakes the leader when a request is parked or moves on, or when Nova writes to a server.

It costs one small query per database, and asks nothing of compute nodes. What it misses, the next
sweep finds.
"""

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import requests
from nova_fairshare.db.database import Database
from nova_fairshare.nova_compat import cells

INTERVAL = 0.1
WINDOW = 3  # seconds; Nova's times have no fractions


class Watcher:
    def __init__(self, db: Database, wake: Callable[[], None]) -> None:
        self.cells: list[Any] | None = None  # None while another service leads
        self.is_urgent = False  # whether any request waits for a server to end
        self._db, self._wake = db, wake
        self._connections: dict[str, sa.Connection] = {}
        self._rows: dict[str, set[Any]] = {}

    def watch_requests(self, stop: threading.Event) -> None:
        while not stop.wait(INTERVAL):
            if self.cells is not None:
                self._look("", self._db.engine, requests.CHANGES)
        self._close("")

    def watch_cells(self, stop: threading.Event) -> None:
        """On a thread of its own, since a cell may hang."""
        looked_at, watched = 0.0, set[str]()
        while not stop.wait(INTERVAL):
            if self.is_urgent or not 0 < time.time() - looked_at < CONF.fairshare.poll_interval:
                since = min(max(looked_at, time.time() - cells.OVERLAP), time.time())
                query, looked_at = cells.lately_changed(since - WINDOW), time.time()
                for cell in self.cells or ():
                    watched.add(cell.uuid)
                    self._look(cell.uuid, functools.partial(cells.engine_of, cell), query)
        for name in watched:
            self._close(name)

    def _look(self, name: str, engine: Callable[[], sa.Engine], query: str) -> None:
        """Through the driver, on a connection that stays open, so that it is one round trip."""
        try:
            if name not in self._connections:
                self._connections[name] = engine().connect()
                self._connections[name].execution_options(isolation_level="AUTOCOMMIT")
            with contextlib.closing(self._connections[name].connection.cursor()) as cursor:
                cursor.execute(query)
                rows = set(cursor.fetchall())
        except Exception:  # a pass reports any outage
            self._close(name)
            return
        if not rows <= self._rows.get(name, set()):
            self._wake()
        self._rows[name] = rows

    def _close(self, name: str) -> None:
        if connection := self._connections.pop(name, None):
            connection.invalidate()  # it may be broken, so it does not go back to the pool
            connection.close()
