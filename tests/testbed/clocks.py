"""Moves the clocks of this process and of its SQLite databases. Nova's own timestamps stay true."""

import contextlib
import time
from unittest import mock

import sqlalchemy as sa

from nova_fairshare.db import clock


def _follow():
    with (
        mock.patch.object(clock, "MEASURE_INTERVAL", 0),
        sa.create_engine("sqlite://").begin() as db,
    ):
        clock.follow(db)


@contextlib.contextmanager
def wrong(host=0, database=0):
    """Each jumps ahead by so many seconds, and is set right afterwards."""
    before = clock.time
    own = mock.Mock(spec=time, monotonic=time.monotonic, time=lambda: before.time() + host)
    query = f"strftime('%Y-%m-%d %H:%M:%f', {clock._NOW['sqlite']}, '{database:+f} seconds')"
    _follow()
    try:
        with mock.patch.object(clock, "time", own), mock.patch.dict(clock._NOW, sqlite=query):
            _follow()
            yield
    finally:
        with mock.patch.object(clock, "DOUBT_SECONDS", 0):
            _follow()


@contextlib.contextmanager
def advanced(seconds):
    """As if so much time had passed. Uses may be nested, and add up."""
    with mock.patch.object(clock, "DOUBT_SECONDS", 0), wrong(seconds, seconds):
        yield
