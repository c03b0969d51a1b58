"""A new create or unshelve in the conductor: as in Nova, but parked if it gets NoValidHost."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import extra_specs, hints, reasons, trusts
from nova_fairshare.conf import CONF
from nova_fairshare.db import database, requests
from nova_fairshare.model import Request, Stage
from nova_fairshare.nova_compat import creates, shelving, specs, unbuilt
from nova_fairshare.vault import Vault

LOG = log.getLogger(__name__)

FIRST_REASON = "queued: no host has been found yet"
NO_DEADLINE = 1e15


def handle(db: database.Database, vault: Vault, create: creates.Create) -> None:
    if _is_duplicate(db, create):
        LOG.warning("Ignoring a create that came twice", instance_uuid=create.servers[0])
        return
    spec, wishes = create.specs[0], hints.Hints()
    try:
        if CONF.fairshare.enforce:
            wishes = hints.parse(specs.hints(spec))
            extra_specs.check(specs.flavor_specs(spec))
    except (hints.BadHint, extra_specs.BadExtraSpec) as error:
        create.bury(creates.invalid(str(error)))
        return
    try:
        selections = create.select_hosts()
    except Exception as error:

        def describe() -> tuple[Request, bytes]:
            since = creates.submitted_at(create.context)
            request = _describe(create.servers[0], create.servers, spec, wishes, since)
            return request, vault.seal(create.dump())

        fault = (
            error if specs.is_forced(spec) else _park(db, create.context, wishes, error, describe)
        )
        if fault:
            LOG.warning("Failed to schedule: %s", fault, instance_uuid=create.servers[0])
            create.bury(fault)
        return
    create.build(selections)


def handle_unshelve(
    db: database.Database, vault: Vault, context: Any, spec: specs.Spec, run: Callable[[Any], None]
) -> None:
    """The user's own unshelve replaces one that waits, and keeps its place."""
    server, wishes = specs.server_id(spec), hints.parse_stored(specs.hints(spec))
    earlier = _withdraw(db, _unshelve_id(server))
    if earlier:
        reasons.clear(server)

    def describe() -> tuple[Request, bytes]:
        now = creates.submitted_at(context)
        if earlier and earlier.need.preempted:
            return describe_return(spec, earlier.submitted_at), b""
        request = _describe(_unshelve_id(server), [server], spec, wishes, now, unshelve=True)
        return replace(request, submitted_at=earlier.submitted_at if earlier else now), vault.seal(
            creates.dump(context)
        )

    def schedule(ask: Callable[[], Any]) -> Any:
        try:
            selections = ask()
        except Exception as error:
            allowed = hints.Hints() if earlier else wishes
            if (fault := _park(db, context, allowed, error, describe)) not in (None, error):
                shelving.mark(server, {shelving.NOTICE_KEY: f"not unshelved: {fault}"})
            raise
        reasons.clear(server)
        return selections

    run(schedule)


def describe_return(spec: specs.Spec, since: float) -> Request:
    """The unshelve of a preempted server. It waits for as long as it takes."""
    server, wishes = specs.server_id(spec), hints.parse_stored(specs.hints(spec))
    request = _describe(
        _unshelve_id(server), [server], spec, wishes, since, unshelve=True, preempted=True
    )
    return replace(request, deadline=NO_DEADLINE)


def _unshelve_id(server: str) -> str:
    return str(uuid.uuid5(uuid.UUID(server), "unshelve"))


def _withdraw(db: database.Database, request_id: str) -> Request | None:
    def remove(connection: sa.Connection) -> Request | None:
        while (found := requests.get(connection, request_id)) and not requests.finish(
            connection, found
        ):
            pass
        return found if found and found.stage is not Stage.STARTED and not found.fault else None

    try:
        return db.exclusively(remove)
    except database.ERRORS as error:
        LOG.error("The queue cannot be read: %s", error)
        return None


def _is_duplicate(db: database.Database, create: creates.Create) -> bool:
    first = create.servers[0]
    try:
        if db.read(lambda connection: requests.get(connection, first)):
            return True
    except database.ERRORS as error:
        LOG.error("The queue cannot be read: %s", error)
    return len(unbuilt.without_cell(create.servers)) < len(create.servers)


def _max_wait(wishes: hints.Hints) -> int:
    return min(wait for wait in (CONF.fairshare.max_wait, wishes.max_wait) if wait is not None)


def _park(
    db: database.Database,
    context: Any,
    wishes: hints.Hints,
    error: Exception,
    describe: Callable[[], tuple[Request, bytes]],
) -> Exception | None:
    """Park the request, or return the fault that it is to end with."""
    if not (CONF.fairshare.enforce and creates.is_no_valid_host(error) and _max_wait(wishes)):
        return error
    try:
        request, sealed = describe()
        if not request.need.resources:
            return error
        is_parked = _store(db, context, request, sealed)
    except Exception:
        LOG.exception("The request cannot be parked")
        return error
    if is_parked:
        LOG.info("Parked %d server(s)", len(request.servers), instance_uuid=request.servers[0])
        return None
    return creates.no_valid_host(
        f"A project may have at most {CONF.fairshare.max_waiting_per_project} servers "
        "waiting (max_waiting_per_project)."
    )


def _describe(
    request_id: str,
    servers: list[str],
    spec: specs.Spec,
    wishes: hints.Hints,
    since: float,
    **kind: Any,
) -> Request:
    requires, forbids = specs.constraints(spec)
    need = replace(specs.need(spec, wishes), requires=requires, forbids=forbids, **kind)
    if need.unshelve:
        need = replace(need, cell=shelving.cell_of(servers[0]))
    return Request(request_id, servers, need, since, since + _max_wait(wishes), reason=FIRST_REASON)


def _store(db: database.Database, context: Any, request: Request, sealed: bytes) -> bool:
    """Return False if the project has too many servers waiting."""
    if sealed:
        request = trusts.provide(db, context, request)

    def insert(connection: sa.Connection) -> bool:
        if requests.get(connection, request.id):
            return True
        waiting = requests.count_servers(connection, request.need.project) + len(request.servers)
        if waiting > CONF.fairshare.max_waiting_per_project and not request.need.preempted:
            return False
        requests.insert(connection, request, sealed)
        return True

    reasons.show(request, request.reason)
    is_parked = False
    try:
        is_parked = db.exclusively(insert)
    finally:
        if request.need.unshelve and not is_parked:
            reasons.clear(request.servers[0])
    return is_parked
