"""A cloud's history as the rows of a trace: one for each create, unshelve and resize.

The rows are made of runs. Those of the servers that Nova still has are worked out afresh, so they
reach back before the record began, and up to this second. The record adds the archived servers.
"""

import functools
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, preemptions, records, runs
from nova_fairshare.db.runs import Run
from nova_fairshare.db.usage_cursor import Cursor
from nova_fairshare.engine import Document, Policy
from nova_fairshare.extra_specs import Terms
from nova_fairshare.ledger import time_limits
from nova_fairshare.model import ActionStage, Host
from nova_fairshare.nova_compat import archive, cells, instance_actions, launches, sizes, trace
from nova_fairshare.observe.runs import Follower, Labels

COLUMNS = ("submit", "lifetime", "project", "user", "time_limit", "price_factor", "preemptible")

_FROM_THE_START = Cursor(0, 0, 0, 0, 0, {}, "", 0)


@dataclass
class Record:
    """What our tables know. Without them, there is only Nova."""

    policy: Policy = field(default_factory=lambda: engine.load_policy(engine.EMPTY))
    hosts: list[Host] = field(default_factory=list)
    runs: dict[str, list[Run]] = field(default_factory=dict)  # per server
    returns: dict[str, list[float]] = field(default_factory=dict)  # when each was named as a victim

    @classmethod
    def read(cls, connection: sa.Connection, since: int) -> "Record":
        found = cls(hosts=records.select(connection, Host))
        found.policy = records.policy(connection, records.control(connection)) or found.policy
        for run in runs.between(connection, since, 2**62, {}):
            found.runs.setdefault(run.server, []).append(run)
        for each in preemptions.select(connection, since):
            if each.stage is ActionStage.DONE and each.was_running:
                found.returns.setdefault(each.server, []).append(each.named_at)
        return found


def _requests(own: list[Run], preempted_at: Collection[float]) -> list[list[Run]]:
    """A server's runs, by the request that they served. A return from a preemption is none, since
    a simulation preempts by itself."""
    found: list[list[Run]] = []
    for run in own:
        last = found[-1][-1] if found else None
        goes_on = last and last.key.resources == run.key.resources
        if last and goes_on and run.wait is not None:
            goes_on = any(last.started_at <= at < (last.ended_at or 0) + 1 for at in preempted_at)
        if goes_on:
            found[-1].append(run)
        else:
            found.append([run])
    return found


class Export:
    def __init__(self, record: Record, since: int) -> None:
        self._record, self._since, self._now = record, since, int(clock.passed())
        self._labels = Labels(record.policy, record.hosts)
        self._quote = functools.cache(functools.partial(time_limits.quote, record.policy))
        self.never_ran = 0

    def _time_limit(self, first: Run, asked: int | None, most: int | None, ran: int) -> int | None:
        """What it would have had to ask for. None where the policy's own term would do."""
        pool = first.key.pool if first.key.pool in self._record.policy.pools else None
        term = self._quote(first.key.project, pool, time_limit=asked, max_time_limit=most)
        if term["time_limit"] and ran > term["time_limit"] + CONF.fairshare.shelve_time:
            return int(min(ran, term["max_time_limit"] or ran))  # it has been extended
        return term["time_limit"] if asked or most else None

    def _row(self, served: list[Run], asked: int | None, known: sizes.Sizes | None) -> Document:
        first, since = served[0], self._since
        terms = known.terms(first.server, first.flavor) if known else Terms()
        ran = sum((it.ended_at or self._now) - max(it.started_at, since) for it in served)
        resources: Document = json.loads(first.key.resources)
        return resources | {
            "submit": max(first.started_at - (first.wait or 0), since),
            "lifetime": served[-1].ended_at and max(ran, 0),
            "project": first.key.project,
            "user": first.key.user,
            "time_limit": self._time_limit(first, asked, terms.max_time_limit, ran),
            "price_factor": terms.price_factor,
            "preemptible": int(terms.preemptible),
        }

    def _rows(
        self,
        found: Mapping[str, list[Run]],
        servers: Mapping[str, cells.Server],
        known: sizes.Sizes,
    ) -> Iterator[Document]:
        asked = launches.asked_time_limits(list(found))
        for uuid in sorted(found):
            own = [it for it in found[uuid] if it.ended_at is None or it.ended_at >= self._since]
            for served in _requests(own, self._record.returns.get(uuid, ())):
                yield self._row(served, asked.get(uuid), known if uuid in servers else None)

    def _follow(
        self, servers: Mapping[str, cells.Server], known: sizes.Sizes
    ) -> dict[str, list[Run]]:
        found = {}
        for uuid, history in sorted(instance_actions.histories(servers).items()):
            size_with = functools.partial(known.of, uuid)
            follower = Follower(uuid, servers[uuid], None, self._labels, size_with, _FROM_THE_START)
            found[uuid] = follower.follow(history, self._now)
            self.never_ran += not found[uuid]
        return found

    def rows(self) -> Iterator[Document]:
        archived = dict(self._record.runs)
        for servers in trace.servers(self._since):
            known = sizes.Sizes(servers)
            yield from self._rows(self._follow(servers, known), servers, known)
            for uuid in servers:
                archived.pop(uuid, None)
        shadows = archive.find(list(archived), [each.uuid for each in cells.mappings()])
        known = sizes.Sizes(shadows)
        for batch in cells.batches(sorted(archived)):
            yield from self._rows({uuid: archived[uuid] for uuid in batch}, shadows, known)
