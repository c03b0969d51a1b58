"""The scheduler weighers. Neither touches the database."""

from typing import Any

from nova.scheduler import weights

from nova_fairshare import engine
from nova_fairshare.conf import CONF
from nova_fairshare.nova_compat import specs


class _Weigher(weights.BaseHostWeigher):
    """Weighs all hosts in one call. The fixed range stops Nova from stretching the weights."""

    minval = 0.0
    maxval = 1.0

    def _weigh_object(self, obj: specs.HostState, weight_properties: specs.Spec) -> float:
        raise NotImplementedError("a host has a weight only in relation to the others")


class FairShareWeigher(_Weigher):
    """Prefers the hosts that a round planned for the server, then the better pool.

    It acts on what FairShareFilter decided, and is neutral where that did not run.
    """

    def __init__(self) -> None:
        self._multiplier: float = CONF.fairshare.fairshare_weight_multiplier

    def weight_multiplier(self, host_state: specs.HostState) -> float:
        return self._multiplier

    def weigh_objects(self, weighed_obj_list: list[Any], spec: specs.Spec) -> list[float]:
        preferences = specs.preferences(spec)
        # A round knows nothing of server groups, so its choice must not override theirs.
        planned = not specs.has_server_group(spec) and preferences.planned.get(spec.instance_uuid)
        nodes = (weighed.obj.nodename for weighed in weighed_obj_list)
        return [
            1.0 if node == planned else 0.5 / (1 + preferences.pool_ranks.get(node, 0))
            for node in nodes
        ]


class PackingWeigher(_Weigher):
    """Fills hosts before opening new ones, without stranding cores, memory or disk.

    A server group's policy comes first, so soft affinity and soft anti-affinity keep working.
    """

    def __init__(self) -> None:
        self._multiplier: float = CONF.fairshare.packing_weight_multiplier

    def weight_multiplier(self, host_state: specs.HostState) -> float:
        return self._multiplier

    def weigh_objects(self, weighed_obj_list: list[Any], spec: specs.Spec) -> list[float]:
        hosts = [weighed.obj for weighed in weighed_obj_list]
        return engine.packing_weights(*specs.packing_table(hosts, spec))
