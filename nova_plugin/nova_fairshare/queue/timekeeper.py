"""Sees terms through: starts them, gives notice, and plans their ends at a bounded rate.

Its thread also runs the driver of all actions. All that it knows is in the database,
so a new leader goes on where the last one stopped.
"""

import contextlib
import functools
import itertools
import math
import queue
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.actions import services
from nova_fairshare.actions.cause import Cause
from nova_fairshare.actions.driver import Driver
from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, database, requests, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.model import DELETE, DRAIN, IDLE, MOVE, PREEMPTION, SHELVE, STOP, Stage
from nova_fairshare.nova_compat import cells, launches, shelving
from nova_fairshare.observe import victims
from nova_fairshare.queue import (
    confirmation,
    keep_shelved,
    power_off,
    preemption_check,
    term_end,
    term_marks,
    term_review,
    term_start,
)
from nova_fairshare.queue.drain_cause import DrainCause
from nova_fairshare.queue.idle_cause import IdleCause
from nova_fairshare.queue.move_cause import MoveCause
from nova_fairshare.queue.preemption_cause import PreemptionCause
from nova_fairshare.waiting import describe, reasons

LOG = log.getLogger(__name__)

BATCH = 100
RUN_SECONDS = 1  # for reviewing terms, after which the rest is left for the next run
MAX_CLOCK_STEP = 60
SOON, LATER = 2, 30  # seconds, for a term that cannot be dealt with now


class _Ending(NamedTuple):
    term: Term
    verb: str
    obstacle: str | None


def _look_at(server: str) -> cells.Server | None:
    with contextlib.suppress(shelving.Gone):
        return shelving.look_at(server)
    return None


def _allowance(connection: sa.Connection) -> int:
    """Endings count for a minute, and while they are under way unless they are stuck."""
    stuck_since = clock.now() - CONF.fairshare.start_timeout
    under_way = (
        t for t in terms.in_stages(connection, TermStage.TAKING) if t.named_at > stuck_since
    )
    counted = {term.server for term in (*under_way, *terms.named_since(connection, 60))}
    return max(int(CONF.fairshare.max_endings_per_minute) - len(counted), 0)


