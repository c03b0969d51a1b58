"""What belongs to a group that has left the policy."""

from collections.abc import Collection

import sqlalchemy as sa

from nova_fairshare.db import clock, grants, records
from nova_fairshare.db.usage_tables import keys
from nova_fairshare.engine import Document, Policy
from nova_fairshare.model import Account, Booking, Usage
from nova_fairshare.policy import renames


def _projects(connection: sa.Connection, policy: Policy, groups: Collection[str]) -> set[str]:
    """Those of the undeclared groups that are known to be projects."""
    if not (unknown := [each for each in groups if renames.is_abandoned(policy, each, ())]):
        return set()
    recorded = connection.scalars(sa.select(keys.c.project).where(keys.c.project.in_(unknown)))
    return {*recorded, *(it.project for it in records.select(connection, Usage, project=unknown))}


def _group_of(booking: Booking) -> str | None:
    """Of an operator's booking. A member's follows its project."""
    return None if booking.project or booking.deleted_at else booking.asked.get("group")


def bookings(
    connection: sa.Connection, policy: Policy, stored: Collection[Booking]
) -> dict[str, str]:
    """The group of each of these bookings that has lost it."""
    groups = {each.id: group for each in stored if (group := _group_of(each))}
    projects = _projects(connection, policy, set(groups.values()))
    return {it: name for it, name in groups.items() if renames.is_abandoned(policy, name, projects)}


def warnings(connection: sa.Connection) -> list[Document]:
    """An account that stands at its budget has nothing to lose."""
    if not (policy := records.policy(connection, records.control(connection))):
        return []
    accounts = records.select(connection, Account, kind=["groups"]) if policy.has_budgets else []
    dated = grants.of(connection, None, int(clock.now())) if policy.has_budgets else {}
    owners = {
        "credits": [each.name for each in accounts if each.balance != each.budget],
        "grants": [name for kind, name in dated if kind == "groups"],
        "bookings": [it for each in records.select(connection, Booking) if (it := _group_of(each))],
    }
    projects = _projects(connection, policy, {it for some in owners.values() for it in some})
    return list(renames.warnings(policy, owners, projects))
