"""The terms of servers: when each is to end, why, and how far its ending has got.

A server has a row for each cause. Writing one is all that it takes: the queue service shows the
end on the server, gives the whole notice, and then plans an action. The notice is the term's own,
since several terms may give theirs at once, for days, while the server is preempted.

    given -> running -> notice -> taking -> ended, or stopped, or failed
                           +----> yielded
"""

import enum
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, records, tables
from nova_fairshare.db.tables import extensions
from nova_fairshare.db.tables import terms as table

TIME_LIMIT, BOOKING, BUDGET = "time_limit", "booking", "budget"
OPERATOR = "operator"
CAUSES = (TIME_LIMIT, BOOKING, BUDGET, OPERATOR)
SIBLINGS = "siblings"  # not the server's own, but for the rest of its multi-create
YIELD, SHELVE, DELETE = "yield", "shelve", "delete"
AT_ONCE = 0.0
BATCH = 500


class TermStage(str, enum.Enum):
    GIVEN = "given"  # the server has yet to launch
    RUNNING = "running"
    NOTICE = "notice"
    TAKING = "taking"  # it has a live action
    ENDED = "ended"  # it is shelved or deleted
    YIELDED = "yielded"  # it runs on as a preemptible server
    STOPPED = "stopped"  # because it cannot be shelved
    FAILED = "failed"  # it could not even be stopped
    SPARED = "spared"  # while an operator's lock is on it
    LIFTED = "lifted"  # the row goes once nothing of it is left on the server


ON_COURSE = (TermStage.GIVEN, TermStage.RUNNING, TermStage.NOTICE, TermStage.TAKING)
OVERDUE = (TermStage.STOPPED, TermStage.FAILED)


@dataclass(frozen=True)
class Term:
    """Its times stay by the database's clock, except `named_at`."""

    server: str
    cause: str
    project: str
    at_end: str
    notice: int  # seconds
    stage: TermStage = TermStage.GIVEN
    ends_at: float | None = None
    seconds: int | None = None  # as given, if it runs from the launch
    since: float = 0  # when it was given, and then when it began
    why: str = "its time limit"  # for people
    pool: str | None = None  # these three make a time limit; None follows the server's pool
    asked: int | None = None
    flavor_max: int | None = None
    is_away: bool = False  # the server is preempted, and keeps this term for its return
    is_called_off: bool = False  # too late; it is lifted if the server keeps its room after all
    obstacle: str | None = None  # why its end will not free its room
    ended_at: float | None = None
    named_at: float = 0  # when it last planned an action,
    deletes: bool = False  # and whether that deletes
    next_at: float | None = AT_ONCE  # when the queue service is to look at it again
    changed: int = 0  # the ledger's count of writes
    booking: dict[str, Any] | None = None  # as `Hold.window`
    snapshot: str | None = None  # that holds the disk of the shelved server
    policy_at_end: str | None = None  # where its user has chosen to delete it

    @property
    def booked_room(self) -> dict[str, Any] | None:
        """As `Hold.booking`."""
        return None if not self.booking or self.booking.get("is_beside") else self.booking

    @property
    def user_deletes(self) -> bool:
        return self.at_end == DELETE and self.policy_at_end is not None

    @property
    def sure_at_end(self) -> str:
        """Its user can take back a delete, so no plan counts on that."""
        return str(self.policy_at_end) if self.user_deletes else self.at_end

    def eased_to(self, at_end: str) -> dict[str, Any]:
        """The change for a setting that is now `at_end`. A user's own choice stands."""
        return {"policy_at_end" if self.user_deletes else "at_end": at_end}

    @property
    def action(self) -> str:
        """What its end does to the server, as far as that is known."""
        is_decided = self.stage in (TermStage.TAKING, TermStage.ENDED)
        if self.obstacle and self.at_end != YIELD and not self.user_deletes:
            return "stop"
        return SHELVE if is_decided and not self.deletes else self.at_end


def _read(connection: sa.Connection, query: sa.Select[Any]) -> list[Term]:
    rows = connection.execute(query).mappings()
    return [Term(**{**row, "stage": TermStage(row["stage"])}) for row in rows]


def _where(*conditions: Any) -> sa.Select[Any]:
    return sa.select(*(table.c[each.name] for each in fields(Term))).where(*conditions)


def _to_row(term: Term) -> dict[str, Any]:
    return vars(term) | {"stage": term.stage.value}


