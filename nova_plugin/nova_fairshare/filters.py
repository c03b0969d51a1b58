"""The scheduler filter."""

import functools
from collections.abc import Iterable

import sqlalchemy as sa
from nova.scheduler import filters
from oslo_log import log

from nova_fairshare import extra_specs, hints
from nova_fairshare.conf import CONF
from nova_fairshare.db import database
from nova_fairshare.ledger import holds
from nova_fairshare.model import Hardware
from nova_fairshare.nova_compat import (
    checks,
    host_filters,
    request_specs,
    server_groups,
    text,
)
from nova_fairshare.scheduler import admission, host_rows

LOG = log.getLogger(__name__)

LOCK_PATIENCE = 4  # seconds; a request that is refused after that is parked


class FairShareFilter(filters.BaseHostFilter):
    """Passes the hosts of the one pool that the request may enter, and holds room for it there.

    A request may enter a pool if its group has access, stays within every limit, can pay, and takes
    no room that is guaranteed to others or that a waiting request could use. Evacuations and
    migrations need only access, and rebuilds always pass. List it last: it must choose among the
    hosts that every other filter has passed.
    """

    run_filter_once_per_request = False  # it decides once, but must learn each server's id

    def __init__(self) -> None:
        checks.verify()
        host_filters.install(FairShareFilter)
        self._database = database.Database(CONF)
        self._hosts = host_rows.HostCopy()

    def filter_all(
        self, filter_obj_list: Iterable[request_specs.HostState], spec_obj: request_specs.Spec
    ) -> list[request_specs.HostState]:
        hosts = list(filter_obj_list)
        if not hosts or request_specs.is_rebuild(spec_obj):
            return hosts
        server = request_specs.server_id(spec_obj)
        if not request_specs.is_first_pass(spec_obj):
            self._name_sibling(server, request_specs.preferences(spec_obj).unnamed)
            return hosts
        try:
            preferences = self._admit(hosts, spec_obj)
        except (admission.Refused, hints.BadHint, extra_specs.BadExtraSpec) as refusal:
            if not CONF.fairshare.enforce and not isinstance(refusal, admission.Superseded):
                LOG.info("Would refuse: %s", refusal, instance_uuid=server)
                return hosts
            LOG.info("Refused: %s", refusal, instance_uuid=server)
            # Unlike an empty list, this carries the reason into the server's fault.
            raise request_specs.NoValidHost(reason=text.for_nova(str(refusal))) from None
        if not CONF.fairshare.enforce:
            return hosts
        request_specs.leave_preferences(spec_obj, preferences)
        return request_specs.among(hosts, preferences.allowed)

    def _name_sibling(self, server: str, unnamed: list[str]) -> None:
        """Should this fail, the queue service looks for the server by the first one's id."""
        if not unnamed:
            return
        name = functools.partial(holds.name_sibling, hold_id=unnamed.pop(0), server=server)
        try:
            self._database.exclusively(name, LOCK_PATIENCE)
        except database.ERRORS as error:
            LOG.warning("The ledger cannot be used: %r", error, instance_uuid=server)
            unnamed.clear()

    def _admit(
        self, hosts: list[request_specs.HostState], spec: request_specs.Spec
    ) -> request_specs.Preferences:
        operation = request_specs.operation(spec)
        if operation.is_create and request_specs.is_abandoned(spec):
            raise admission.Superseded("the conductor has given up on this request")
        if operation.is_create:
            extra_specs.check(request_specs.flavor_specs(spec))
        if operation.resized_to:
            request_specs.check_preemptible(spec)
        parse = hints.parse_stored
        if operation.is_create:
            parse = functools.partial(hints.parse, is_stored=bool(request_specs.attempt(spec)))
        hardware = (
            request_specs.hardware(spec) if request_specs.has_numa_or_pci(spec) else Hardware()
        )
        candidate = admission.Candidate(
            server=request_specs.server_id(spec),
            need=request_specs.need(spec, parse(request_specs.hints(spec))),
            hardware=hardware,
            unpinned=request_specs.without_pcpu(hosts) if hardware.unpinned else (),
            operation=operation,
            offered=request_specs.nodes_by_aggregates(hosts),
            attempt=None if operation.node else request_specs.attempt(spec),
            group_members=None if operation.node else server_groups.members_of(hosts, spec),
        )
        if candidate.attempt:
            request_specs.claim_only_once(hosts)

        # Only the lock keeps the threads from changing the copy at once.
        copy = host_rows.HostCopy() if operation.is_move else self._hosts

        def admit(connection: sa.Connection) -> request_specs.Preferences:
            return admission.admit(connection, candidate, copy, CONF.fairshare.enforce)

        try:
            if operation.is_move:  # it takes no hold, so it need not wait for the lock
                return self._database.read(admit)
            return self._database.exclusively(admit, LOCK_PATIENCE)
        except admission.Refused:
            raise
        except Exception:
            LOG.exception("The ledger cannot be used")
            if operation.is_move:
                return request_specs.Preferences()
            raise admission.Refused("the fair-share ledger is unavailable") from None
