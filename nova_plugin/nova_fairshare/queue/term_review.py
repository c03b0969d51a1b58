"""What becomes of a term, given its server as Nova has it now. Nothing here ends a server."""

from typing import Any

from nova_fairshare.db import clock, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.nova_compat import cells
from nova_fairshare.observe import victims
from nova_fairshare.queue import term_end

KEEP_DELETED_SECONDS = 30 * 86400  # so that its user can see where the server went
RETRY_SECONDS = 3600  # for a server that has kept its room
MAX_LEAD_SECONDS = 30

Changes = dict[str, Any]
_LIFTED: Changes = {"stage": TermStage.LIFTED}


def notice_at(term: Term) -> float:
    """A little early, so that the whole notice fits before the end even if a pass is slow."""
    return (term.ends_at or 0) - term.notice - min(max(term.notice / 2, 2), MAX_LEAD_SECONDS)


def _retry_at(term: Term) -> float:
    return term.named_at + RETRY_SECONDS - clock.now() + clock.passed()


def next_at(term: Term) -> float | None:
    """When time alone changes it. The end of a notice is found by its stage."""
    if term.is_away and term.stage in terms.ON_COURSE:
        return None if term.at_end == terms.YIELD else term.ends_at
    if term.stage is TermStage.RUNNING:
        return notice_at(term)
    if term.stage in terms.OVERDUE:
        return (
            retry if (retry := _retry_at(term)) > clock.passed() else clock.passed() + RETRY_SECONDS
        )
    if term.stage is TermStage.ENDED and term.deletes:
        return (term.ended_at or 0) + KEEP_DELETED_SECONDS
    return None


def changes(term: Term, server: cells.Server | None) -> Changes:
    """For a server that no action has begun on."""
    if not server:
        is_kept = term.stage is TermStage.ENDED and clock.passed() < (next_at(term) or 0)
        return {} if is_kept else _LIFTED
    if server.building or (server.offloaded and server.busy) or term.stage is TermStage.LIFTED:
        return {}
    if server.offloaded:
        return {} if term.is_away or term.stage is TermStage.ENDED else _LIFTED
    if term.stage is TermStage.ENDED or not server.launched:
        return _LIFTED
    found: Changes = {"is_away": False}
    if term.stage is TermStage.YIELDED:
        return found | {"obstacle": server.obstacle}
    if victims.is_protected(server, None) and term.stage is not TermStage.GIVEN:
        return found | {"stage": TermStage.SPARED, "obstacle": None}
    if term.stage is TermStage.SPARED or term_end.is_restarted(term, server):
        found |= term_end.BACK_TO_RUNNING
    elif term.stage in terms.OVERDUE:
        is_hopeless = term.stage is TermStage.STOPPED and victims.obstacle_to_shelve(server)
        is_idle_now = term.obstacle == victims.BUSY and not term_end.is_busy(server)
        is_due = is_idle_now or (_retry_at(term) <= clock.passed() + 1 and not is_hopeless)
        return found | ({"stage": TermStage.NOTICE} if is_due else {})
    if term.stage is TermStage.NOTICE and term.ended_at:
        return found  # a second try, which keeps its obstacle until it is over
    if server.soft_deleted:
        return found
    is_deleted = term.sure_at_end == terms.DELETE
    return found | {"obstacle": None if is_deleted else victims.obstacle_to_shelve(server)}
