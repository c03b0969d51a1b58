"""A round's side of moves: checks those that libcore has planned with Nova, and begins them.

Each round plans anew the moves that have not begun. So what a check finds only has to reach the
next round's facts.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, terms
from nova_fairshare.ledger import plans, snapshot
from nova_fairshare.ledger.moves import Destinations
from nova_fairshare.model import MIGRATE, MOVE, Action, Request
from nova_fairshare.nova_compat import rpc
from nova_fairshare.observe.destinations import RETRY_SECONDS, Lookups
from nova_fairshare.observe.mobility import Mobility
from nova_fairshare.observe.observer import Observation
from nova_fairshare.queue import preemption_check
from nova_fairshare.queue.round import Decision
from nova_fairshare.waiting.parked import Parked

LOG = log.getLogger(__name__)

Moves = list[plans.Move]


def _server(move: plans.Move) -> str:
    return snapshot.server_of(move["id"])


def record(connection: sa.Connection, checked: list[Action]) -> None:
    """Under the lock."""
    for each in () if terms.is_paused(connection) else checked:
        if actions.insert(connection, each):
            LOG.info("Moving it to %s: %s", each.detail("to"), each.why, instance_uuid=each.server)


class MovePlan:
    def __init__(self, parked: Parked, wake: Callable[[], None]) -> None:
        self.mobility = Mobility()
        self.due_at = math.inf  # when a round is needed, to go on with the moves
        self._parked, self._lookups = parked, Lookups(wake)

    def destinations(self, seen: Observation) -> Destinations:
        """For the next round."""
        if self._lookups.collect():
            self.due_at = 0
        is_off = seen.ends.is_paused or not CONF.fairshare.enforce
        may_move = not (is_off or self.mobility.last_day.are_stopped_for_all)
        limits, disabled = self._lookups.limits(seen.hosts), self.mobility.disabled(seen.hosts)
        return Destinations(may_move, limits, disabled)

    def check(self, decision: Decision) -> list[Action]:
        """After a round, and never under the ledger's lock. Gives the moves that may begin."""
        planned, seen, steps = decision.plan["move"], decision.seen, decision.clearing.values()
        in_the_way = {snapshot.server_of(it["id"]): it["step"] for some in steps for it in some}
        awaiting = (uuid for uuid, step in in_the_way.items() if step in ("await_room", "shelve"))
        wanted = [it for it in (*map(_server, planned), *awaiting) if it in seen.census.servers]
        self._lookups.ask(wanted, in_the_way, seen.hosts)
        is_asking = any(each not in self._lookups for each in wanted)
        is_due = is_asking or any(each["begins"] for each in planned)
        self.due_at = clock.now() + RETRY_SECONDS if is_due else math.inf
        try:
            ready = self._ready(decision)
            if not ready or self._are_refused(decision, ready):
                return []
        except Exception as error:
            LOG.warning("No server is moved while Nova cannot be asked: %r", error)
            return []
        self.mobility.doubt_record()
        return [self._action(decision, each) for each in ready if each["begins"]]

    def _ready(self, decision: Decision) -> Moves:
        """Those to check now. A drain's move is of use by itself, and any other only with all that
        are for the same request or booking."""
        sets: dict[str, Moves] = defaultdict(list)
        for each in decision.plan["move"]:
            sets[each["id"] if each["for"] in decision.clearing else each["for"]].append(each)
        known = decision.seen.census.servers
        return [
            each
            for some in sets.values()
            if any(it["begins"] for it in some)
            if all(_server(it) in self._lookups and _server(it) in known for it in some)
            if self._could_start(some[0]["for"])
            for each in some
        ]

    def _could_start(self, purpose: str) -> bool:
        is_request = purpose in self._parked.by_id
        return not is_request or rpc.ask_conductor(purpose, preemption_check.ANSWER_SECONDS)

    def _requests(self, decision: Decision, ready: Moves) -> list[Request]:
        """Each with the hosts that the moves will free for it."""
        purposes = {each["for"] for each in ready}
        return [
            replace(
                self._parked.by_id[it["for"]],
                kept=[
                    name for name, (count, *_) in it["room"]["hosts"].items() for _ in range(count)
                ],
            )
            for it in decision.plan["reservations"]
            if it["for"] in purposes
        ]

    def _are_refused(self, decision: Decision, ready: Moves) -> bool:
        """Puts each server on its destination, and then each request in the room that is left."""
        seen, servers = decision.seen, decision.seen.census.servers
        if self.mobility.examine({_server(each): servers[_server(each)] for each in ready}):
            self.due_at = 0
            return True
        on_the_way = {
            it.server: it.detail("to")
            for it in decision.shared.moves
            if it.server in servers and servers[it.server].node == it.detail("from")
        }
        places = {_server(each): each["to"] for each in ready}
        gone = {*on_the_way, *places}
        left = (it.consumer for it in decision.facts.allocations if it.moving in gone)
        refused_hosts, refused = preemption_check.find_refusals(
            seen, self._requests(decision, ready), [*gone, *left], on_the_way | places
        )
        for server in refused.keys() & places:
            message = "It is not moved to %s, because %s would refuse it there"
            LOG.info(message, places[server], refused[server], instance_uuid=server)
            self._lookups.note_refusal(server, places[server])
        if is_refused := bool(refused_hosts or refused.keys() & places):
            self.due_at = 0
        return is_refused

    def _action(self, decision: Decision, move: plans.Move) -> Action:
        seen, request = decision.seen, self._parked.by_id.get(move["for"])
        why = "a booking needs its room"
        if request:
            why = f"{decision.facts.policy.group_of(request.need.project)} waits for its room"
        elif move["for"] in decision.clearing:
            why = "its host is drained"
        project = seen.census.servers[_server(move)].project
        hosts = {"from": move["from"], "to": move["to"]}
        return replace(
            actions.at_once(_server(move), project, MOVE, MIGRATE, why),
            request=move["for"] if request else "",
            booking=None if request else move["for"],
            details=hosts | {"service_host": seen.hosts[move["to"]].service_host},
        )
