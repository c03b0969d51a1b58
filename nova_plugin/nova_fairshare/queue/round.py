"""One round: bring the ledger and the books up to date, ask libcore for a plan, and record it.

All of it is one transaction. The filter therefore never sees room that has come free without also
seeing the holds of the requests that get it.
"""

import math
import time
from dataclasses import dataclass

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.conf import CONF
from nova_fairshare.db import preemptions, records, requests
from nova_fairshare.ledger import budgets, holds, totals
from nova_fairshare.ledger.snapshot import Facts
from nova_fairshare.model import Account, Hold, Meter, Request, Stage
from nova_fairshare.observe.metering import Reading
from nova_fairshare.observe.observer import Observation
from nova_fairshare.queue import preemption_plan, reconcile, set_aside, timeouts
from nova_fairshare.waiting import backoff

HELD = "held: an operator has put the request on hold"


@dataclass(frozen=True)
class Outcome:
    order: list[str]  # the requests that start
    reasons: dict[str, str]  # why the others wait
    warnings: list[str]
    due_at: float  # the next refill, or the next change to a reservation


def run(
    connection: sa.Connection,
    published: engine.Policy | None,
    policy: engine.Policy,
    seen: Observation,
    reading: Reading,
) -> Outcome:
    now = time.time()
    accounts = _keep_books(connection, published or policy, policy, reading)
    paid, running = budgets.paid(reading.meters), budgets.accrued(reading.meters, int(now))
    ledgered = reconcile.apply(connection, policy, seen, paid, now)
    victims = preemptions.recent(connection, now)
    served = preemptions.served(victims)
    parked, probes = _settle_requests(connection, seen, served, now)
    facts = Facts(
        policy=policy,
        control=records.control(connection),
        now=now,
        hosts=seen.hosts,
        allocations=ledgered.allocations,
        usage=ledgered.usage,
        holds=_release_holds(connection, parked),
        requests=parked,
        kinds=seen.kinds,
        groups=ledgered.groups,
        spent=budgets.spent(accounts, running),
        paid=paid,
        leaving=preemption_plan.leaving(victims),
        served=served,
        max_victims=preemption_plan.allowance(victims),
        being_taken=preemptions.being_taken(victims),
        had_turn=records.note(connection, "had_turn", {}),
        behind_probes=probes.behind,
        paused_probes=probes.paused,
    )
    plan, left_out = set_aside.plan(connection, facts)

    _keep_room(connection, facts, plan)
    _record_answers(connection, facts, plan)
    preemption_plan.record(
        connection, policy, plan, victims, facts.contenders, seen.census.servers, now
    )
    totals.publish(connection, plan, now)
    records.set_notes(connection, running=running)
    _leave_notes(connection, facts, plan, ledgered.corrections, time.time() - now)
    return Outcome(
        order=[start["id"] for start in plan["start"]],
        reasons=_reasons(facts, plan) | left_out,
        warnings=plan["warnings"],
        due_at=min(
            plan["again_in"] + now if plan["again_in"] else math.inf,
            *(each.next_refill or math.inf for each in accounts),
            *(moment for moment in probes.moments if moment > now),
            math.inf,
        ),
    )


def _keep_books(
    connection: sa.Connection, published: engine.Policy, policy: engine.Policy, reading: Reading
) -> list[Account]:
    kept = budgets.Books(connection)
    kept.enter(reading.entries, published, policy)
    kept.refill_all(reading.now)
    if policy.text != published.text:
        kept.follow(policy, reading.now)
    records.replace_all(connection, Meter, reading.meters)
    records.set_control(
        connection, metered_from=reading.metered_from, metered_until=reading.metered_until
    )
    return kept.save()


