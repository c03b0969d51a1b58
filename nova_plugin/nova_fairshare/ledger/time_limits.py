"""Carries the term that libcore gives a request, from its hold to its server."""

from collections.abc import Iterable
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.db import clock, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.engine import Document, Policy
from nova_fairshare.model import End, Hold, Need


def given(need: Need, pool: str, answer: Document) -> Document | None:
    """What a hold is to carry: the fields of a `Term`, or under "keeps" the end that stays."""
    if (need.keeps_term or need.preempted) and "booking" not in answer:
        return {"keeps": need.ends_at} if need.ends_at else None
    if not answer.get("time_limit"):
        return {} if need.unshelve else None  # which lifts the term of its last run
    if need.unshelve and "booking" in answer and answer["at_end"] == terms.DELETE:
        answer = answer | {"at_end": terms.SHELVE}  # its disk is older than this window
    term = {
        "seconds": answer["time_limit"],
        "at_end": answer["at_end"],
        "notice": answer["notice"],
        "pool": pool,
        "asked": need.time_limit,
        "flavor_max": need.max_time_limit,
        "obstacle": None
        if need.shelvable or answer["at_end"] == terms.DELETE
        else "it has a flavor that forbids it",
    }
    if "booking" not in answer:
        return term
    end, is_prepaid = answer["ends_at"], answer.get("prepaid", False)
    booking = {"id": answer["booking"], "until": end, "prepaid": is_prepaid}
    return term | {"ends_at": end, "why": "the window of its booking", "booking": booking}


def term_of(hold: Hold) -> Term | None:
    if not hold.term or "keeps" in hold.term:
        return None
    cause = terms.BOOKING if hold.booking else terms.TIME_LIMIT
    common: Document = {
        "cause": terms.SIBLINGS if hold.sibling else cause,
        "project": hold.project,
        "since": hold.taken_at,
    }
    return Term(hold.server, **common | hold.term)


def end_of_hold(hold: Hold) -> End | None:
    if hold.term and "keeps" in hold.term:
        return End(hold.term["keeps"], terms.SHELVE)
    return end_of([term]) if (term := term_of(hold)) else None


def hand_over(connection: sa.Connection, ended: Iterable[Hold]) -> None:
    """In the transaction that ends the holds, so that no term is lost in between."""
    found = {}
    for hold in sorted(ended, key=lambda each: each.taken_at):
        if hold.term == {} and not hold.sibling:
            terms.call_off(connection, [hold.server], terms.TIME_LIMIT)
        elif term := term_of(hold):
            found[term.server, term.cause] = term
    terms.put(connection, found.values(), replaces=True)


def _end(term: Term) -> End:
    """With any notice that the server is still owed."""
    if term.ends_at is None:
        return End(clock.now() + (term.seconds or 0), term.at_end)
    is_owed = term.stage in (TermStage.GIVEN, TermStage.RUNNING)
    return End(max(term.ends_at, clock.now() + term.notice if is_owed else 0), term.at_end)


def end_of(its_terms: Iterable[Term]) -> End | None:
    """The first end that will free the server's room, or that has made it preemptible."""
    stages = (*terms.ON_COURSE, TermStage.YIELDED)
    ends = [_end(term) for term in its_terms if term.stage in stages and not term.obstacle]
    return min(ends, default=None)


def keeping(need: Need, its_terms: Iterable[Term]) -> Need:
    """For a server that is resized or moved, or that returns from a preemption."""
    on_course = (term for term in its_terms if term.stage in terms.ON_COURSE)
    end = end_of(term for term in on_course if term.at_end != terms.YIELD)
    return replace(need, keeps_term=not need.preempted, ends_at=end and end.at)


def quote(
    policy: Policy,
    project: str,
    pool: str,
    asked: int | None,
    flavor_max: int | None,
    running: bool = False,
) -> Document | None:
    """What the policy now gives such a server. None if that is no time limit."""
    limits = {"time_limit": asked, "max_time_limit": flavor_max, "running": running}
    answer = policy.quote(project=project, pool=pool, **{k: v for k, v in limits.items() if v})
    return answer if answer["time_limit"] else None


def maxima(policy: Policy, project: str, flavor_max: int | None) -> dict[str, int]:
    """The longest term in each pool that has one."""
    own = {"max_time_limit": flavor_max} if flavor_max else {}
    found = (
        (pool, policy.quote(project=project, pool=pool, **own)) for pool in sorted(policy.pools)
    )
    return {pool: it["max_time_limit"] for pool, it in found if it["max_time_limit"]}
