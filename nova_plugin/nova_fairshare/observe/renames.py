"""Gives the observed hosts their aggregates under the names that the policy knows them by."""

from dataclasses import replace

from nova_fairshare.db import records
from nova_fairshare.db.database import Database
from nova_fairshare.engine import Policy
from nova_fairshare.model import Host
from nova_fairshare.observe.observer import Observation
from nova_fairshare.policy import aggregates


def apply(db: Database, seen: Observation, published: Policy | None, policy: Policy) -> Observation:
    before = db.read(lambda connection: records.note(connection, aggregates.NOTE, {}))
    memberships = seen.census.aggregates_of
    known = aggregates.follow(before, seen.census.aggregates, published, policy)
    # What has happened so far is priced by the published policy, which needs its own names.
    lapsed = aggregates.lapsed(before, policy)

    def renamed(host: Host) -> Host:
        own = memberships.get(host.service_host, [])
        names = {*aggregates.names(known, own), *(lapsed[u] for u, _ in own if u in lapsed)}
        return host if sorted(names) == host.aggregates else replace(host, aggregates=sorted(names))

    return replace(seen, hosts=[renamed(host) for host in seen.hosts], aggregates=known)