def _settle_requests(
    connection: sa.Connection, seen: Observation, served: set[str], now: float
) -> tuple[list[Request], backoff.Probes]:
    """Requests that wait while a similar one is retried give back their unused room."""
    parked = {each.id: each for each in requests.select_all(connection)}
    for request, paused in list(backoff.forgiven(parked.values(), seen.kinds, now)):
        parked[request.id] = requests.advance(connection, request, paused=paused) or request
    settled = timeouts.settle_all(connection, parked.values(), seen, now)
    probes = backoff.find_probes(settled, seen.kinds, served, now)
    for place, request in enumerate(settled):
        if request.id in probes.behind and request.stage is Stage.PLANNED:
            settled[place] = requests.advance(connection, request, stage=Stage.WAITING) or request
    return settled, probes


def _release_holds(connection: sa.Connection, parked: list[Request]) -> list[Hold]:
    """Release the holds of attempts that have failed, and return the rest."""
    idle = {
        s for r in parked if (r.stage is Stage.WAITING and not r.kept) or r.fault for s in r.servers
    }
    taken = records.select(connection, Hold)
    records.delete(connection, Hold, (hold for hold in taken if hold.server in idle))
    return [hold for hold in taken if hold.server not in idle]


def _take_holds(
    connection: sa.Connection, facts: Facts, request: Request, pool: str, hosts: list[str]
) -> None:
    places = zip(request.servers, hosts, strict=True)
    paid = facts.paid.get(request.servers[0], 0)
    records.insert(
        connection, Hold, holds.make(request.need, pool, places, paid, facts.now, request.id)
    )


def _keep_room(connection: sa.Connection, facts: Facts, plan: engine.Document) -> None:
    """A request that preempts has holds while it waits, so that no newcomer gets its room."""
    wanted = {each["id"]: each for each in plan["wait"] if "kept" in each}
    for request in facts.requests:
        entry = wanted.get(request.id, {})
        if entry.get("kept") != request.kept:
            records.delete(connection, Hold, (h for h in facts.holds if h.request == request.id))
            pool = entry.get("pool", request.pool)
            if requests.advance(connection, request, kept=entry.get("kept"), pool=pool) and entry:
                _take_holds(connection, facts, request, entry["pool"], entry["kept"])


def _record_answers(connection: sa.Connection, facts: Facts, plan: engine.Document) -> None:
    groups = {group.id: group for group in facts.groups}
    for start in plan["start"]:
        request = facts.contenders[start["id"]]
        if requests.advance(connection, request, stage=Stage.PLANNED, pool=start["pool"]):
            _take_holds(connection, facts, request, start["pool"], start["hosts"])
            if request.need.group in groups:
                holds.note_start(connection, groups[request.need.group], start, facts.now)
    for refusal in plan["refuse"]:
        if (eligible := facts.kinds.get(refusal["id"])) and eligible.is_complete:
            fault = f"The request can never start. {_in_words(refusal)}"
            request = facts.contenders[refusal["id"]]
            requests.advance(connection, request, stage=Stage.PLANNED, fault=fault)
    records.count_holds(
        connection, except_for=[each["id"] for each in plan["wait"] if "kept" in each]
    )


def _in_words(answer: engine.Document) -> str:
    return f"{answer['reason']}: {answer['detail']}"


def _reasons(facts: Facts, plan: engine.Document) -> dict[str, str]:
    reasons = {each["id"]: _in_words(each) for each in (*plan["wait"], *plan["refuse"])}
    for request in facts.requests:
        if request.on_hold:
            reasons[request.id] = HELD
        elif (eligible := facts.kinds.get(request.id)) and eligible.reason:
            reasons[request.id] = eligible.reason
        elif request.id in facts.behind_probes:
            reasons[request.id] = backoff.REASON
    return reasons


def _leave_notes(
    connection: sa.Connection,
    facts: Facts,
    plan: engine.Document,
    corrections: int,
    seconds: float,
) -> None:
    before = records.note(connection, "round", {"corrections": 0})
    records.set_notes(
        connection,
        positions={each["id"]: each["position"] for each in plan["wait"] if each["position"]},
        kinds=facts.kinds.to_json(),
        max_victims=facts.max_victims,
        max_wait=CONF.fairshare.max_wait,
        warnings=plan["warnings"],
        warning_details=plan["warning_details"],
        round={"seconds": seconds, "corrections": before["corrections"] + corrections},
    )
