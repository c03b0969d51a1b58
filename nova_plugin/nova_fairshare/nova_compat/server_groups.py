"""Nova's server groups."""

import json
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova import context as nova_context
from nova.db.api import api, models

from nova_fairshare.model import ServerGroup
from nova_fairshare.nova_compat import cells, request_specs

MAX_PER_HOST = 1_000_000


class GroupMembers(NamedTuple):
    """What a request in the scheduler shows of its server group."""

    group: ServerGroup  # with its members on the hosts that are on offer
    service_hosts: list[str]  # of all its members that have a host


def _group(uuid: str, policy: str, rules: dict[str, Any] | None, **more: Any) -> ServerGroup:
    per_host = int((rules or {}).get("max_server_per_host", 1))
    return ServerGroup(uuid, policy, min(per_host, MAX_PER_HOST), **more)


def members_of(
    hosts: Iterable[request_specs.HostState], spec: request_specs.Spec
) -> GroupMembers | None:
    group = request_specs.server_group(spec)
    if not group:
        return None
    ids = request_specs.other_members(spec)
    members = {uuid: host.nodename for host in hosts for uuid in ids.intersection(host.instances)}
    return GroupMembers(
        _group(group.uuid, group.policy, group.rules, members=members),
        request_specs.group_hosts(spec),
    )


def read(ids: Collection[str]) -> tuple[list[ServerGroup], dict[str, str]]:
    """Those of the groups that still exist, and the group of each of their members."""
    group, policy = models.InstanceGroup, models.InstanceGroupPolicy
    member = models.InstanceGroupMember
    policies = sa.select(group.uuid, policy.policy, policy.rules).join(
        policy, policy.group_id == group.id
    )
    members = sa.select(member.instance_uuid, group.uuid).join(group, member.group_id == group.id)
    groups: list[ServerGroup] = []
    group_of: dict[str, str] = {}
    for batch in cells.batches(sorted(ids)):
        with api.context_manager.reader.using(nova_context.get_admin_context()) as session:
            for uuid, name, rules in session.execute(policies.where(group.uuid.in_(batch))):
                groups.append(_group(uuid, name, json.loads(rules or "{}")))
            group_of.update(session.execute(members.where(group.uuid.in_(batch))).all())
    return groups, group_of


def of_servers(servers: Collection[str]) -> dict[str, ServerGroup]:
    """The group of each server that has one, with all its members and none of their hosts."""
    group, member = models.InstanceGroup, models.InstanceGroupMember
    query = sa.select(group.uuid).join(member, member.group_id == group.id)
    with api.context_manager.reader.using(nova_context.get_admin_context()) as session:
        ids = set(session.scalars(query.where(member.instance_uuid.in_(servers))))
    groups, group_of = read(ids)
    by_id = {each.id: each for each in groups}
    for server, uuid in group_of.items():
        by_id[uuid].members[server] = ""
    return {server: by_id[group_of[server]] for server in group_of.keys() & servers}