class Timekeeper:
    """It runs beside the passes, which hand it values that nobody changes afterwards."""

    def __init__(self, db: database.Database) -> None:
        self._db, self._preemptions = db, PreemptionCause(db)
        self._idleness, self._drains = IdleCause(db), DrainCause(db, lambda: self._cloud)
        ends = dict.fromkeys(terms.CAUSES, term_end.TermEnd(db, lambda: self._cloud))
        causes: dict[str, Cause] = {
            PREEMPTION: self._preemptions,
            IDLE: self._idleness,
            DRAIN: self._drains,
            MOVE: MoveCause(),
            power_off.CAUSE: power_off.PowerOff(db),
            keep_shelved.CAUSE: keep_shelved.KeepShelved(db),
            confirmation.CAUSE: confirmation.Unconfirmed(),
            **ends,
        }
        self._driver = Driver(db, causes)
        self._cloud: term_start.Cloud | None = None
        self._seen = -1
        self._news: queue.SimpleQueue[Collection[str]] = queue.SimpleQueue()
        self._changed: set[str] = set()  # servers to be read from Nova
        self._unsorted: set[str] = set()  # too many for that, so they are judged by the census
        self._watching_since = math.inf
        self._grounds: object = None  # on which any server may be due a term, or lose it
        self._is_paused = True  # the last leader may have been
        self._clock_offset = clock.passed() - time.monotonic()

    @property
    def cloud(self) -> term_start.Cloud | None:
        """None until a pass has ended."""
        return self._cloud

    def follow(self, cloud: term_start.Cloud, changed: Collection[str], seen: int) -> None:
        """After each pass. `seen` is the latest write to a term that the pass knows of."""
        enforces = bool(CONF.fairshare.enforce)
        self._cloud, self._seen = cloud, seen
        if (grounds := (cloud.policy, cloud.census.aggregates_of, enforces)) != self._grounds:
            changed = (*cloud.census.servers, *changed)
        self._grounds = grounds
        if changed:
            self._news.put(changed)

    def allow(self, verdicts: preemption_check.Verdicts) -> None:
        """After each pass: the preemptions that may take their next step."""
        self._preemptions.verdicts = self._idleness.verdicts = self._drains.verdicts = verdicts

    def run(self) -> bool:
        """Return whether there is more to do right now."""
        if not (cloud := self._cloud):
            return False
        try:
            has_more = self._keep_terms(cloud)
        finally:
            is_acting = self._driver.run()
        return has_more or is_acting

    def wind_down(self) -> None:
        """While passes fail: begin nothing, and leave no server locked or powered off."""
        self._driver.run(may_begin=False)

    def _keep_terms(self, cloud: term_start.Cloud) -> bool:
        self._take_in_news()
        self._watch_clock()
        is_paused = self._db.read(terms.is_paused)
        if self._is_paused and not is_paused:
            self._db.write(terms.look_again_after_pause)
        self._is_paused = is_paused

        def read(connection: sa.Connection) -> tuple[list[Term], ...]:
            return (
                terms.due(connection, BATCH),
                terms.run_out(connection, BATCH, yields=True),
                terms.run_out(connection, BATCH, yields=False),
            )

        due, yielding, ending = found = self._db.read(read)
        if not (any(found) or self._changed or self._unsorted):
            return False
        if self._is_paused:
            for term in (*yielding, *ending):  # each gets a whole notice again after the pause
                self._advance(term, **term_end.BACK_TO_RUNNING)
        else:
            for term in yielding:
                self._guard(self._yield, term)
            self._begin(ending)
        for term in (each for each in due if each.cause == terms.SIBLINGS):
            if not self._guard(functools.partial(term_start.share_with_siblings, self._db), term):
                self._put_off(term, LATER)
        servers = list(dict.fromkeys(term.server for term in due))
        if len(due) < BATCH:
            servers += self._sort(cloud) - {*servers}
        until = time.monotonic() + RUN_SECONDS
        while servers and time.monotonic() < until:
            self._review_all(servers.pop(0))
        self._changed.update(servers)
        return bool(self._changed or self._unsorted or due)

    def _watch_clock(self) -> None:
        """With the database on this host both clocks are one, and a step cuts notices short."""
        offset = clock.passed() - time.monotonic()
        if offset > self._clock_offset + MAX_CLOCK_STEP:
            LOG.warning("The clock has jumped ahead, so all notices of ends are given again")
            self._db.exclusively(
                lambda connection: terms.renew_notices(connection, 2 * clock.latest())
            )
        self._clock_offset = offset

    def _take_in_news(self) -> None:
        if self._watching_since == math.inf:
            self._news.put(self._db.read(terms.servers))  # some may have been deleted meanwhile
            self._watching_since = clock.now()
        while not self._news.empty():
            news = self._news.get()
            (self._unsorted if len(news) > terms.BATCH else self._changed).update(news)

    def _sort(self, cloud: term_start.Cloud) -> set[str]:
        """Take some of the servers that have changed, and return those with a term to review."""
        changed = set(itertools.islice(self._changed, BATCH))
        some = changed.union(itertools.islice(self._unsorted, terms.BATCH))
        found = self._db.read(lambda connection: terms.of_servers(connection, some))
        limited = {t.server for t in found if t.cause in (terms.TIME_LIMIT, terms.BOOKING)}
        term_start.adopt(self._db, cloud, some - limited)
        self._changed -= some
        self._unsorted -= some

        def is_outdated(term: Term) -> bool:
            if not (server := cloud.census.servers.get(term.server)):
                return cloud.census.complete and not (
                    term.stage is TermStage.ENDED and term.deletes
                )
            changes = term_review.changes(term, server) | cloud.eased(term, server)
            changes.pop("obstacle", None)  # which the census does not know
            is_waiting = term.server in changed or term.stage is TermStage.GIVEN
            return is_waiting or any(getattr(term, key) != it for key, it in changes.items())

        return {term.server for term in found if is_outdated(term)}

    def _changes(self, term: Term, server: cells.Server | None) -> dict[str, Any]:
        eased = self._cloud.eased(term, server) if self._cloud and server else {}
        return term_review.changes(replace(term, **eased), server) | eased

    def _is_acted_on(self, server: str) -> bool:
        action = self._db.read(lambda connection: actions.live_on(connection, server))
        return bool(action and not action.gives_way)

    def _is_out_of_reach(self, server: str) -> bool:
        """Its cell may be the one that does not answer."""
        census = self._cloud and self._cloud.census
        return bool(census and not census.complete and server not in census.servers)

    def _advance(self, term: Term, **changes: Any) -> Term | None:
        differing = {key: value for key, value in changes.items() if getattr(term, key) != value}
        if not differing:
            return term
        return self._db.write(lambda connection: terms.advance(connection, term, **differing))

    def _put_off(self, term: Term, seconds: float) -> None:
        self._advance(term, next_at=clock.passed() + seconds)

    def _guard(self, work: Callable[[Term], Any], term: Term) -> Any:
        """One server, or one silent cell, must not hold up the others."""
        try:
            return work(term)
        except Exception:
            LOG.exception("A step of a term failed", instance_uuid=term.server)
            self._put_off(term, LATER)
        return None

    def _terms_of(self, server: str) -> list[Term]:
        found = self._db.read(lambda connection: terms.of_servers(connection, [server]))
        return [term for term in found if term.cause != terms.SIBLINGS]

    def _review_all(self, uuid: str) -> None:
        its_terms = self._terms_of(uuid)
        is_far = self._is_out_of_reach(uuid)
        is_being_taken = any(each.stage is TermStage.TAKING for each in its_terms)
        if is_far or is_being_taken or self._is_acted_on(uuid):
            for term in its_terms:
                self._put_off(term, LATER if is_far else SOON)
            return
        for term in its_terms:
            self._guard(self._review, term)

    def _review(self, found: Term) -> None:
        """The properties are written before `next_at` moves on, so that a crash loses none."""
        if shelving.is_being_scheduled(found.server):
            self._put_off(found, LATER)
            return
        server = _look_at(found.server)
        changes = self._changes(found, server)
        if any(getattr(found, key) != value for key, value in changes.items()):
            changes["next_at"] = terms.AT_ONCE
        term = self._advance(found, **changes)
        if term and server:
            term = self._move_on(term, server)
        if not term:
            return
        if server and not (server.offloaded and server.busy):  # or it gets into the config drive
            term_marks.show(term.server, self._terms_of(term.server))
        next_at = term_review.next_at(term)
        is_away = server and server.offloaded
        is_remembered = is_away and term.sure_at_end == DELETE  # for its unshelve
        if term.stage is TermStage.LIFTED and not is_remembered:
            self._forget(term)
        elif next_at is None or next_at > clock.passed():
            self._advance(term, next_at=next_at)
        elif self._is_paused and (term.stage is TermStage.RUNNING or term.is_away):
            self._advance(term, next_at=None)
        else:
            self._put_off(term, SOON)

    def _forget(self, term: Term) -> None:
        """Only once the pass has seen that it is lifted. The server may be due another."""
        if term.changed > self._seen:
            self._put_off(term, SOON / 2)
        else:
            self._db.write(lambda connection: terms.delete(connection, term))
            self._changed.add(term.server)

    def _move_on(self, term: Term, server: cells.Server) -> Term | None:
        """What the passing of time calls for. None if the term has changed meanwhile."""
        if term.stage is TermStage.GIVEN and not (server.building or server.offloaded):
            started = self._start(term, server)
            return started and self._move_on(started, server)
        next_at = term_review.next_at(term)
        if self._is_paused or next_at is None or clock.passed() < next_at:
            return term
        if term.is_away:
            return term if server.busy else self._end_while_away(term, server)
        if term.stage is TermStage.RUNNING and not (server.offloaded or server.building):
            return self._give_notice(term, server)
        return term

    def _start(self, term: Term, server: cells.Server) -> Term | None:
        """Nova's record of the launch is by another host's clock, so it serves only after an
        outage, and only within what the database's clock allows."""
        began = clock.latest()
        if term.since < self._watching_since:
            began = min(max(launches.launched_at(term.server, server) or began, term.since), began)
        ends_at = term.ends_at or math.ceil(began) + (term.seconds or 0)
        return self._advance(
            term,
            stage=TermStage.RUNNING,
            since=min(began, clock.now()),
            ends_at=ends_at,
            next_at=terms.AT_ONCE,
        )

    def _give_notice(self, term: Term, server: cells.Server) -> Term | None:
        """The whole notice counts from when it is on the server."""

        def end() -> float:
            return max(term.ends_at or 0, math.ceil(clock.latest()) + term.notice)

        others = [each for each in self._terms_of(term.server) if each.cause != term.cause]
        term_marks.show(
            term.server, [replace(term, stage=TermStage.NOTICE, ends_at=end()), *others]
        )

        def record(connection: sa.Connection) -> Term | None:
            noticed = terms.advance(
                connection, term, stage=TermStage.NOTICE, ends_at=end(), next_at=terms.AT_ONCE
            )
            if noticed:
                term_marks.notify(connection, "notice", noticed, server.user)
            return noticed

        if noticed := self._db.write(record):
            LOG.info("Notice of the end (%s)", term.why, instance_uuid=term.server)
        return noticed

    def _end_while_away(self, term: Term, server: cells.Server) -> Term | None:
        """A preempted server stays shelved, whatever its term's `at_end`."""

        def end(connection: sa.Connection) -> Term | None:
            request = requests.get(connection, describe.unshelve_id(term.server))
            if request and request.stage is not Stage.WAITING:
                return None
            over = {"is_away": False, "deletes": False, "obstacle": None, "ended_at": clock.now()}
            ended = terms.advance(connection, term, stage=TermStage.ENDED, **over)
            if ended:
                term_marks.notify(connection, "end", ended, server.user)
            if ended and request:
                requests.finish(connection, request)
            for other in terms.of_servers(connection, [term.server]) if ended else ():
                if other.is_away:
                    terms.advance(connection, other, is_away=False, next_at=terms.AT_ONCE)
            return ended

        if ended := self._db.exclusively(end):
            reasons.clear(term.server)
        return ended or term

    def _if_still_due(self, term: Term) -> cells.Server | None:
        """Its server, unless the term must first be looked at again."""
        if self._is_out_of_reach(term.server):
            self._put_off(term, LATER)
            return None
        server = _look_at(term.server)
        after = replace(term, **self._changes(term, server))
        is_same = (after.stage, after.at_end) == (term.stage, term.at_end) and not term.is_away
        is_free = not self._is_acted_on(term.server)
        if not (server and is_same and is_free and not server.offloaded):
            self._put_off(term, LATER if term.is_away else SOON)
        elif server.soft_deleted or not shelving.is_host_up(server):
            self._put_off(term, LATER)
        else:
            return server
        return None

    def _yield(self, term: Term) -> None:
        if server := self._if_still_due(term):
            self._db.write(
                lambda db: term_end.close(
                    db, term, TermStage.YIELDED, server.user, obstacle=server.obstacle
                )
            )

    def _begin(self, ending: list[Term]) -> None:
        """Check each server again, and plan its action if that could work."""
        allowance, ready = self._db.read(_allowance) if ending else 0, dict[str, _Ending]()
        for term in ending:
            if len(ready) >= allowance:
                break
            if term.server not in ready and (found := self._guard(self._prepare, term)):
                ready[term.server] = found
        try:
            could_return = preemption_check.could_return(
                [server for server, each in ready.items() if each.verb == SHELVE]
            )
        except Exception as error:
            LOG.warning("No server is shelved while nova-scheduler cannot be asked: %r", error)
            could_return = {}
        for term, verb, obstacle in ready.values():
            if verb == SHELVE and term.server not in could_return:
                self._put_off(term, LATER)
                continue
            if verb == SHELVE and not could_return[term.server]:
                verb, obstacle = STOP, victims.NO_RETURN
            self._db.exclusively(
                functools.partial(
                    term_end.plan, term=term, verb=verb, obstacle=obstacle, now=clock.now()
                )
            )

    def _prepare(self, term: Term) -> _Ending | None:
        if not (server := self._if_still_due(term)):
            return None
        deletes = term_end.may_delete(term, server)
        obstacle = None if deletes else victims.obstacle_to_shelve(server)
        verb = DELETE if deletes else STOP if obstacle else SHELVE
        if self._driver.could_work(term.server, term.project, verb):
            return _Ending(term, verb, obstacle)
        self._put_off(term, 2 * services.retry_interval())
        return None
