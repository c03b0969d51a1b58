"""What people are told of a term: the server's properties, and notifications."""

from collections.abc import Sequence

import sqlalchemy as sa

from nova_fairshare.db import outbox, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.nova_compat import shelving, text
from nova_fairshare.nova_compat.shelving import AT_END_KEY, ENDS_KEY, NOTICE_KEY, TERM_PHRASE
from nova_fairshare.views.columns import timestamp

_TOLD = (TermStage.NOTICE, TermStage.TAKING)
_FUTURE = {
    "shelve": "to be shelved",
    "delete": "to be deleted",
    "stop": "to be stopped",
    "yield": "to become preemptible",
}


def about_snapshot(image: str | None) -> str:
    return f"; the protected image {image} is its only disk until then" if image else ""


def _notice(term: Term) -> str | None:
    cannot = f"; it cannot be shelved, because {term.obstacle}" if term.obstacle else ""
    if term.user_deletes:
        cannot = "; 'openstack fairshare server keep' takes that back"
    if term.stage in _TOLD:
        when = f"at {timestamp(term.ends_at or 0)}, {TERM_PHRASE}s ({term.why})"
        advice = "; 'openstack fairshare server extend' asks for more time"
        rest = cannot or (advice if term.cause == terms.TIME_LIMIT else "")
        return f"{_FUTURE[term.action]} {when}{rest}"
    when = f"at {timestamp(term.ended_at or 0)}, {TERM_PHRASE}ed ({term.why})"
    disk = about_snapshot(term.snapshot)
    return {
        TermStage.ENDED: f"shelved {when}; unshelve it to use it again{disk}",
        TermStage.YIELDED: f"became preemptible {when}",
        TermStage.STOPPED: f"stopped {when}{cannot}",
        TermStage.FAILED: f"overdue since {timestamp(term.ends_at or 0)}, {TERM_PHRASE}ed{cannot}",
    }.get(term.stage)


def wanted(its_terms: Sequence[Term]) -> dict[str, str | None]:
    """The properties that say when and how the server ends. None for one that it must not have."""
    on_course = [term for term in its_terms if term.stage in terms.ON_COURSE]
    end = min((term.ends_at for term in on_course if term.ends_at), default=None)
    deletes = any(term.at_end == terms.DELETE for term in on_course)
    return {
        ENDS_KEY: timestamp(end) if end else None,
        AT_END_KEY: terms.DELETE if deletes else None,
    }


def show(server: str, its_terms: Sequence[Term]) -> None:
    """Write the properties that differ. Another notice is only replaced by one of a coming end."""
    ordered = sorted(its_terms, key=lambda term: (term.stage not in _TOLD, term.ends_at or 0))
    notice = next(filter(None, (_notice(term) for term in ordered if not term.is_away)), None)
    present = shelving.marks(server)
    values = wanted(its_terms)
    theirs = present.get(NOTICE_KEY, "")
    is_news = theirs.startswith("not unshelved") or (theirs and shelving.DUE_KEY in present)
    if TERM_PHRASE in theirs or (notice and not is_news):
        values[NOTICE_KEY] = notice and text.for_nova(notice)
    elif notice and ordered[0].stage in _TOLD:
        values[NOTICE_KEY] = text.for_nova(notice)
    if differing := {key: value for key, value in values.items() if present.get(key) != value}:
        shelving.mark(server, differing)


def notify(connection: sa.Connection, event: str, term: Term, user: str | None) -> None:
    outbox.add(
        connection,
        f"term.{event}",
        "1.0",
        server_id=term.server,
        project_id=term.project,
        user_id=user,
        cause=term.cause,
        why=term.why,
        action=term.action,
        ends_at=timestamp(term.ends_at or 0),
        obstacle=term.obstacle,
    )