def _stamp(connection: sa.Connection) -> int:
    """Take the ledger's lock, so that stamps are committed in their order."""
    control = tables.control
    connection.execute(control.update().values(writes=control.c.writes + 1))
    return int(connection.execute(sa.select(control.c.writes)).scalar_one())


def of_servers(
    connection: sa.Connection, servers: Iterable[str], for_update: bool = False
) -> list[Term]:
    listed, found = list(servers), []
    for first in range(0, len(listed), BATCH):
        query = _where(table.c.server.in_(listed[first : first + BATCH]))
        found += _read(connection, query.with_for_update() if for_update else query)
    return found


def of_project(connection: sa.Connection, project: str | None) -> list[Term]:
    """None stands for every project."""
    return _read(connection, _where(sa.true() if project is None else table.c.project == project))


def projects(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(table.c.project).distinct()))


def next_servers(
    connection: sa.Connection, among: list[str] | None, after: str, limit: int
) -> list[str]:
    """Of those that have a term to show, `among` these projects, in the order of their ids."""
    query = (
        sa.select(table.c.server)
        .distinct()
        .where(
            table.c.server > after,
            table.c.stage != TermStage.LIFTED.value,
            table.c.cause != SIBLINGS,
            sa.true() if among is None else table.c.project.in_(among),
        )
    )
    return list(connection.scalars(query.order_by(table.c.server).limit(limit)))


def time_limit(connection: sa.Connection, server: str) -> Term | None:
    found = (each for each in of_servers(connection, [server]) if each.cause == TIME_LIMIT)
    return next((each for each in found if each.stage is not TermStage.LIFTED), None)


def changed_since(connection: sa.Connection, count: int) -> list[Term]:
    return _read(connection, _where(table.c.changed > count))


def servers(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(table.c.server)))


def due(connection: sa.Connection, limit: int) -> list[Term]:
    """The index on `next_at` is the heap of due times, so this costs the same for any number."""
    return _read(
        connection, _where(table.c.next_at <= clock.passed()).order_by(table.c.next_at).limit(limit)
    )


def run_out(connection: sa.Connection, limit: int, yields: bool) -> list[Term]:
    """Those whose notice has run out, longest ago first."""
    query = _where(
        table.c.stage == TermStage.NOTICE.value,
        table.c.ends_at <= clock.passed(),
        table.c.next_at.is_(None),
        table.c.at_end == YIELD if yields else table.c.at_end != YIELD,
    )
    return _read(connection, query.order_by(table.c.ends_at).limit(limit))


def in_stages(connection: sa.Connection, *stages: TermStage) -> list[Term]:
    return _read(connection, _where(table.c.stage.in_([stage.value for stage in stages])))


def with_cause(connection: sa.Connection, cause: str) -> list[Term]:
    return _read(connection, _where(table.c.cause == cause))


def overdue(connection: sa.Connection) -> list[Term]:
    """Those whose server keeps its room, also while it has a second notice or a second try."""
    is_again = table.c.stage.in_([TermStage.NOTICE.value, TermStage.TAKING.value]) & (
        table.c.obstacle.is_not(None) & (table.c.named_at > table.c.since)
    )
    is_over = table.c.stage.in_([stage.value for stage in OVERDUE])
    return _read(connection, _where(is_over | is_again).order_by(table.c.server))


def longest_delay(connection: sa.Connection) -> float:
    is_told = table.c.stage.in_([TermStage.NOTICE.value, TermStage.TAKING.value])
    is_waiting = is_told & table.c.ended_at.is_(None)
    query = sa.select(sa.func.min(table.c.ends_at)).where(is_waiting, ~table.c.is_away)
    end: float | None = connection.scalar(query)
    return max(clock.now() - end, 0) if end else 0


def named_since(connection: sa.Connection, seconds_ago: float) -> list[Term]:
    return _read(connection, _where(table.c.named_at >= clock.now() - seconds_ago))


def count(connection: sa.Connection) -> dict[tuple[str, TermStage], int]:
    """Per project and stage."""
    key = (table.c.project, table.c.stage)
    rows = connection.execute(sa.select(*key, sa.func.count()).group_by(*key))
    return {(project, TermStage(stage)): number for project, stage, number in rows}


def _is_unchanged(term: Term) -> Any:
    it = table.c
    return (it.server == term.server) & (it.cause == term.cause) & (it.changed == term.changed)


