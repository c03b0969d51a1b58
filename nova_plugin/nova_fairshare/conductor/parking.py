"""A new create or unshelve in the conductor: as in Nova, but parked if it gets NoValidHost."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import extra_specs, hints
from nova_fairshare.conductor import bounds
from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, database, records, requests, terms
from nova_fairshare.engine import Policy
from nova_fairshare.ledger import time_limits
from nova_fairshare.model import Request, Stage
from nova_fairshare.nova_compat import (
    build_requests,
    placement,
    request_specs,
    schedule_and_build,
    shelving,
)
from nova_fairshare.waiting import deadlines, describe, events, reasons, trusts
from nova_fairshare.waiting.vault import Vault

LOG = log.getLogger(__name__)

LOCK_PATIENCE = 0.5  # seconds; the scheduler has waited already
ROW_PATIENCE = 2
IN_TURN = 0.0001  # seconds between the servers of a create that wait one by one


# A request with all its servers, and the sealed secrets of each part that is to wait by itself.
Prepare = Callable[[Policy | None], tuple[Request, list[bytes]]]


class _TooLong(Exception):
    pass


def handle(db: database.Database, vault: Vault, create: schedule_and_build.Create) -> None:
    if _is_duplicate(db, create):
        LOG.warning("Ignoring a create that came twice", instance_uuid=create.servers[0])
        return
    spec, given_hints = create.specs[0], hints.Hints()
    try:
        if CONF.fairshare.enforce:
            given_hints = hints.parse(request_specs.hints(spec))
            _check_reach(given_hints)
            extra_specs.check(request_specs.flavor_specs(spec))
            request_specs.check_preemptible(spec)
    except (hints.BadHint, extra_specs.BadExtraSpec) as error:
        is_term = isinstance(error, hints.BadHint) and error.name == hints.TIME_LIMIT
        create.bury(schedule_and_build.invalid(f"{error}{_maximum(db, spec) if is_term else ''}"))
        return
    since = describe.submitted_at(create.context)
    if given_hints.together:
        if refusal := _start(create):
            for each, fault in _wait(db, vault, [create], given_hints, since, refusal):
                _bury(each, fault)
        return
    parts, refusal = create.one_by_one(), None
    while parts and not refusal:  # after one refusal, the scheduler is not asked about the rest
        with _failing_alone(db, parts[0]):
            refusal = _start(parts[0])
        parts = parts if refusal else parts[1:]
    for each, fault in _wait(db, vault, parts, given_hints, since, refusal) if refusal else ():
        with _failing_alone(db, each):
            _bury(each, fault)


@contextlib.contextmanager
def _failing_alone(db: database.Database, one: schedule_and_build.Create) -> Iterator[None]:
    """An error ends only this server, and the rest of its create go on."""
    try:
        yield
    except Exception as error:
        LOG.exception("The server cannot be built", instance_uuid=one.servers[0])
        with contextlib.suppress(Exception):
            if not _is_duplicate(db, one):  # or it is in a cell
                one.bury(error)
                placement.release(one.servers)


def _start(create: schedule_and_build.Create) -> Exception | None:
    """Build the servers, or return the scheduler's refusal."""
    try:
        selections = create.select_hosts()
    except Exception as refusal:
        return refusal
    create.build(selections)
    return None


def _bury(create: schedule_and_build.Create, fault: Exception) -> None:
    LOG.warning("Failed to schedule: %s", fault, instance_uuid=create.servers[0])
    create.bury(fault)


def _wait(
    db: database.Database,
    vault: Vault,
    parts: list[schedule_and_build.Create],
    given_hints: hints.Hints,
    since: float,
    refusal: Exception,
) -> list[tuple[schedule_and_build.Create, Exception]]:
    """Park the parts of one create. Returns those that may not wait, each with its fault."""
    spec, servers = parts[0].specs[0], [server for each in parts for server in each.servers]

    def prepare(policy: Policy | None) -> tuple[Request, list[bytes]]:
        request = describe.request(servers[0], servers, spec, given_hints, since, policy)
        return request, [vault.seal(each.dump()) for each in parts]

    parked, fault = 0, refusal
    if not request_specs.is_forced(spec):
        parked, fault = _park(db, parts[0].context, given_hints, refusal, prepare)
    return [(each, fault) for each in parts[parked:]]


def handle_unshelve(
    db: database.Database,
    vault: Vault,
    context: Any,
    spec: request_specs.Spec,
    run: Callable[[Any], None],
) -> None:
    """The user's own unshelve replaces one that waits, and keeps its place."""
    server, given_hints = (
        request_specs.server_id(spec),
        hints.parse_stored(request_specs.hints(spec)),
    )
    earlier = _withdraw(db, describe.unshelve_id(server))
    if earlier:
        reasons.clear(server)

    def prepare(policy: Policy | None) -> tuple[Request, list[bytes]]:
        now = describe.submitted_at(context)
        if earlier and earlier.need.preempted:
            again = describe.preempted_return(spec, earlier.submitted_at)
            need = replace(
                again.need, ends_at=earlier.need.ends_at, time_limit=earlier.need.time_limit
            )
            return replace(again, need=need, promoted=earlier.promoted), [b""]
        request = describe.request(
            describe.unshelve_id(server), [server], spec, given_hints, now, policy, unshelve=True
        )
        last_terms = db.read(lambda connection: terms.of_servers(connection, [server]))
        need = time_limits.unshelving(request.need, last_terms)
        request = replace(request, need=need, submitted_at=earlier.submitted_at if earlier else now)
        return request, [vault.seal(schedule_and_build.dump(context))]

    def schedule(ask: Callable[[], Any]) -> Any:
        try:
            selections = ask()
        except Exception as error:
            allowed = hints.Hints() if earlier else given_hints
            parked, fault = _park(db, context, allowed, error, prepare, not earlier)
            if not parked and fault is not error:
                shelving.mark(server, {shelving.NOTICE_KEY: f"not unshelved: {fault}"})
            raise
        reasons.clear_for_launch(server)
        return selections

    run(schedule)


