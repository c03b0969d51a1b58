"""Gives a term to each server that is due one, and has had none from a hold.

Those are servers that were running when a limit first applied, servers that bypassed the filter,
and later servers of a multi-create whose ids the filter has not recorded.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, database, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.engine import Policy
from nova_fairshare.ledger import bookings, time_limits
from nova_fairshare.model import Host
from nova_fairshare.nova_compat import cells, launches


@dataclass(frozen=True)
class Cloud:
    """What a pass has found. Nobody changes it."""

    policy: Policy
    census: cells.Census
    hosts: Mapping[str, Host]

    def pool_of(self, server: cells.Server) -> str | None:
        host = self.hosts.get(server.node or "")
        return self.policy.pool_of(tuple(host.aggregates)) if host else None

    def eased(self, term: Term, server: cells.Server) -> dict[str, Any]:
        """A change of policy may lift a time limit or make an end milder, and nothing else.

        A term that began after the launch lasts only while its pool or flavor calls for it.
        """
        is_over = term.stage in (TermStage.ENDED, TermStage.LIFTED)
        if term.is_called_off and not is_over:
            return {"stage": TermStage.LIFTED}
        if term.booking and not is_over and bookings.is_of_policy(term.booking["id"]):
            facts = {"at_end": term.sure_at_end, "booking": term.booking["id"]}
            booked = time_limits.quote(self.policy, term.project, None, **facts)
            return term.eased_to(booked["at_end"])
        pool = term.pool if term.pool in self.policy.pools else self.pool_of(server)
        if term.cause != terms.TIME_LIMIT or is_over or not pool:
            return {}
        maxima = (term.flavor_max if term.pool else None, server.terms.max_time_limit)
        flavor_max = term.flavor_max if server.resizing else min(filter(None, maxima), default=None)
        facts = {"time_limit": term.asked, "max_time_limit": flavor_max, "at_end": term.sure_at_end}
        limit = time_limits.quote(self.policy, term.project, pool, **facts)
        rest = {"flavor_max": flavor_max} if limit["time_limit"] else {"stage": TermStage.LIFTED}
        return term.eased_to(limit["at_end"]) | rest


def share_with_siblings(db: database.Database, shared: Term) -> bool:
    """For servers whose ids the filter has not recorded. False if a cell is silent."""
    if (siblings := launches.made_with(shared.server)) is None:
        return False

    def write(connection: sa.Connection) -> None:
        cause = terms.BOOKING if shared.booking else terms.TIME_LIMIT
        own = replace(shared, cause=cause, next_at=terms.AT_ONCE)
        terms.put(connection, [replace(own, server=each) for each in siblings])
        terms.delete(connection, shared)

    db.exclusively(write)
    return True


def adopt(db: database.Database, cloud: Cloud, without_term: Collection[str]) -> None:
    """Each gets a whole term from now, at whose end it is never deleted."""
    found = ((uuid, cloud.census.servers.get(uuid)) for uuid in without_term)
    running = {u: s for u, s in found if s and s.launched and s.node and not s.offloaded}
    if not (running and CONF.fairshare.enforce):
        return
    asked, now, new = launches.asked_time_limits(running), clock.now(), []
    for uuid, server in running.items():
        own = {"time_limit": asked.get(uuid), "max_time_limit": server.terms.max_time_limit}
        if not (cloud.policy.has_time_limits or any(own.values())):
            continue
        pool = cloud.pool_of(server)
        limit = time_limits.quote(cloud.policy, server.project, pool, **own, running=True)
        if pool and limit["time_limit"]:
            term = Term(uuid, terms.TIME_LIMIT, server.project, limit["at_end"], limit["notice"])
            new.append(
                replace(
                    term,
                    stage=TermStage.RUNNING,
                    seconds=limit["time_limit"],
                    ends_at=int(clock.latest()) + 1 + limit["time_limit"],
                    since=now,
                    asked=own["time_limit"],
                    flavor_max=own["max_time_limit"],
                )
            )
    if new:
        db.exclusively(lambda connection: terms.put(connection, new))
