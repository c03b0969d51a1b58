"""A drain as the cause of a shelve: a preemption whose server is first in line afterwards, and
whose time limit stands still while it is away."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.actions import outcome
from nova_fairshare.db import clock, database, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.ledger import time_limits
from nova_fairshare.model import Action, ActionStage, Request
from nova_fairshare.nova_compat import cells
from nova_fairshare.nova_compat.victim import Victim
from nova_fairshare.observe import victims
from nova_fairshare.queue.preemption_cause import PreemptionCause
from nova_fairshare.queue.term_start import Cloud
from nova_fairshare.views.columns import timestamp


def _is_time_limit(term: Term) -> bool:
    return term.cause == terms.TIME_LIMIT and term.stage in terms.ON_COURSE


def _is_left_off(action: Action, server: cells.Server) -> bool:
    """A guest that has obeyed its notice by powering off is still shelved, and brought back."""
    return server.outlasts_a_reboot and not outcome.has_obeyed(action, Victim(action.server))


class DrainCause(PreemptionCause):
    def __init__(self, db: database.Database, cloud: Callable[[], Cloud | None]) -> None:
        super().__init__(db)
        self._cloud = cloud

    def is_needless(self, action: Action) -> bool:
        cloud = self._cloud()
        server = cloud and cloud.census.servers.get(action.server)
        return bool(server and _is_left_off(action, server))

    def fit(self, action: Action, server: cells.Server) -> Action | None:
        if _is_left_off(action, server):
            return replace(action, stage=ActionStage.WITHDRAWING)
        is_barred = victims.is_protected(server, action) or victims.obstacle_to_shelve(server)
        return None if is_barred or server.in_transit else action

    def notice_seconds(self, action: Action) -> float:
        return float(action.detail("notice"))

    def notice(self, action: Action) -> str:
        when = timestamp(action.due_at or 0)
        return f"to be shelved at {when}, because {action.why}; it then returns by itself"

    def announce(self, connection: sa.Connection, action: Action, user: str | None) -> None:
        """The notice of a term's end, which may be a delete, is put back over this one."""
        super().announce(connection, action, user)
        terms.look_again(connection, action.server)

    def _what_happened(self, action: Action) -> str:
        return f"shelved at {timestamp(action.due_at or 0)}, for the maintenance of its host"

    def _way_back(self, action: Action, victim: Victim) -> Request:
        request, its_terms = super()._way_back(action, victim), self._terms_of(action)
        ends = [it.ends_at for it in its_terms if _is_time_limit(it) and it.ends_at]
        if ends and ends[0] > clock.now():
            others = time_limits.end_of(it for it in its_terms if not _is_time_limit(it))
            left = math.ceil(ends[0] - clock.now())
            need = replace(request.need, time_limit=left, ends_at=others and others.at)
            request = replace(request, need=need)
        return replace(request, promoted=True)

    def _while_away(self, term: Term, request: Request) -> dict[str, Any]:
        """Like a new one, the term runs from the next launch."""
        if not (_is_time_limit(term) and (left := request.need.time_limit)):
            return super()._while_away(term, request)
        given = {"stage": TermStage.GIVEN, "ends_at": None, "seconds": left, "since": clock.now()}
        return given | {"is_away": True}
