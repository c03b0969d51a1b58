"""The life of a request's trust: made when it is parked, deleted when nothing needs it."""

import uuid
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import keystone
from nova_fairshare.db import records, requests
from nova_fairshare.db.database import Database
from nova_fairshare.model import Request, Trust

LOG = log.getLogger(__name__)

MAX_DELETES_PER_PASS = 5


def provide(db: Database, context: Any, request: Request) -> Request:
    """The request with a trust, or else with a deadline that its own token can meet."""
    client = keystone.client()
    if not client:
        return request
    intent = Trust(str(uuid.uuid4()), request.id, request.servers)
    db.write(lambda connection: records.insert(connection, Trust, [intent]))

    def record(connection: sa.Connection) -> None:
        records.delete(connection, Trust, [intent])
        records.insert(connection, Trust, [replace(intent, id=made)] if made else [])

    try:
        made = client.create_trust(context, request.deadline, intent.label)
    except keystone.ERRORS as error:
        LOG.warning("Waiting without a trust: %s", error, instance_uuid=request.id)
    else:
        db.write(record)
        if made:
            return replace(request, trust=made)
    deadline = min(request.deadline, client.usable_until(context.auth_token))
    return replace(request, deadline=deadline)


def delete_spent(db: Database, trusts: list[Trust], parked: set[str], busy: set[str]) -> None:
    """Deleting a trust revokes its token, which a host needs until the build is over.

    A trust is made before its request is parked, so the request may be newer than `parked`.
    """
    client = keystone.client()
    spent = [t for t in trusts if t.request not in parked and busy.isdisjoint(t.servers)]
    del spent[MAX_DELETES_PER_PASS:]
    if not client or not spent:
        return
    spent = db.read(
        lambda connection: [t for t in spent if not requests.get(connection, t.request)]
    )
    for trust in spent:
        if found := trust.id or client.find_trust(trust.label):
            client.delete_trust(found)
    db.write(lambda connection: records.delete(connection, Trust, spent))
