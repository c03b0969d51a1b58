"""A new create in the conductor: build it as Nova would, or park it if it gets NoValidHost."""

from dataclasses import replace

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import hints, trusts
from nova_fairshare.conf import CONF
from nova_fairshare.db import database, requests
from nova_fairshare.model import Request
from nova_fairshare.nova_compat import creates, specs, unbuilt
from nova_fairshare.vault import Vault

LOG = log.getLogger(__name__)

FIRST_REASON = "queued: no host has been found yet"


def handle(db: database.Database, vault: Vault, create: creates.Create) -> None:
    if _is_duplicate(db, create):
        LOG.warning("Ignoring a create that came twice", instance_uuid=create.servers[0])
        return
    try:
        wishes = hints.parse(specs.hints(create.specs[0])) if CONF.fairshare.enforce else None
    except hints.BadHint as error:
        create.bury(creates.invalid(str(error)))
        return
    try:
        selections = create.select_hosts()
    except Exception as error:
        fault = _park(db, vault, create, wishes, error)
        if fault:
            LOG.warning("Failed to schedule: %s", fault, instance_uuid=create.servers[0])
            create.bury(fault)
        return
    create.build(selections)


def _is_duplicate(db: database.Database, create: creates.Create) -> bool:
    first = create.servers[0]
    try:
        if db.read(lambda connection: requests.get(connection, first)):
            return True
    except database.ERRORS as error:
        LOG.error("The queue cannot be read: %s", error)
    return len(unbuilt.without_cell(create.servers)) < len(create.servers)


def _park(
    db: database.Database,
    vault: Vault,
    create: creates.Create,
    wishes: hints.Hints | None,
    error: Exception,
) -> Exception | None:
    """Park the create, or return the fault that it is to end with."""
    if wishes is None or not creates.is_no_valid_host(error):
        return error
    max_wait = min(wait for wait in (CONF.fairshare.max_wait, wishes.max_wait) if wait is not None)
    if not max_wait or specs.is_forced(create.specs[0]):
        return error
    try:
        request = _describe(create, wishes.pool, max_wait)
        if not request.need.resources:
            return error
        is_parked = _store(db, vault, create, request)
    except Exception:
        LOG.exception("The request cannot be parked", instance_uuid=create.servers[0])
        return error
    if is_parked:
        LOG.info("Parked %d server(s)", len(request.servers), instance_uuid=request.id)
        return None
    return creates.no_valid_host(
        f"A project may have at most {CONF.fairshare.max_waiting_per_project} servers "
        "waiting (max_waiting_per_project)."
    )


def _describe(create: creates.Create, pool: str | None, max_wait: int) -> Request:
    requires, forbids = specs.constraints(create.context, create.specs[0])
    return Request(
        id=create.servers[0],
        servers=create.servers,
        need=replace(specs.need(create.specs[0], pool), requires=requires, forbids=forbids),
        submitted_at=create.submitted_at,
        deadline=create.submitted_at + max_wait,
        reason=FIRST_REASON,
    )


def _store(db: database.Database, vault: Vault, create: creates.Create, request: Request) -> bool:
    """Return False if the project has too many servers waiting."""
    sealed = vault.seal(create.dump())
    request = trusts.provide(db, create.context, request)
    unbuilt.show_reason(request.servers, request.reason)

    def insert(connection: sa.Connection) -> bool:
        if requests.get(connection, request.id):
            return True
        waiting = requests.count_servers(connection, request.need.project)
        if waiting + len(request.servers) > CONF.fairshare.max_waiting_per_project:
            return False
        requests.insert(connection, request, sealed)
        return True

    return db.exclusively(insert)
