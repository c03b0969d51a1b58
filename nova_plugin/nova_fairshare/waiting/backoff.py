"""Pauses requests whose replay has failed. Like requests of a project pause together.

While they do, one of them at a time probes, and the others are left out of the round. So however
many there are, they hold the room of one request, for a moment.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from nova_fairshare.db import clock
from nova_fairshare.model import IN_FLIGHT, Kinds, Request, Stage

MAX_PAUSE = 60
MAX_UNSHELVE_TRIES = 60  # which take about an hour
FAILED = "failed: "
SECONDS_PER_FAILED_REQUEST = 2
LAPSE_SECONDS = 2 * MAX_PAUSE  # a probe that has got no turn by then holds back the others no more


def _pause(failures: int) -> int:
    return int(min(2**failures, MAX_PAUSE))


def after_failure(request: Request) -> dict[str, Any]:
    """The changes that keep a request out of the pool where it has just failed, for a while."""
    failures = request.failures + 1
    until = clock.now() + _pause(failures)
    return {"failures": failures, "paused": {**request.paused, str(request.pool): until}}


def after_failed_unshelve(request: Request, cause: str, is_outage: bool = False) -> dict[str, Any]:
    """For a failure that is no lack of hosts. The request waits again, or in the end gives up.

    It sees out an outage of any length.
    """
    need = replace(request.need, errors=request.need.errors + (not is_outage))
    changes = after_failure(request) | {"token": None, "lease_until": None, "need": need}
    if need.errors < MAX_UNSHELVE_TRIES:
        reason = f"{FAILED}the last try to unshelve it failed, because {cause}"
        return changes | {"stage": Stage.WAITING, "reason": reason}
    fault = f"It has failed {need.errors} times, the last time because {cause}."
    return changes | {"stage": Stage.PLANNED, "fault": fault}


@dataclass
class Probes:
    paused: dict[str, dict[str, float]] = field(default_factory=dict)  # per probe and pool: until
    behind: set[str] = field(default_factory=set)  # the requests that wait for a probe
    moments: list[float] = field(default_factory=list)  # at which time alone changes this


def _alike(requests: Iterable[Request], kinds: Kinds) -> Iterator[list[Request]]:
    """Those of one project with the same size and hosts, where any of them has failed."""
    listed = [each for each in requests if not each.fault]
    projects = {each.need.project for each in listed if each.paused}
    numbers: dict[Any, int] = {}
    likeness = {
        kind: numbers.setdefault((each.hosts, frozenset(each.resources.items())), len(numbers))
        for kind, each in (kinds.eligible.items() if projects else ())
    }
    lines = defaultdict(list)
    for each in listed:
        if each.need.project in projects and (kind := kinds.of_request.get(each.id)) in likeness:
            lines[each.need.project, likeness[kind]].append(each)
    return (line for line in lines.values() if any(each.paused for each in line))


def find_probes(
    requests: Iterable[Request], kinds: Kinds, served: Collection[str], now: float
) -> Probes:
    """`served` are those that servers have been taken for. They keep their room."""
    probes = Probes()
    running = (
        each
        for each in requests
        if each.stage is not Stage.STARTED and not (each.on_hold or each.over_quota)
    )
    for line in _alike(running, kinds):
        failed_at = defaultdict(list)
        for each in line:
            for pool, until in each.paused.items():
                if until + LAPSE_SECONDS > now:
                    failed_at[pool].append(until - _pause(each.failures))
        if not failed_at:
            continue
        paused = {
            pool: max(times) + min(SECONDS_PER_FAILED_REQUEST * len(times), MAX_PAUSE)
            for pool, times in failed_at.items()
        }
        probes.moments += [
            *paused.values(),
            max(max(r.paused.values(), default=0) for r in line) + LAPSE_SECONDS,
        ]
        probe = min(
            line,
            key=lambda each: (
                each.stage not in IN_FLIGHT,
                not each.kept,
                each.failures,
                each.stage is Stage.WAITING,
                each.submitted_at,
            ),
        )
        if probe.id not in served:
            probes.paused[probe.id] = paused
        probes.behind |= {each.id for each in line if each is not probe and each.id not in served}
    return probes


def forgiven(
    requests: Iterable[Request], kinds: Kinds, now: float
) -> Iterator[tuple[Request, dict[str, float]]]:
    """Once a request starts in a pool, similar requests forget their expired pauses there."""
    for line in _alike(requests, kinds):
        pools = {each.pool for each in line if each.stage is Stage.STARTED}
        for each in line:
            left = {p: until for p, until in each.paused.items() if p not in pools or until > now}
            if left != each.paused and each.stage is not Stage.STARTED:
                yield each, left
