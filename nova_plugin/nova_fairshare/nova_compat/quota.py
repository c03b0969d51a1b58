"""Asks Nova's own quota whether parked servers may be built."""

from collections.abc import Sequence
from typing import Any

from nova import context as nova_context
from nova import exception, objects
from nova.limit import placement as unified
from nova.limit import utils as limit_utils
from oslo_limit import exception as limit_exception

from nova_fairshare.conf import CONF
from nova_fairshare.model import Need, total
from nova_fairshare.nova_compat import cell_threads

OVER_QUOTA = (exception.OverQuota, limit_exception.ProjectOverLimit)


def _check_unified(context: Any, need: Need, unallocated: Sequence[Need], instances: int) -> None:
    asked = {**dict.fromkeys(need.resources, 0), **total(each.resources for each in unallocated)}
    deltas = {"servers": instances} | {f"class:{name}": amount for name, amount in asked.items()}
    try:
        unified._get_enforcer(context, need.project).enforce(need.project, deltas)
    except limit_exception.ProjectOverLimit as error:
        if limit_utils.should_enforce(error):
            raise


def _check_legacy(context: Any, need: Need, uncounted: Sequence[Need], instances: int) -> None:
    deltas = {
        "instances": instances,
        "cores": sum(each.cores for each in uncounted),
        "ram": sum(each.ram for each in uncounted),
    }
    own = objects.Quotas.get_all_by_project_and_user(context, need.project, need.user)
    user = need.user if own.keys() & deltas.keys() else None
    objects.Quotas.check_deltas(
        context,
        deltas,
        need.project,
        user_id=user,
        check_project_id=need.project,
        check_user_id=user,
    )


def _check_cells_answer(context: Any, project: str) -> None:
    """Nova would wait a minute for a cell that hangs, and lose one of its five threads to it."""
    if cell_threads.hanging():
        for cell in objects.CellMappingList.get_by_project_id(context, project):
            cell_threads.check_answers(cell.uuid)


def allows(
    need: Need, servers: Sequence[Need], allocated: bool = False, parked: bool = True
) -> bool:
    """Whether the quota of `need`'s project and user has room for all these servers.

    Where Nova counts use in Placement, it counts instances by their mappings, which `parked`
    servers already have, and it counts the rest as soon as they are `allocated`. Otherwise it
    counts in the cells, where a shelved server has never ceased to count.
    """
    context = nova_context.get_admin_context()
    unallocated = () if allocated else servers
    unmapped = 0 if parked else len(servers)
    try:
        if limit_utils.use_unified_limits():
            _check_unified(context, need, unallocated, unmapped)
        elif CONF.quota.count_usage_from_placement:
            _check_legacy(context, need, unallocated, unmapped)
        elif not need.unshelve:
            _check_cells_answer(context, need.project)
            new = [each for each in servers if not each.unshelve]
            _check_legacy(context, need, new, instances=len(new))
    except OVER_QUOTA:
        return False
    return True
