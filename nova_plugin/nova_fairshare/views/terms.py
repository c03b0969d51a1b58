"""The servers that have a term, or that one has ended."""

from collections import defaultdict

import sqlalchemy as sa

from nova_fairshare.db import clock, extensions, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.engine import Document
from nova_fairshare.views import unused
from nova_fairshare.views.columns import timestamp
from nova_fairshare.views.filters import Filter

STATES = (
    *("starting", "running", "notice", "ending", "preempted", "protected"),
    *("shelved", "deleted", "stopped", "overdue", "preemptible", "warned", "idle"),
)
_STATE_OF = {
    TermStage.GIVEN: "starting",
    TermStage.TAKING: "ending",
    TermStage.ENDED: "shelved",
    TermStage.YIELDED: "preemptible",
    TermStage.FAILED: "overdue",
    TermStage.SPARED: "protected",
}


def state(term: Term) -> str:
    if term.stage is TermStage.ENDED and term.deletes:
        return "deleted"
    return "preempted" if term.is_away else _STATE_OF.get(term.stage, term.stage.value)


def _detail(term: Term) -> str:
    if term.obstacle and not term.user_deletes:
        return f"cannot be shelved: {term.obstacle}"
    if state(term) == "shelved":
        return "it keeps its quota and its snapshot"
    if term.stage is TermStage.SPARED:
        return "an operator has locked it"
    return "" if term.cause == terms.TIME_LIMIT else term.why


def _row(term: Term, extended_by: str | None) -> Document:
    is_on_course = term.stage in terms.ON_COURSE
    end = term.ends_at if is_on_course else term.ended_at or term.ends_at
    left = max(round(end - clock.now()), 0) if end else term.seconds
    return {
        "server": term.server,
        "project": term.project,
        "state": state(term),
        "ends_at": end and timestamp(end),
        "left": left if is_on_course else None,
        "at_end": term.action,
        "cause": term.cause,
        "extended_by": extended_by,
        "detail": _detail(term),
        **unused.BLANK,
    }


def servers(connection: sa.Connection, project: str | None) -> list[Document]:
    """A row per server, soonest end first. Without a project, those of all."""
    others = unused.servers(connection, None if project is None else [project])
    return _rows(connection, terms.of_project(connection, project), others)


def page(connection: sa.Connection, wanted: Filter, after: str, limit: int) -> list[Document]:
    """The same for the next servers by their ids."""
    projects = None if wanted.project is None else [wanted.project]
    if wanted.group:
        known = projects or {*terms.projects(connection), *unused.projects(connection)}
        projects = list(filter(wanted.has_project, known))
    with_terms = terms.next_servers(connection, projects, after, limit)
    some = sorted({*with_terms, *unused.servers(connection, projects, after)})[:limit]
    return of_servers(connection, some)


def of_servers(connection: sa.Connection, some: list[str]) -> list[Document]:
    return _rows(connection, terms.of_servers(connection, some), some)


def _rows(connection: sa.Connection, found: list[Term], others: list[str]) -> list[Document]:
    by_server = defaultdict(list)
    for term in found:
        if term.stage is not TermStage.LIFTED and term.cause != terms.SIBLINGS:
            by_server[term.server].append(term)
    first = (
        min(its, key=lambda term: (term.stage not in terms.ON_COURSE, term.ends_at or 0))
        for its in by_server.values()
    )
    who = extensions.latest_by(connection, list(by_server))
    ordered = sorted(first, key=lambda term: (term.ends_at or 0, term.server))
    rows = {term.server: _row(term, who.get(term.server)) for term in ordered}
    unused.add(connection, rows, others)
    return list(rows.values())


def overdue(connection: sa.Connection) -> list[Document]:
    """Those that keep their room although their term is over, also during a renewed notice."""
    return [_row(term, None) for term in terms.overdue(connection)]


def pause(connection: sa.Connection) -> str | None:
    """In words, if endings and preemptions are paused."""
    if not (paused := terms.pause(connection)):
        return None
    reason = f": {paused['reason']}" if paused["reason"] else ""
    since = f"since {timestamp(paused['at'])} by {paused['by']}"
    return f"endings and preemptions are paused {since}{reason}"
