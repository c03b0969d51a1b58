"""The scheduler filter."""

from collections.abc import Iterable

from nova.scheduler import filters
from oslo_log import log

from nova_fairshare import admission, extra_specs, hints
from nova_fairshare.conf import CONF
from nova_fairshare.db import database
from nova_fairshare.nova_compat import checks, groups, specs

LOG = log.getLogger(__name__)


class FairShareFilter(filters.BaseHostFilter):
    """Passes the hosts of the one pool that the request may enter, and holds room for it there.

    A request may enter a pool if its group has access, stays within every limit, can pay, and takes
    no room that is guaranteed to others or that a waiting request could use. Evacuations and
    migrations need only access, and rebuilds always pass. List it last: it must choose among the
    hosts that every other filter has passed.
    """

    run_filter_once_per_request = True

    def __init__(self) -> None:
        checks.verify()
        self._database = database.Database(CONF)

    def filter_all(
        self, filter_obj_list: Iterable[specs.HostState], spec_obj: specs.Spec
    ) -> list[specs.HostState]:
        hosts = list(filter_obj_list)
        if not hosts or specs.is_rebuild(spec_obj):
            return hosts
        server = specs.server_id(spec_obj)
        try:
            preferences = self._admit(hosts, spec_obj)
        except (admission.Refused, hints.BadHint, extra_specs.BadExtraSpec) as refusal:
            if not CONF.fairshare.enforce and not isinstance(refusal, admission.Superseded):
                LOG.info("Would refuse: %s", refusal, instance_uuid=server)
                return hosts
            LOG.info("Refused: %s", refusal, instance_uuid=server)
            # Unlike an empty list, this carries the reason into the server's fault.
            raise specs.NoValidHost(reason=str(refusal)) from None
        if not CONF.fairshare.enforce:
            return hosts
        specs.leave_preferences(spec_obj, preferences)
        return specs.among(hosts, preferences.allowed)

    def _admit(self, hosts: list[specs.HostState], spec: specs.Spec) -> specs.Preferences:
        operation = specs.operation(spec)
        if operation.is_create and specs.is_abandoned(spec):
            raise admission.Superseded("the conductor has given up on this request")
        if operation.is_create:
            extra_specs.check(specs.flavor_specs(spec))
        parse = hints.parse if operation.is_create else hints.parse_stored
        candidate = admission.Candidate(
            server=specs.server_id(spec),
            need=specs.need(spec, parse(specs.hints(spec))),
            operation=operation,
            offered=specs.nodes_by_aggregates(hosts),
            attempt=None if operation.node else specs.attempt(spec),
            company=None if operation.node else groups.company(hosts, spec),
        )
        if candidate.attempt:
            specs.claim_only_once(hosts)
        # A move takes no hold, so it need not wait for the lock.
        transaction = self._database.read if operation.is_move else self._database.exclusively
        try:
            return transaction(
                lambda connection: admission.admit(connection, candidate, CONF.fairshare.enforce)
            )
        except admission.Refused:
            raise
        except Exception:
            LOG.exception("The ledger cannot be used")
            if operation.is_move:
                return specs.Preferences()
            raise admission.Refused("the fair-share ledger is unavailable") from None
