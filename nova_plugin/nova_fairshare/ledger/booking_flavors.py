"""What the flavor that a booking names comes to, as nova-scheduler has judged it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare.db import records
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import hardware
from nova_fairshare.model import Amounts, Hardware, Host
from nova_fairshare.policy import renames

NOTE = "booking_flavors"
MAX_PROJECTS = 10  # of a group, that are asked about

Ask = Callable[[list[list[str]]], Document]  # as `FlavorClient.of_named`


class Flavored(NamedTuple):
    name: str | None  # None if the holder has no such flavor
    resources: Amounts
    hosts: tuple[str, ...] | None  # None for any
    is_judged: bool = True


def to_json(flavors: Mapping[str, Flavored]) -> Document:
    """Each list of hosts stands once."""
    sets: dict[tuple[str, ...] | None, int] = {}
    rows = {
        key: [*it[:2], sets.setdefault(it.hosts, len(sets)), *it[3:]] for key, it in flavors.items()
    }
    return {"bookings": rows, "sets": [it and list(it) for it in sets]}


def from_json(stored: Document | None) -> dict[str, Flavored]:
    if not stored:
        return {}
    sets = [None if it is None else tuple(it) for it in stored["sets"]]
    return {
        key: Flavored(name, resources, sets[number], is_judged)
        for key, (name, resources, number, is_judged) in stored["bookings"].items()
    }


def questions(policy: Policy, asked: Document, project: str | None) -> list[list[str]]:
    """The flavor with each project that may use the room. `project` is that of a member."""
    group = project or renames.present(policy, asked["group"])
    declared = policy.document.get("groups", {}).values()
    listed = (it.strip() for each in declared for it in each.get("projects", ()))
    projects = [] if project else [it for it in listed if group in policy.lineage(it)]
    return [[each, asked["flavor"]] for each in projects[:MAX_PROJECTS] or [group]]


def judge(
    connection: sa.Connection, asked: Document, found: list[Document | None], answer: Document
) -> Flavored:
    """`found` are those of the scheduler's `answer` for the booking's questions. Its room is to
    suit all of its projects, or else the first that has any host."""
    if not (known := [each for each in found if each and each["resources"]]):
        return Flavored(None, {}, None)
    flavor = known[0]
    lists = [answer["host_sets"][it["hosts"]] for it in known if it["hosts"] is not None]
    usable = [each for each in lists if each] or [[]]
    names = sorted(set(usable[0]).intersection(*usable) or usable[0])
    wanted = Hardware(**flavor["hardware"])
    hosts = records.select(connection, Host, name=names) if hardware.depends_on_host(wanted) else []
    variants = hardware.variants(flavor, names, {it.name: replace(it, used={}) for it in hosts})
    variants.sort(key=lambda each: each[0] != asked.get("resources"))
    resources, names = next(
        iter(variants), (hardware.given_on(None, flavor["resources"], wanted), [])
    )
    is_any = not lists or len(names) == answer["host_count"] > 0
    return Flavored(flavor["name"], resources, None if is_any else tuple(names), bool(lists))
