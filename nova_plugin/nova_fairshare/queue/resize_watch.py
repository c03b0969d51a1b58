"""The job that cuts a server's term once its resize to a lower maximum has been confirmed."""

import functools
import math

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, records, term_cuts, terms
from nova_fairshare.db.database import Database
from nova_fairshare.db.term_cuts import Cut
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.engine import Policy
from nova_fairshare.ledger import time_limits
from nova_fairshare.model import Hold
from nova_fairshare.nova_compat import resizes
from nova_fairshare.nova_compat.resizes import Outcome

LOG = log.getLogger(__name__)

_OVER = (TermStage.ENDED, TermStage.YIELDED, TermStage.LIFTED)


def _cut(connection: sa.Connection, policy: Policy, term: Term, cut: Cut) -> None:
    pool = cut.pool if cut.pool in policy.pools else None
    facts = {
        "at_end": term.sure_at_end,
        "booking": term.booking and term.booking["id"],
        "running": True,
    }
    limit = time_limits.quote(policy, term.project, pool, time_limit=cut.seconds, **facts)
    changes = term.eased_to(limit["at_end"]) | {"pool": pool, "next_at": terms.AT_ONCE}
    if (ends_at := math.ceil(clock.latest()) + cut.seconds) < (term.ends_at or 0):
        # A notice that has been given named a later end.
        stage = TermStage.RUNNING if term.stage is TermStage.NOTICE else term.stage
        changes |= {"ends_at": ends_at, "notice": limit["notice"], "stage": stage}
    terms.advance(connection, term, **changes)


def _apply(connection: sa.Connection, cut: Cut) -> None:
    """It waits for a term that is still on a hold, or has yet to begin."""
    policy = records.policy(connection, records.control(connection))
    its_terms = [
        term
        for term in terms.of_servers(connection, [cut.server])
        if term.cause in (terms.TIME_LIMIT, terms.BOOKING) and term.stage not in _OVER
    ]
    is_early = any(term.stage is TermStage.GIVEN for term in its_terms)
    if not policy or is_early or records.select(connection, Hold, server=[cut.server]):
        return
    for term in its_terms if term_cuts.delete(connection, cut) else ():
        _cut(connection, policy, term, cut)


class ResizeWatch:
    def __init__(self, db: Database) -> None:
        self._db = db

    def run(self) -> float:
        for cut in self._db.read(term_cuts.select):
            try:
                self._follow(cut)
            except Exception as error:
                LOG.warning("Its resize cannot be followed: %r", error, instance_uuid=cut.server)
        return max(float(CONF.fairshare.poll_interval), 1)

    def _follow(self, cut: Cut) -> None:
        """A resize that is left unconfirmed for the whole new maximum counts as confirmed."""
        outcome = resizes.outcome(cut.server, cut.flavor)
        is_left = outcome is Outcome.UNCONFIRMED and clock.passed() > cut.since + cut.seconds
        if outcome is Outcome.UNDONE:
            self._db.write(functools.partial(term_cuts.delete, cut=cut))
        elif outcome is Outcome.CONFIRMED or is_left:
            self._db.exclusively(functools.partial(_apply, cut=cut))
