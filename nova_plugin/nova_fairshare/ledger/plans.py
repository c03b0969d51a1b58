"""The keys of a plan that the queue service reads. docs/formats.md says what each means."""

import json
from typing import TypedDict

from nova_fairshare.engine import Document
from nova_fairshare.model import Amounts


class Start(TypedDict):
    """Its other keys give the term, which `time_limits` reads."""

    id: str
    pool: str
    hosts: list[str]


class Refusal(TypedDict):
    id: str
    reason: str
    detail: str


class Wait(Refusal, total=False):
    position: int
    position_in: str | None
    expected_in: int | None
    pool: str  # with `kept`, if victims are making room for it
    kept: list[str]


Victim = TypedDict("Victim", {"id": str, "for": str, "cause": str, "notice": float})
Move = TypedDict("Move", {"id": str, "from": str, "to": str, "for": str, "begins": bool})
Reservation = TypedDict(
    "Reservation", {"for": str, "pool": str, "hosts": list[str], "age": float, "room": Document}
)


class Pool(TypedDict):
    hosts: int
    capacity: Amounts
    used: Amounts
    held: Amounts
    unlent: Amounts
    groups: Document  # with `known_totals`: each a digest, or a digest and the figures


class _Always(TypedDict):
    start: list[Start]
    wait: list[Wait]
    refuse: list[Refusal]
    preempt: list[Victim]
    move: list[Move]
    reservations: list[Reservation]
    bookings: list[Document]
    pools: dict[str, Pool]
    credits: dict[str, dict[str, Document]]
    carried: Document
    again_in: float | None
    warnings: list[str]
    warning_details: list[Document]


class Plan(_Always, total=False):
    deficits: Document


def parse(text: bytes) -> Plan:
    plan: Plan = json.loads(text)
    return plan
