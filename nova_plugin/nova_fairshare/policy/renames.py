"""The names that groups have had, from the key `was`, and what a forgotten one leaves behind."""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping

from nova_fairshare.engine import Document, Policy
from nova_fairshare.policy import names

CODE = "without_owner"


@functools.lru_cache(maxsize=4)
def of(policy: Policy | None) -> Mapping[str, str]:
    """The present name for each former one."""
    found: dict[str, str] = {}
    for name, group in policy.document.get("groups", {}).items() if policy else ():
        was = group.get("was", [])
        found |= dict.fromkeys([was] if isinstance(was, str) else was, name)
    return found


def present(policy: Policy | None, group: str) -> str:
    return of(policy).get(group, group)


def with_former(policy: Policy | None, groups: Collection[str]) -> list[str]:
    return [*groups, *(old for old, new in of(policy).items() if new in groups)]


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
