"""The names that groups have had, from the key `was`, and what a forgotten one leaves behind."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from nova_fairshare.engine import Document, Policy
from nova_fairshare.policy import names

CODE = "without_owner"


@functools.lru_cache(maxsize=4)
def of(policy: Policy | None) -> Mapping[str, str]:
    """The present name for each former one. A project in no group is a group named by its id, and
    keeps its own books."""
    if not policy:
        return {}
    found: dict[str, str] = {}
    for name, group in policy.document.get("groups", {}).items():
        was = group.get("was", [])
        found |= dict.fromkeys([was] if isinstance(was, str) else was, name)
    return {
        former: name
        for former, name in found.items()
        if not (names.ID.fullmatch(former) and policy.group_of(former) == former)
    }


def present(policy: Policy | None, group: str) -> str:
    return of(policy).get(group, group)


def with_former(policy: Policy | None, groups: Collection[str]) -> list[str]:
    return [*groups, *(old for old, new in of(policy).items() if new in groups)]


def joined(policy: Policy, per_group: Document, add: Callable[[Any, Any], Any]) -> Document:
    """Under the groups' present names. `add` gets a group's own value and a former name's."""
    found = {name: it for name, it in per_group.items() if name not in of(policy)}
    for former, name in of(policy).items():
        if former in per_group:
            left = per_group[former]
            found[name] = add(found[name], left) if name in found else left
    return found


def of_deficits(policy: Policy, deficits: Document) -> Document:
    """As in a snapshot. A group's entry begins with its deficit."""
    if not of(policy):
        return deficits
    pools = {
        pool: joined(policy, groups, lambda own, left: [own[0] + left[0], *own[1:]])
        for pool, groups in deficits.get("pools", {}).items()
    }
    return deficits | {"pools": pools}


def is_abandoned(policy: Policy, group: str, projects: Collection[str]) -> bool:
    """Whether no group has or has had this name. A project outside the policy is a group that is
    named by its id, and `projects` has those ids that do not look like one."""
    if group in policy.document.get("groups", {}) or group in of(policy):
        return False
    is_project = group in projects or names.ID.fullmatch(group)
    return not is_project or policy.group_of(group) != group


def warnings(
    policy: Policy, owners: Mapping[str, Iterable[str]], projects: Collection[str]
) -> Iterator[Document]:
    """`owners` has the groups that own "credits", "grants" and "bookings"."""
    owned: dict[str, list[str]] = {}
    for kind, groups in owners.items():
        for group in set(groups):
            owned.setdefault(group, []).append(kind)
    for group, kinds in sorted(owned.items()):
        if is_abandoned(policy, group, projects):
            yield {
                "code": CODE,
                "text": f"{group} is no group of the policy, and leaves its "
                f"{' and '.join(kinds)} without an owner. {advice(group)}",
                "former_group": group,
                "left": kinds,
            }


def advice(group: str) -> str:
    line = f'"was": "{group}"'
    return f'Add {line} to the group that follows it, or else keep it with "projects": []'
