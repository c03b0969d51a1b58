"""The life of a request's trust: made when it is parked, deleted when nothing needs it."""

import contextlib
import math
import time
import uuid
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.db import clock, records, requests
from nova_fairshare.db.database import ERRORS, Database
from nova_fairshare.identity import keystone
from nova_fairshare.model import Request, Trust
from nova_fairshare.nova_compat import build_requests, cells
from nova_fairshare.waiting.parked import Parked

LOG = log.getLogger(__name__)

SWEEP_INTERVAL = 600
SWEEP_SECONDS_PER_PASS = 1
SECONDS_PER_REQUEST = 0.002  # between looks for spent trusts, which read all
LOCK_PATIENCE = 3


def provide(db: Database, context: Any, request: Request) -> Request:
    """The request with a trust, or else with a deadline that its own token can meet."""
    client = keystone.client()
    if not client:
        return request
    intent = Trust(str(uuid.uuid4()), request.id, request.servers)
    db.write(lambda connection: records.insert(connection, Trust, [intent]), LOCK_PATIENCE)

    def record(connection: sa.Connection) -> None:
        records.delete(connection, Trust, [intent])
        records.insert(connection, Trust, [replace(intent, id=made)] if made else [])

    try:
        made = client.create_trust(context, request.deadline, intent.label)
    except keystone.ERRORS as error:
        LOG.warning("Waiting without a trust: %s", error, instance_uuid=request.id)
    else:
        with contextlib.suppress(*ERRORS):  # the trust is then found by its label
            db.write(record, LOCK_PATIENCE)
        if made:
            return replace(request, trust=made)
    deadline = min(request.deadline, clock.from_host(client.usable_until(context.auth_token)))
    return replace(request, deadline=deadline)


class Sweeper:
    """Deletes spent trusts together, because each delete empties Keystone's whole token cache."""

    def __init__(self, db: Database, parked: Parked) -> None:
        self._db, self._parked = db, parked
        self._left: set[str] = set()  # the labels that the current sweep has yet to delete
        self._looked_at = -math.inf

    def _find_spent(self, census: cells.Census) -> list[Trust]:
        """Deleting a trust revokes its token, which a host needs until the build is over.
        The servers of a create that wait one by one share a trust, and each is a request."""
        ended = self._db.read(records.trusts_without_request)
        busy = build_requests.requested(server for each in ended for server in each.servers)
        return [
            each
            for each in ended
            if not any(
                server in busy
                or server in self._parked.by_id
                or (server in census.servers and census.servers[server].busy)
                for server in each.servers
            )
        ]

    def run(self, census: cells.Census) -> bool:
        """Return whether the sweep is to go on in the next pass."""
        client, pause = keystone.client(), SECONDS_PER_REQUEST * len(self._parked.by_id)
        if not client or not (self._left or time.monotonic() > self._looked_at + pause):
            return False
        self._looked_at = time.monotonic()
        if not self._left and not self._db.read(_is_sweep_due):
            return False
        spent = self._find_spent(census)
        self._left &= {trust.label for trust in spent}
        if not spent:
            return False
        if not self._left and self._db.read(_is_sweep_due):
            self._left = {trust.label for trust in spent}
        if self._left:
            self._db.write(_put_off_next_sweep)
        until = time.monotonic() + SWEEP_SECONDS_PER_PASS
        for trust in spent:
            if trust.label in self._left and time.monotonic() < until:
                self._left.remove(trust.label)
                self._delete(client, trust)
        return bool(self._left)

    def _delete(self, client: keystone.Keystone, trust: Trust) -> None:
        # A trust is made before its request is parked, so that may have happened since.
        if self._db.read(lambda connection: requests.get(connection, trust.request)):
            return
        try:
            if found := trust.id or client.find_trust(trust.label):
                client.delete_trust(found)
        except keystone.ERRORS as error:
            LOG.warning("A trust is left for the next sweep: %s", error)
            if not isinstance(error, keystone.HTTP_ERROR):  # the others would fare no better
                self._left.clear()
        else:
            self._db.write(lambda connection: records.delete(connection, Trust, [trust]))


def _is_sweep_due(connection: sa.Connection) -> bool:
    return bool(clock.now() >= records.note(connection, "next_trust_sweep", 0))


def _put_off_next_sweep(connection: sa.Connection) -> None:
    records.set_notes(connection, next_trust_sweep=clock.now() + SWEEP_INTERVAL)
