"""The scheduler weighers. Neither touches the database."""

from typing import Any

from nova.scheduler import weights

from nova_fairshare import engine
from nova_fairshare.conf import CONF
from nova_fairshare.nova_compat import packing, request_specs


class _Weigher(weights.BaseHostWeigher):
    """Weighs all hosts in one call. The fixed range stops Nova from stretching the weights."""

    minval = 0.0
    maxval = 1.0

    def _weigh_object(
        self, obj: request_specs.HostState, weight_properties: request_specs.Spec
    ) -> float:
        raise NotImplementedError("a host has a weight only in relation to the others")


class FairShareWeigher(_Weigher):
    """Prefers the host that libcore planned for the server, then the better pool, then hosts where
    no young server group expects more members.

    It acts on what FairShareFilter decided, and is neutral where that did not run.
    """

    def __init__(self) -> None:
        self._multiplier: float = CONF.fairshare.fairshare_weight_multiplier

    def weight_multiplier(self, host_state: request_specs.HostState) -> float:
        return self._multiplier

    def weigh_objects(self, weighed_obj_list: list[Any], spec: request_specs.Spec) -> list[float]:
        preferences = request_specs.preferences(spec)
        return engine.preference_weights(
            [weighed.obj.nodename for weighed in weighed_obj_list],
            preferences.pool_ranks,
            preferences.host_for(spec),
            frozenset(preferences.avoid),
        )


class PackingWeigher(_Weigher):
    """Fills hosts before opening new ones, without stranding cores, memory or disk.

    A server group's policy comes first. The first member of an affinity group goes to the tightest
    host with room for the whole group, or to the emptiest if the group's size is unknown.
    """

    def __init__(self) -> None:
        self._multiplier: float = CONF.fairshare.packing_weight_multiplier

    def weight_multiplier(self, host_state: request_specs.HostState) -> float:
        try:
            return host_state.fairshare_multiplier  # type: ignore[no-any-return]
        except AttributeError:
            return packing.multiplier(host_state, self._multiplier)

    def weigh_objects(self, weighed_obj_list: list[Any], spec: request_specs.Spec) -> list[float]:
        hosts = [weighed.obj for weighed in weighed_obj_list]
        packing.leave_multipliers(hosts, self._multiplier)
        if not packing.has_affinity(spec):
            return engine.packing_weights(*packing.table(hosts, spec))
        # In a fixed order, members that are scheduled at the same time settle a tie the same way.
        ordered = sorted(hosts, key=lambda host: host.nodename)
        found = dict(
            zip(
                map(id, ordered), engine.packing_weights(*packing.table(ordered, spec)), strict=True
            )
        )
        return [found[id(host)] for host in hosts]
