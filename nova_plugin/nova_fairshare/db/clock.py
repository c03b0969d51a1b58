"""One clock for all hosts: the database's. Every time that is stored or compared is by it.

Any clock can be wrong, the database's too. So what cannot be undone waits for `passed()`.
"""

import datetime
import time
from typing import NamedTuple

import sqlalchemy as sa

PRECISION = 1  # seconds; where the clocks agree this well, this host's gives the fractions
MEASURE_INTERVAL = 5
LEAP = 60  # NTP mends less than this, so a larger step forward may be a fault,
DOUBT_SECONDS = 3600  # and an operator has this long to set the clock back

_NOW = {
    "mysql": "UTC_TIMESTAMP(6)",
    "mariadb": "UTC_TIMESTAMP(6)",
    "sqlite": "strftime('%Y-%m-%d %H:%M:%f', 'now')",
}


class _Reading(NamedTuple):
    """Each clock is kept as its lead over `time.monotonic()`, which never jumps."""

    at: float
    host: float
    database: float
    trusted: float  # the database's, before any leap that is still in doubt
    trusted_at: float


_last: _Reading | None = None
_undone_leaps = 0


def follow(connection: sa.Connection) -> None:
    """Read the database's clock now and then, and at once when this host's has jumped."""
    global _last, _undone_leaps
    last, before = _last, time.monotonic()
    host = time.time() - before
    is_fresh = last and before - last.at < MEASURE_INTERVAL and abs(host - last.host) < PRECISION
    if is_fresh or connection.dialect.name not in _NOW:
        return
    query = sa.select(sa.literal_column(_NOW[connection.dialect.name], sa.DateTime))
    theirs = connection.execute(query).scalar_one().replace(tzinfo=datetime.timezone.utc)
    least, most = theirs.timestamp() - time.monotonic(), theirs.timestamp() - before
    known = (host, last.database) if last else (host,)
    database = next((it for it in known if least - PRECISION <= it <= most + PRECISION), most)
    if last and database > last.trusted + LEAP and before < last.trusted_at + DOUBT_SECONDS:
        _last = last._replace(at=before, host=host, database=database)
    else:
        _undone_leaps += bool(last and last.database > last.trusted + LEAP >= database)
        _last = _Reading(before, host, database, database, before)


def undone_leaps() -> int:
    """How often this process has seen the database's clock leap ahead, and then be set right."""
    return _undone_leaps


def now() -> float:
    """Until the first transaction, this host's time."""
    return time.monotonic() + _last.database if _last else time.time()


def passed() -> float:
    """The time that has surely come, since this host's clock says so too. The database may be on
    this host, so a leap of both clocks counts only once it has lasted."""
    return min(time.monotonic() + _last.trusted, time.time()) if _last else time.time()


def latest() -> float:
    """The later of the two clocks. A term or a notice that counts from this is never short."""
    return max(now(), time.time())


def from_host(moment: float) -> float:
    """Converts a time by this host's clock."""
    return moment + _last.database - _last.host if _last else moment


def setting() -> float:
    """A number that changes by as much as the clock jumps, and not as time passes."""
    return now() - time.monotonic()
