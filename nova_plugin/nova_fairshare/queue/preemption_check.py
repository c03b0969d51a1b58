"""Asks Nova whether it would take each preempting request, with exactly the victims gone."""

import functools
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

import oslo_messaging
from oslo_log import log

from nova_fairshare.actions.cause import Verdict
from nova_fairshare.db import clock, database, preemptions, requests, terms
from nova_fairshare.model import Action, ActionStage, Request, Stage
from nova_fairshare.nova_compat import rpc
from nova_fairshare.observe.observer import Observation
from nova_fairshare.waiting.parked import Parked

LOG = log.getLogger(__name__)

ANSWER_SECONDS = 10
VERDICT_SECONDS = 30  # after which a pass that hangs lets no more servers be taken
RETURN_SECONDS = 20  # the scheduler first reads every host


def _subject(action: Action) -> tuple[object, ...]:
    return action.id, action.stage, action.verb, action.request


@dataclass(frozen=True)
class Verdicts:
    """What one pass has found, for the thread that acts."""

    found: Mapping[tuple[object, ...], Verdict] = field(default_factory=dict)
    until: float = 0  # by the monotonic clock

    def on(self, action: Action) -> Verdict:
        is_fresh = time.monotonic() < self.until
        return self.found.get(_subject(action), Verdict.WAIT) if is_fresh else Verdict.WAIT


def could_return(servers: list[str]) -> dict[str, bool]:
    """Whether the filters would pass each one's unshelve anywhere, as far as there was time."""
    if not servers:
        return {}
    answers = rpc.ask_scheduler("hosts", RETURN_SECONDS, servers=servers)["answers"]
    return {server: bool(answer["hosts"]) for server, answer in answers.items()}


def _is_about_to_act(record: Action) -> bool:
    return record.stage in (ActionStage.PLANNED, ActionStage.ACTING) and not record.token


def _is_shelved(victim: Action) -> bool:
    return not victim.deletes and victim.server in victim.leaving


def find_refusals(
    seen: Observation, waiting: list[Request], gone: list[str], moved: Mapping[str, str]
) -> tuple[set[str], dict[str, str]]:
    """Takes the servers in `gone` off their hosts, and puts each of the `moved` on another. Gives
    the kept hosts on which any of the requests would fail, and the filter that refuses each server.
    """
    hosts, kind_of, eligibility = seen.hosts, seen.kinds.of_request, seen.eligibility
    places = [
        (server, hosts[name], kind_of[each.id])
        for each in waiting
        for server, name in zip(each.servers, each.kept or (), strict=False)
    ]
    by_filters: dict[str, str] = rpc.ask_scheduler(
        "refusals",
        ANSWER_SECONDS + (len(places) + len(moved)) // 10,
        places=[
            *((server, hosts[name].provider) for server, name in moved.items()),
            *((server, host.provider) for server, host, _ in places),
        ],
        gone=gone,
    )
    refused, kinds = set(), defaultdict[str, list[str]](list)
    for server, host, kind in places:
        kinds[host.name].append(kind)
        has_room = eligibility.has_room(kinds[host.name], seen.trees[host.provider], gone)
        if by := by_filters.get(server) or ("" if has_room else "Placement"):
            message = "No room is made on %s, because %s would refuse the request there"
            LOG.info(message, host.name, by, instance_uuid=server)
            eligibility.note_refusal(kind, host, by)
            refused.add(host.name)
    return refused, by_filters


class PreemptionCheck:
    """For one pass, and never while the ledger's lock is held.

    The next round plans without a host that Nova has refused, and so spares the victims on it.
    """

    def __init__(self, db: database.Database, seen: Observation, parked: Parked) -> None:
        self._db, self._seen, self._parked = db, seen, parked
        self._eligibility, self._is_nova_silent = seen.eligibility, False
        self._could_start = functools.cache(lambda it: rpc.ask_conductor(it, ANSWER_SECONDS))

    @functools.cached_property
    def _recent(self) -> list[Action]:
        """Read once, since the driver may lock a victim at any moment."""
        return self._db.read(lambda db: preemptions.select(db, clock.now()))

    def verdicts(self) -> Verdicts:
        asked = [] if self._db.read(terms.is_paused) else filter(_is_about_to_act, self._recent)
        found = {_subject(each): self._judge(each) for each in asked}
        return Verdicts(MappingProxyType(found), time.monotonic() + VERDICT_SECONDS)

    def _judge(self, victim: Action) -> Verdict:
        """Whether the victim may get its notice, or be taken."""
        if not self._is_wanted(victim):
            return Verdict.WAIT
        if victim.prior_lock is not None:  # it is being taken, and only its task has yet to end
            return Verdict.GO_ON
        try:
            if not (victim.booking or self._could_start(victim.request)):
                return Verdict.WAIT
            if not _is_shelved(victim):
                return Verdict.GO_ON
            if victim.server not in self._could_return:
                return Verdict.WAIT
            return Verdict.GO_ON if self._could_return[victim.server] else Verdict.NO_RETURN
        except oslo_messaging.MessagingException as error:
            LOG.warning("Nothing is preempted while Nova cannot be asked: %r", error)
            self._is_nova_silent = True
            return Verdict.WAIT

    def _is_wanted(self, victim: Action) -> bool:
        """A booking has no request that Nova could be asked about."""
        if self._is_nova_silent or self._eligibility.filters.is_scheduler_down:
            return False
        return bool(victim.booking) or victim.request in self._accepted

    @functools.cached_property
    def _could_return(self) -> dict[str, bool]:
        """One question for all the victims of this pass."""
        return could_return(
            [
                each.server
                for each in self._recent
                if _is_about_to_act(each) and _is_shelved(each) and each.prior_lock is None
                if self._is_wanted(each)
            ]
        )

    @functools.cached_property
    def _accepted(self) -> set[str]:
        kept = [each.id for each in self._parked.others() if each.kept]
        preempting = [
            each
            for each in self._db.read(lambda db: requests.select_some(db, kept))
            if each.kept
            and each.stage is Stage.WAITING
            and not (each.over_quota or each.on_hold)
            and self._seen.kinds.get(each.id)
        ]
        try:
            gone = preemptions.leaving(self._recent)
            refused, _ = find_refusals(self._seen, preempting, list(gone), {})
        except Exception as error:
            LOG.warning("Nothing is preempted while nova-scheduler cannot be asked: %r", error)
            return set()
        return {each.id for each in preempting if refused.isdisjoint(each.kept or ())}