def advance(connection: sa.Connection, term: Term, **changes: Any) -> Term | None:
    """Compare and set. So of an extension and a notice or an end, only the first takes effect."""
    if changes.keys() != {"next_at"}:
        changes["changed"] = _stamp(connection)
    new = replace(term, **changes)
    values = {name: value for name, value in _to_row(new).items() if name in changes}
    is_ours = connection.execute(table.update().where(_is_unchanged(term)), values).rowcount
    return new if is_ours else None


def look_again(connection: sa.Connection, server: str) -> None:
    connection.execute(table.update().filter_by(server=server).values(next_at=AT_ONCE))


def look_again_after_pause(connection: sa.Connection) -> None:
    """At the terms that fell due in it, and have been left alone since."""
    is_left = table.c.next_at.is_(None) & (
        (table.c.stage == TermStage.RUNNING.value) | table.c.is_away
    )
    connection.execute(table.update().where(is_left).values(next_at=AT_ONCE))


def renew_notices(connection: sa.Connection, ending_by: float) -> None:
    """Have a whole notice given again, where the one that was given cannot be relied on."""
    is_chosen = (table.c.stage == TermStage.NOTICE.value) & (table.c.ends_at <= ending_by)
    values = {"stage": TermStage.RUNNING.value, "ended_at": None, "next_at": AT_ONCE}
    connection.execute(table.update().where(is_chosen).values(changed=_stamp(connection), **values))


def delete(connection: sa.Connection, term: Term) -> None:
    if connection.execute(table.delete().where(_is_unchanged(term))).rowcount and (
        term.cause == TIME_LIMIT or not of_servers(connection, [term.server])
    ):
        connection.execute(extensions.delete().filter_by(server=term.server))


def put(connection: sa.Connection, new: Collection[Term], replaces: bool = False) -> None:
    """Unless it `replaces`, a term that a server has for the same cause stays as it is."""
    if not new:
        return
    stamp = _stamp(connection)
    rows = {(term.server, term.cause): replace(term, changed=stamp) for term in new}
    for old in of_servers(connection, {term.server for term in new}, for_update=True):
        if (key := (old.server, old.cause)) not in rows:
            continue
        if replaces or old.stage is TermStage.LIFTED:
            rows[key] = replace(rows[key], named_at=old.named_at)
            connection.execute(table.delete().where(_is_unchanged(old)))
        else:
            del rows[key]
    if rows:
        connection.execute(table.insert(), [_to_row(term) for term in rows.values()])


def set_end(
    connection: sa.Connection,
    projects: Mapping[str, str],
    cause: str,
    ends_at: float,
    notice: int,
    why: str,
    at_end: str = SHELVE,
) -> None:
    """Give running servers an end, unless they have one for that cause. No user can extend it.

    `projects` has the project of each server. `why` is a phrase such as "its budget is empty".
    """
    have = {
        term.server
        for term in of_servers(connection, projects)
        if term.cause == cause and term.stage is not TermStage.LIFTED
    }
    common: dict[str, Any] = {"ends_at": ends_at, "since": clock.now(), "why": why}
    put(
        connection,
        [
            Term(server, cause, project, at_end, notice, TermStage.RUNNING, **common)
            for server, project in projects.items()
            if server not in have
        ],
    )


def call_off(connection: sa.Connection, servers: Iterable[str], cause: str) -> None:
    """Lift their terms for that cause. A server that Nova has been told to take is still taken."""
    over = (TermStage.ENDED, TermStage.LIFTED)
    wanted = [
        t for t in of_servers(connection, servers) if t.cause == cause and t.stage not in over
    ]
    if wanted:
        _stamp(connection)
    for term in of_servers(connection, {each.server for each in wanted}, for_update=True):
        if term.cause == cause and term.stage not in over:
            stage = term.stage if term.stage is TermStage.TAKING else TermStage.LIFTED
            advance(connection, term, stage=stage, is_called_off=True, next_at=AT_ONCE)


def servers_with(connection: sa.Connection, cause: str) -> dict[str, str]:
    """The project of each server that has a term for that cause which `call_off` would lift."""
    over = [TermStage.ENDED.value, TermStage.LIFTED.value]
    query = sa.select(table.c.server, table.c.project).filter_by(cause=cause)
    return {
        row.server: row.project
        for row in connection.execute(query.where(table.c.stage.not_in(over)))
    }


def pause(connection: sa.Connection) -> dict[str, Any]:
    """Who has paused all endings and preemptions, when and why. Empty if nobody has."""
    found: dict[str, Any] = records.note(connection, "pause", {})
    return found


def is_paused(connection: sa.Connection) -> bool:
    return not CONF.fairshare.enforce or bool(pause(connection))
