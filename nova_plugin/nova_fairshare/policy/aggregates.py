"""Remembers which aggregate each name in the policy stood for, so that a rename opens no pool."""

from collections.abc import Iterable, Mapping

from nova_fairshare.engine import Policy

NOTE = "aggregates"  # holds the result of `follow`

Known = Mapping[str, str]  # an aggregate's UUID: the name that it has in the policy


def _is_named(policy: Policy, name: str) -> bool:
    return policy.pool_of((name,)) != policy.pool_of(())


def follow(
    known: Known, present: Mapping[str, str], published: Policy | None, policy: Policy
) -> dict[str, str]:
    """An aggregate keeps its name until the policy drops it, or is edited to give the new one."""
    found = {}
    for uuid, name in present.items():
        is_newly_named = _is_named(policy, name) and not (published and _is_named(published, name))
        if uuid in known and _is_named(policy, known[uuid]) and not is_newly_named:
            found[uuid] = known[uuid]
        elif _is_named(policy, name):
            found[uuid] = name
    return found


def lapsed(known: Known, policy: Policy) -> dict[str, str]:
    """Those whose names the policy has just dropped."""
    return {uuid: name for uuid, name in known.items() if not _is_named(policy, name)}


def names(known: Known, aggregates: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """What the policy calls these aggregates, each a UUID and a name."""
    return tuple(known.get(uuid, name) for uuid, name in aggregates)
