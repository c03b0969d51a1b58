"""The `fairshare:` scheduler hints, which any user may set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nova_fairshare import engine

PREFIX = "fairshare:"
POOL = PREFIX + "pool"
MAX_WAIT = PREFIX + "max_wait"
GROUP_SIZE = PREFIX + "group_size"
MAX_LENGTH = 255
MAX_GROUP_SIZE = 1_000_000

# Nova sets this for a rebuild, which skips Placement and most filters.
CHECK_TYPE = "_nova_check_type"


class BadHint(ValueError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"The scheduler hint {name[:60]!r} {cause}.")


@dataclass(frozen=True)
class Hints:
    pool: str | None = None
    max_wait: int | None = None
    group_size: int | None = None


def parse(hints: Mapping[str, Sequence[str]]) -> Hints:
    """Read hints as Nova keeps them, a list of values per name."""
    ours: dict[str, str] = {}
    for given, values in hints.items():
        name = given.lower()
        if name == CHECK_TYPE:
            raise BadHint(given, "is for Nova's own use")
        if not name.startswith(PREFIX):
            continue
        if name not in (POOL, MAX_WAIT, GROUP_SIZE):
            raise BadHint(given, f"is not known; the hints are {POOL}, {MAX_WAIT} and {GROUP_SIZE}")
        if len(values) != 1 or name in ours:
            raise BadHint(name, "must have one value")
        ours[name] = values[0].strip()
        if not (0 < len(ours[name]) <= MAX_LENGTH and ours[name].isprintable()):
            raise BadHint(name, f"must have 1 to {MAX_LENGTH} printable characters")
    try:
        max_wait = engine.duration(ours[MAX_WAIT]) if MAX_WAIT in ours else None
    except ValueError as error:
        raise BadHint(MAX_WAIT, f"is {error}") from None
    size = ours.get(GROUP_SIZE)
    if size and not (size.isdecimal() and 1 <= int(size) <= MAX_GROUP_SIZE):
        raise BadHint(GROUP_SIZE, f"must be a whole number from 1 to {MAX_GROUP_SIZE}")
    return Hints(ours.get(POOL), max_wait, int(size) if size else None)


def parse_stored(hints: Mapping[str, Sequence[str]]) -> Hints:
    """For a server that exists. Its hints cannot be changed, so a bad one must not strand it."""
    try:
        return parse(hints)
    except BadHint:
        return Hints()
