"""The `fairshare:` scheduler hints, which any user may set."""

import contextlib
import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from oslo_utils import timeutils

from nova_fairshare import engine

PREFIX = "fairshare:"
POOL = PREFIX + "pool"
MAX_WAIT = PREFIX + "max_wait"
GROUP_SIZE = PREFIX + "group_size"
TIME_LIMIT = PREFIX + "time_limit"
MIN_TIME_LIMIT = PREFIX + "min_time_limit"
NOT_BEFORE = PREFIX + "not_before"
AT_END = PREFIX + "at_end"
ON_POWEROFF = PREFIX + "on_poweroff"
TOGETHER = PREFIX + "together"
NAMES = (
    *(POOL, MAX_WAIT, GROUP_SIZE, TIME_LIMIT, MIN_TIME_LIMIT, NOT_BEFORE),
    *(AT_END, ON_POWEROFF, TOGETHER),
)
CHOICES = {AT_END: ("delete",), ON_POWEROFF: ("shelve", "delete"), TOGETHER: ("true", "false")}
TIMES = (MAX_WAIT, TIME_LIMIT)
MAX_LENGTH = 255
MAX_GROUP_SIZE = 1_000_000

# Nova sets this for a rebuild, which skips Placement and most filters.
CHECK_TYPE = "_nova_check_type"


class BadHint(ValueError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"The scheduler hint {name[:60]!r} {cause}.")
        self.name = name


@dataclass(frozen=True)
class Hints:
    pool: str | None = None
    max_wait: int | None = None
    group_size: int | None = None
    time_limit: int | None = None
    not_before: int | None = None  # seconds since the epoch
    has_capital_m: bool = False  # in a stored time limit, which is read as minutes
    deletes_at_end: bool = False
    on_poweroff: str | None = None
    together: bool = True
    min_time_limit: int | None = None


def moment(text: str) -> int:
    """A time in ISO 8601, which is in UTC unless it has an offset."""
    with contextlib.suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-\d\d-\d\d", text):
            return math.ceil(timeutils.parse_isotime(text.upper()).timestamp())
    raise ValueError("not a time such as 2027-03-09T09:00Z or 2027-03-09T10:00+01:00")


def as_text(unix_time: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(unix_time))


def _read(ours: Mapping[str, str], name: str, read: Callable[[str], int]) -> int | None:
    try:
        return read(ours[name]) if name in ours else None
    except ValueError as error:
        raise BadHint(name, f"is {error}") from None


def term(text: str) -> int:
    if not (seconds := engine.duration(text)):
        raise ValueError("0, and a term must be longer")
    return seconds


def parse(hints: Mapping[str, Sequence[str]], is_stored: bool = False) -> Hints:
    """Read hints as Nova keeps them, a list of values per name."""
    ours: dict[str, str] = {}
    for given, values in hints.items():
        name = given.lower()
        if name == CHECK_TYPE:
            raise BadHint(given, "is for Nova's own use")
        if not name.startswith(PREFIX):
            continue
        if name not in NAMES:
            raise BadHint(given, f"is not known; the hints are {', '.join(NAMES)}")
        if len(values) != 1 or name in ours:
            raise BadHint(name, "must have one value")
        ours[name] = values[0].strip()
        if not (0 < len(ours[name]) <= MAX_LENGTH and ours[name].isprintable()):
            raise BadHint(name, f"must have 1 to {MAX_LENGTH} printable characters")
    has_capital_m = "M" in ours.get(TIME_LIMIT, "")
    ours |= {name: ours[name].lower() for name in TIMES if is_stored and name in ours}
    for name in ours.keys() & CHOICES.keys():
        ours[name] = ours[name].lower()
        if ours[name] not in CHOICES[name]:
            raise BadHint(name, f"must be {' or '.join(CHOICES[name])}")
    size = ours.get(GROUP_SIZE)
    if size and not (size.isdecimal() and 1 <= int(size) <= MAX_GROUP_SIZE):
        raise BadHint(GROUP_SIZE, f"must be a whole number from 1 to {MAX_GROUP_SIZE}")
    longest, shortest = _read(ours, TIME_LIMIT, term), _read(ours, MIN_TIME_LIMIT, term)
    if longest and shortest and shortest > longest:
        raise BadHint(MIN_TIME_LIMIT, f"is longer than {TIME_LIMIT}")
    return Hints(
        ours.get(POOL),
        _read(ours, MAX_WAIT, engine.duration),
        int(size) if size else None,
        longest,
        _read(ours, NOT_BEFORE, moment),
        has_capital_m,
        deletes_at_end=AT_END in ours,
        on_poweroff=ours.get(ON_POWEROFF),
        together=ours.get(TOGETHER) != "false",
        min_time_limit=shortest,
    )


def parse_stored(hints: Mapping[str, Sequence[str]]) -> Hints:
    """For a server that exists. Its hints cannot be changed, so a bad one must not strand it."""
    try:
        return replace(parse(hints, is_stored=True), not_before=None, deletes_at_end=False)
    except BadHint:
        return Hints()
