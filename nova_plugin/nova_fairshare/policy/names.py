"""Lets a policy give the names of projects and users in place of their ids."""

import contextlib
import copy
import functools
import json
import math
import re
import time
from collections.abc import Callable, Iterator

from nova_fairshare import engine
from nova_fairshare.engine import Document, Policy

Names = dict[str, dict[str, str]]  # "projects" and "users": name: id

ID = re.compile(r"[0-9a-fA-F]{32,64}")
SHOWN = "shown"  # among a snapshot's names: what to show for each id
MAX_AGE = 300
LOOKUPS_PER_PASS = 20


def mentioned(document: Document) -> Iterator[tuple[str, str]]:
    for group in document.get("groups", {}).values():
        yield from (("projects", project.strip()) for project in group.get("projects", ()))
    users = document.get("credits", {}).get("users", {})
    yield from (("users", user.strip()) for user in users if user.strip() != "*")


@functools.lru_cache(maxsize=1)
def in_snapshot(snapshot: bytes) -> Names:
    """A fault in the snapshot is left for libcore to report."""
    with contextlib.suppress(ValueError, RecursionError, AttributeError):
        if b'"names"' in snapshot and len(snapshot) <= engine.MAX_SNAPSHOT_BYTES:
            found = json.loads(snapshot).get("names", {})
            return {kind: {k: str(it) for k, it in own.items()} for kind, own in found.items()}
    return {}


def matching(policy: Policy, known: Names) -> Names:
    """The ids of the policy's names. As in Keystone, their letter case does not matter."""
    folded = {
        kind: {name.casefold(): its_id for name, its_id in known.get(kind, {}).items()}
        for kind in ("projects", "users")
    }
    found: Names = {"projects": {}, "users": {}}
    for kind, text in mentioned(policy.document):
        ids, key = folded[kind], text.casefold()
        its_id = known.get(kind, {}).get(text) or ids.get(key)
        if its_id := its_id or ids.get(key.removesuffix("@default")):
            found[kind][text] = its_id
    return found


def with_ids(policy: Policy, names: Names) -> Policy:
    """Raises ValueError if a name and an id turn out to be the same project or user."""
    if not any(text in names.get(kind, {}) for kind, text in mentioned(policy.document)):
        return policy
    document = copy.deepcopy(policy.document)
    for group in document.get("groups", {}).values():
        if "projects" in group:
            ids = (names.get("projects", {}).get(each.strip(), each) for each in group["projects"])
            group["projects"] = sorted(set(ids))
    users = document.get("credits", {}).get("users", {})
    for name in list(users):
        if user := names.get("users", {}).get(name.strip()):
            if user in users:
                raise ValueError(f"credits.users.{name}: this user is listed twice")
            users[user] = users.pop(name)
    return engine.load_policy(engine.encode(document))


def warning(kind: str, text: str) -> str:
    return f"Keystone has no {kind[:-1]} {text!r}, which the policy names"


class Resolver:
    """Asks Keystone about each new name at once, and about a few old ones on each pass.

    A name keeps its last id if it is no longer found, so that a rename or an outage does not lift a
    project's limits.
    """

    def __init__(self, names: Names) -> None:
        self.names = {kind: dict(names.get(kind, {})) for kind in ("projects", "users")}
        self.unknown: set[tuple[str, str]] = set()
        self._asked_at: dict[tuple[str, str], float] = {}
        self._down_until = -math.inf

    def take_over(self, names: Names) -> None:
        """Learn what another leader has found since this process started."""
        for kind, known in self.names.items():
            known.update(names.get(kind, {}))

    def refresh(self, policy: Policy, find: Callable[[str, str], str | None]) -> None:
        now, wanted = time.monotonic(), set(mentioned(policy.document))
        self._asked_at = {key: at for key, at in self._asked_at.items() if key in wanted}
        self.unknown &= wanted
        for kind, known in self.names.items():
            self.names[kind] = {
                name: found for name, found in known.items() if (kind, name) in wanted
            }
        routine = LOOKUPS_PER_PASS if now < self._down_until else 0
        for key in sorted(wanted, key=lambda each: self._asked_at.get(each, -math.inf)):
            kind, text = key
            is_urgent = (
                key not in self._asked_at
                and not ID.fullmatch(text)
                and text not in self.names[kind]
            )
            if not is_urgent:
                routine += 1
                if routine > LOOKUPS_PER_PASS or now - self._asked_at.get(key, -math.inf) < MAX_AGE:
                    continue
            self._asked_at[key] = now
            try:
                found = find(kind, text)
            except ConnectionError as error:
                self._down_until = time.monotonic() + MAX_AGE
                if is_urgent:
                    del self._asked_at[key]
                    raise ValueError(f"Keystone cannot look up {text!r}: {error}") from None
                return
            self.unknown = self.unknown - {key} if found else self.unknown | {key}
            if found and found != text.lower():
                self.names[kind][text] = found

    def warnings(self) -> list[str]:
        return [warning(kind, text) for kind, text in sorted(self.unknown)]
