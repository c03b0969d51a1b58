"""What a snapshot says of live migrations: who may move where, and who is on the way."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare.db import records
from nova_fairshare.engine import Document
from nova_fairshare.model import Action, Allocation

NOTE = "destinations"
CLEARING = "clearing"  # another: per drain, what it does about each server in its way

# Some values of `Allocation.unmovable`. With one of the first four, a drain still moves the server.
BY_FLAVOR = "its flavor has fairshare:migrate=false"
MOVED = "it has been moved within a day"
HAS_NOTICE = "it has a notice"
SOFT_GROUP = "it is in a server group with a soft policy"
ONLY_FOR_DRAINS = (BY_FLAVOR, MOVED, HAS_NOTICE, SOFT_GROUP)
HAS_TASK = "it has a task"
LEFT_BEHIND = "it is the room that a live migration has yet to give back"


class Destinations(NamedTuple):
    may_move: bool = True
    of_server: Mapping[str, tuple[str, ...]] = {}  # for those that have been looked up
    disabled: tuple[str, ...] = ()  # the drained hosts that are not up, but answer

    def to_json(self) -> Document:
        """Each list of hosts stands once."""
        sets: dict[tuple[str, ...], int] = {}
        numbers = {uuid: sets.setdefault(it, len(sets)) for uuid, it in self.of_server.items()}
        return {
            "may_move": self.may_move,
            "servers": numbers,
            "sets": list(map(list, sets)),
            "disabled": list(self.disabled),
        }

    @classmethod
    def read(cls, connection: sa.Connection) -> "Destinations":
        stored = records.note(connection, NOTE, cls().to_json())
        sets = list(map(tuple, stored["sets"]))
        of_server = {uuid: sets[number] for uuid, number in stored["servers"].items()}
        return cls(stored["may_move"], of_server, tuple(stored["disabled"]))


def movable(allocation: Allocation) -> bool | str | None:
    """As in a snapshot."""
    if not allocation.unmovable:
        return None
    return "drain" if allocation.unmovable in ONLY_FOR_DRAINS else False


def drain_notice(action: Action, now: float) -> Document:
    """As in a snapshot. One that has yet to be put on the server counts from now."""
    ends_in = action.detail("notice") if action.due_at is None else action.due_at - now
    return {"ends_in": ends_in} | ({} if action.is_pending else {"window": action.detail("from")})


def under_way(
    allocations: Iterable[Allocation], moves: Iterable[Action]
) -> dict[tuple[str, str], Document]:
    """The keys to add, per consumer and host, so that each server that moves counts just once.

    Nova hands the server's allocation to its migration, and then makes another on the destination.
    """
    ours = {each.server: each for each in moves}
    parts: dict[str, list[Allocation]] = defaultdict(list)
    for each in (it for it in allocations if it.project):
        if each.unmovable == LEFT_BEHIND:
            parts[str(each.moving)].append(each)
        else:
            parts[each.consumer].insert(0, each)
    found = {}
    for server, (first, *others) in parts.items():
        move = ours.get(server)
        purpose = {"moving_for": move.booking or move.request} if move else {}
        if move and first.host == move.detail("from"):
            found[first.consumer, first.host] = purpose | {"moving_to": move.detail("to")}
        for each in (it for it in others if it.unmovable == LEFT_BEHIND):
            found[each.consumer, each.host] = purpose | {"vacating": True}
    return found
