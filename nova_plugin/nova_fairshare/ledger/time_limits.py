"""Carries the term that libcore gives a request, from its hold to its server."""

from collections.abc import Container, Iterable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import clock, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.engine import Document, Policy
from nova_fairshare.model import End, Hold, Need


def _kept_end(need: Need) -> float | None:
    """A server that a drain has shelved has what was left of its time limit, from its return."""
    resumed = clock.now() + need.time_limit if need.preempted and need.time_limit else None
    return min(filter(None, (need.ends_at, resumed)), default=None)


def request_facts(need: Need) -> Document:
    """The keys of a snapshot's request that are about its term."""
    is_new = not (need.unshelve or need.keeps_term)
    facts: Document = {
        "shelvable": None if need.shelvable else False,
        "last_at_end": need.last_at_end if is_new else need.last_at_end or terms.SHELVE,
    }
    kept: Document = {}
    if need.keeps_term or need.preempted:
        kept["ends_in"] = (end := _kept_end(need)) and max(end - clock.now(), 1)
    else:
        facts |= {
            "time_limit": need.time_limit,
            "min_time_limit": need.min_time_limit,
            "max_time_limit": need.max_time_limit,
            "cut_time_limit": (need.unshelve and bool(need.time_limit or need.min_time_limit))
            or None,
            "not_before": need.not_before,
            "user_deletes": need.user_deletes or None,
        }
    return kept | {key: value for key, value in facts.items() if value is not None}


def given(need: Need, pool: str, answer: Document, position: int = 0) -> Document | None:
    """What the hold of a request's server is to carry: the fields of a `Term`, or under "keeps"
    the end that stays."""
    if (need.keeps_term or need.preempted) and "booking" not in answer:
        frees_room = need.shelvable or answer.get("at_end") == terms.DELETE
        return {"keeps": kept} if (kept := _kept_end(need)) and frees_room else None
    if not answer.get("time_limit"):
        return {} if need.unshelve else None  # which lifts the term of its last run
    is_users_choice = need.min_time_limit and "ends_at" in answer and "booking" not in answer
    term = {
        "seconds": answer["time_limit"],
        "at_end": answer["at_end"],
        "notice": answer["notice"],
        "pool": pool,
        "asked": need.time_limit or (answer["time_limit"] if is_users_choice else None),
        "flavor_max": need.max_time_limit,
        "obstacle": None
        if need.shelvable or answer.get("policy_at_end", answer["at_end"]) == terms.DELETE
        else "it has a flavor that forbids it",
    }
    term |= {"policy_at_end": answer["policy_at_end"]} if "policy_at_end" in answer else {}
    term |= {"ends_at": answer["ends_at"]} if "ends_at" in answer else {}
    if "booking" not in answer:
        return term
    term["why"] = "the window of its booking"
    if not (room := answer["rooms"][position] if "rooms" in answer else answer):
        window = {"id": answer["booking"], "until": answer["ends_at"], "prepaid": False}
        return term | {"booking": window | {"is_beside": True}}
    booking = {"id": room["booking"], "until": answer["ends_at"], "prepaid": room["prepaid"]}
    return term | {"booking": booking | ({"is_members": True} if room.get("is_members") else {})}


def term_of(hold: Hold) -> Term | None:
    if not hold.term or "keeps" in hold.term:
        return None
    cause = terms.BOOKING if hold.window else terms.TIME_LIMIT
    common: Document = {
        "server": hold.server,
        "cause": terms.SIBLINGS if is_unnamed(hold) else cause,
        "project": hold.project,
        "since": hold.taken_at,
    }
    return Term(**common | hold.term)


def is_unnamed(hold: Hold) -> bool:
    """For a later server of a multi-create, whose id the filter has not recorded."""
    return hold.sibling and "server" not in (hold.term or ())


def has_got_room(hold: Hold, allocated: Container[str]) -> bool:
    """Whether the server that is to get the hold's term has an allocation, for all one knows."""
    return is_unnamed(hold) or (hold.term or {}).get("server", hold.server) in allocated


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
        return End(clock.now() + (term.seconds or 0), term.sure_at_end)
    is_owed = term.stage in (TermStage.GIVEN, TermStage.RUNNING)
    return End(max(term.ends_at, clock.now() + term.notice if is_owed else 0), term.sure_at_end)


def end_of(its_terms: Iterable[Term]) -> End | None:
    """The first end that will free the server's room, or that has made it preemptible."""
    stages = (*terms.ON_COURSE, TermStage.YIELDED)
    ends = [_end(term) for term in its_terms if term.stage in stages and not term.obstacle]
    return min(ends, default=None)


def keeping(need: Need, its_terms: Iterable[Term]) -> Need:
    """For a server that is resized or moved, or that returns from a preemption."""
    on_course = (term for term in its_terms if term.stage in terms.ON_COURSE)
    end = end_of(term for term in on_course if term.sure_at_end != terms.YIELD)
    last = end and end.at_end
    return replace(need, keeps_term=not need.preempted, ends_at=end and end.at, last_at_end=last)


def unshelving(need: Need, its_terms: Iterable[Term]) -> Need:
    """With what the terms of its last run said. A budget's says nothing about deleting."""
    said = {
        term.sure_at_end for term in its_terms if term.cause in (terms.TIME_LIMIT, terms.BOOKING)
    }
    return replace(need, unshelve=True, last_at_end=said.pop() if len(said) == 1 else None)


def quote(policy: Policy, project: str, pool: str | None, **facts: Any) -> Document:
    """What the policy now gives a server with those of `fs_quote`'s facts that are set."""
    known = {key: value for key, value in (facts | {"pool": pool}).items() if value}
    return policy.quote(project=project, **known)


def cut(policy: Policy, need: Need, pool: str, old_pool: str, old_max: int | None) -> int | None:
    """The most that is left of a term after a resize to that pool, if the resize cuts it."""
    origin = {"pool": old_pool} | ({"max_time_limit": old_max} if old_max else {})
    facts = {"max_time_limit": need.max_time_limit, "from": origin}
    seconds: int | None = quote(policy, need.project, pool, **facts)["cut_to"]
    return seconds


def maxima(policy: Policy, project: str, flavor_max: int | None) -> dict[str, int]:
    """The longest term in each pool that has one."""
    found = (
        (pool, quote(policy, project, pool, max_time_limit=flavor_max))
        for pool in sorted(policy.pools)
    )
    return {pool: it["max_time_limit"] for pool, it in found if it["max_time_limit"]}