def _maximum(db: database.Database, spec: request_specs.Spec) -> str:
    """A sentence to add to the fault, if the server's term has a maximum."""
    need = request_specs.need(spec, hints.Hints())
    with contextlib.suppress(*database.ERRORS):
        policy = db.read(lambda connection: records.policy(connection, records.control(connection)))
        if policy and (found := time_limits.maxima(policy, need.project, need.max_time_limit)):
            listed = ", ".join(f"{_as_time(seconds)} in {pool}" for pool, seconds in found.items())
            return f" The maximum is {listed}."
    return ""


def _as_time(seconds: int) -> str:
    units = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
    return next(f"{seconds // length}{unit}" for unit, length in units if not seconds % length)


def _check_reach(given_hints: hints.Hints) -> None:
    latest = clock.now() + CONF.fairshare.max_not_before
    if given_hints.not_before and given_hints.not_before > latest:
        raise hints.BadHint(hints.NOT_BEFORE, f"may be {hints.as_text(latest)} at the latest")


def _withdraw(db: database.Database, request_id: str) -> Request | None:
    try:
        found = db.exclusively(lambda it: requests.withdraw(it, request_id), LOCK_PATIENCE)
    except database.ERRORS as error:
        LOG.error("The queue cannot be read: %s", error)
        return None
    return found if found and found.stage is not Stage.STARTED and not found.fault else None


def _is_duplicate(db: database.Database, create: schedule_and_build.Create) -> bool:
    first = create.servers[0]
    try:
        if db.read(lambda connection: requests.get(connection, first)):
            return True
    except database.ERRORS as error:
        LOG.error("The queue cannot be read: %s", error)
    return len(build_requests.without_cell(create.servers)) < len(create.servers)


def _park(
    db: database.Database,
    context: Any,
    given_hints: hints.Hints,
    error: Exception,
    prepare: Prepare,
    is_new: bool = True,
) -> tuple[int, Exception]:
    """Park as many parts of the request as may wait. Returns their number, and the fault that any
    others are to end with."""
    if not (
        CONF.fairshare.enforce
        and schedule_and_build.is_no_valid_host(error)
        and deadlines.allowed(None, given_hints)
    ):
        return 0, error
    try:
        policy = db.read(lambda connection: records.policy(connection, records.control(connection)))
        request, sealed = prepare(policy)
        need, stored, fault = request.need, [], error
        if not need.resources or (policy and policy.quote(project=need.project)["exempt"]):
            return 0, error
        while sealed:
            try:
                stored = _store(db, context, request, sealed)
                break
            except bounds.QueueFull as full:
                fault = schedule_and_build.no_valid_host(str(full))
                sealed = sealed[: full.room] if len(sealed) > 1 else []
                request = replace(request, servers=request.servers[: full.room])
    except _TooLong as refusal:
        return 0, schedule_and_build.no_valid_host(str(refusal))
    except Exception:
        LOG.exception("The request cannot be parked")
        return 0, error
    for each in stored:
        LOG.info("Parked %d server(s)", len(each.servers), instance_uuid=each.servers[0])
        if is_new:
            events.parked(each)
    return len(sealed), fault


def _one_by_one(request: Request) -> list[Request]:
    """They share the request's trust."""
    return [
        replace(request, id=it, servers=[it], submitted_at=request.submitted_at + number * IN_TURN)
        for number, it in enumerate(request.servers)
    ]


def _store(
    db: database.Database, context: Any, request: Request, sealed: list[bytes]
) -> list[Request]:
    """Store all the parts in one transaction, so that no crash leaves some of them out. Returns
    them as they are stored, or none if another conductor has stored them."""
    db.read(lambda connection: bounds.check(connection, request))  # before Keystone is troubled
    if any(sealed):
        request = trusts.provide(db, context, request)
    need = request.need
    if need.not_before and need.not_before >= request.deadline:
        raise _TooLong(
            f"Without a Keystone trust the request cannot wait until its {hints.NOT_BEFORE}, "
            f"but only until {hints.as_text(request.deadline)}."
        )

    parts = _one_by_one(request) if len(sealed) > 1 else [request]

    def insert(connection: sa.Connection) -> list[Request]:
        bounds.check(connection, request)
        if requests.get(connection, request.id):
            return []
        for part, secrets in zip(parts, sealed, strict=True):
            requests.insert(connection, part, secrets)
        return parts

    reasons.show(request, request.reason)
    try:
        try:
            return db.exclusively(insert, LOCK_PATIENCE)
        except database.ERRORS:
            # The lock only makes the bounds exact, which is not worth a server in ERROR.
            return db.write(insert, ROW_PATIENCE)
    except Exception:
        if request.need.unshelve:
            reasons.clear(request.servers[0])
        raise
