"""Sets every clock of a process that will run the in-process cloud."""

import datetime
import time

import sqlalchemy as sa
from oslo_utils import timeutils


def set_to(moment):
    """They run on from there. Call it before Nova is imported, which binds the functions."""
    ago, real_time, real_utcnow = time.time() - moment, time.time, timeutils.utcnow
    time.time = lambda: real_time() - ago
    timeutils.utcnow = lambda *args, **kw: real_utcnow(*args, **kw) - datetime.timedelta(0, ago)

    @sa.event.listens_for(sa.Engine, "connect")
    def set_the_databases_clock(connection, _):
        connection.create_function("strftime", 2, lambda *_: timeutils.utcnow().isoformat(" "))
