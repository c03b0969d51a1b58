"""What a new policy would change in a cloud, against the live one that its snapshot has."""

import functools
import operator
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from nova_fairshare.engine import MILLION, Document, Policy
from nova_fairshare.model import total
from nova_fairshare.policy import names, renames

_DESCRIPTION = "description"
_OF_TERM = ("time_limit", "max_time_limit", "at_end")


def adapted(snapshot: Document, policy: Policy) -> Document:
    """As the queue service would have it under this policy: with groups under their present names,
    and without the history of a pool that has gone or of a group that has become a parent."""
    found = dict(snapshot)
    parents = {it.get("parent") for it in policy.document.get("groups", {}).values()}
    if "history" in snapshot:
        found["history"] = {
            pool: {
                group: it
                for group, it in renames.joined(policy, groups, lambda *two: total(two)).items()
                if group not in parents
            }
            for pool, groups in snapshot["history"].items()
            if pool in policy.pools
        }
    for key in ("grants", "spent"):
        if groups := snapshot.get(key, {}).get("groups"):
            found[key] = snapshot[key] | {"groups": renames.joined(policy, groups, operator.add)}
    if snapshot.get("deficits"):
        found["deficits"] = renames.of_deficits(policy, snapshot["deficits"])
    if "bookings" in snapshot:
        found["bookings"] = [
            it | {"group": renames.present(policy, it["group"])} if "group" in it else it
            for it in snapshot["bookings"]
        ]
    return found


def _owned(snapshot: Document) -> list[Document]:
    return [*snapshot.get("servers", []), *snapshot.get("waiting", [])]


def _settings(policy: Policy, pool: str, group: str) -> Document:
    """Those that are written for it, or for "*"."""
    listed = policy.document.get("pools", {}).get(pool, {}).get("groups", {})
    is_top = "parent" not in policy.document.get("groups", {}).get(group, {})
    found: Document = listed.get(group, listed.get("*", {}) if is_top else {})
    return found


def _differences(old: Document, new: Document) -> Iterator[Document]:
    for key in sorted({*old, *new} - {_DESCRIPTION}):
        if old.get(key) != new.get(key):
            yield {"setting": key, "old": old.get(key), "new": new.get(key)}


class Changes:
    def __init__(self, snapshot: Document, old: Policy, new: Policy) -> None:
        self._snapshot, self._old, self._new = snapshot, old, new
        self._hosts = {
            it["name"]: tuple(it.get("aggregates", ())) for it in snapshot.get("hosts", [])
        }
        self._active = {each["project"] for each in _owned(snapshot)}
        listed = (
            text
            for policy in (old, new)
            for kind, text in names.mentioned(policy.document)
            if kind == "projects"
        )
        self._projects = sorted({*self._active, *listed})

    def _bounds(self, policy: Policy, project: str) -> set[str]:
        """What binds the project, through its group or one above it."""
        lineage, found = policy.lineage(project), set()
        for terms in policy.quote(project=project)["groups"].values():
            found |= {name for name in ("budget", "cap") if terms[name] is not None}
        for pool in policy.pools:
            settings = [_settings(policy, pool, group) for group in lineage]
            found |= {key for key in ("limit", "user_limit") for it in settings if it.get(key)}
        return found

    def moves(self) -> Iterator[Document]:
        """The projects that get another group, or whose group gets another place in the tree."""
        for project in self._projects:
            old, new = self._old.lineage(project), self._new.lineage(project)
            if [renames.present(self._new, each) for each in old] != new:
                lost = self._bounds(self._old, project) - self._bounds(self._new, project)
                yield {
                    "project": project,
                    "old": old[::-1],
                    "new": new[::-1],
                    "is_outside": project not in self._new.document.get("groups", {})
                    and new == [project],
                    "loses": sorted(lost),
                }

    def hosts(self) -> Iterator[Document]:
        pairs = Counter(
            (self._old.pool_of(each), self._new.pool_of(each)) for each in self._hosts.values()
        )
        for (old, new), count in sorted(pairs.items()):
            if old != new:
                yield {"hosts": count, "old": old, "new": new}

    def ends(self) -> Iterator[Document]:
        """The running servers that get a term. One that has an end keeps it."""

        @functools.cache
        def term(project: str, aggregates: tuple[str, ...]) -> Document | None:
            old, new = (
                each.quote(project=project, aggregates=aggregates, running=True)
                for each in (self._old, self._new)
            )
            return new if new["time_limit"] and not old["time_limit"] else None

        for server in self._snapshot.get("servers", []):
            if "host" in server and server.get("ends_in") is None:
                given = term(server["project"], self._hosts[server["host"]])
                if given:
                    yield {key: server[key] for key in ("id", "project")} | {
                        "ends_in": given["time_limit"],
                        "at_end": given["at_end"],
                    }

    def _grace(self, policy: Policy, server: Document) -> int | None:
        """The shortest of the empty budgets that would shelve it."""
        facts = {key: server[key] for key in ("project", "user", "resources") if key in server}
        quote = policy.quote(**facts, aggregates=self._hosts[server["host"]], running=True)
        graces = []
        for kind in ("groups", "users") if quote["millionths"] and not quote["exempt"] else ():
            for name in quote[kind]:
                former = renames.with_former(policy, [name]) if kind == "groups" else []
                own = self._credits(policy, kind, name, former)
                if own.get("when_empty") == "shelve" and own["balance"] <= 0:
                    graces.append(own["grace"])
        return min(graces, default=None)

    def ends_for_budgets(self) -> Iterator[Document]:
        """The running servers that an empty budget would newly shelve."""
        may_shelve = b"when_empty" in self._new.text
        for server in self._snapshot.get("servers", []) if may_shelve else ():
            grace = self._grace(self._new, server) if "host" in server else None
            if grace is not None and self._grace(self._old, server) is None:
                own = {key: server[key] for key in ("id", "project")}
                yield own | {"ends_in": grace, "at_end": "shelve"}

    def _groups(self) -> Iterable[tuple[str, str]]:
        """The old and the new name of each that has settings to compare."""
        old, new = (each.document.get("groups", {}) for each in (self._old, self._new))
        former = {it: name for name, it in renames.of(self._new).items() if name in old}
        outside = (
            it for it in self._active if self._old.group_of(it) == it == self._new.group_of(it)
        )
        return [
            (name if name in old else former.get(name, name), name)
            for name in sorted({*new, *outside, "*"})
        ]

    def _of_group(self, policy: Policy, pool: str, group: str) -> Document:
        """Its term is shown only where it differs from the pool's."""
        if pool not in policy.pools:
            return {"shares": 1}
        own, usual = policy.quote(group=group, pool=pool), policy.quote(pool=pool)
        is_own = any(own[key] != usual[key] for key in _OF_TERM)
        written = _settings(policy, pool, group)
        limit = (written.get("time_limit") or "its parent's") if own["time_limit"] else "none"
        return {"shares": 1} | written | {"time_limit": limit if is_own else None}

    def settings(self) -> Iterator[Document]:
        """Those of pools, and of each group in each pool."""

        def of_pool(policy: Policy, pool: str) -> Document:
            keys = policy.document.get("pools", {}).get(pool, {})
            own = {key: it for key, it in keys.items() if key not in ("groups", "bookings")}
            return own | {f"booking {name}": it for name, it in keys.get("bookings", {}).items()}

        for pool in sorted(self._old.pools | self._new.pools):
            before, after = (of_pool(each, pool) for each in (self._old, self._new))
            for row in _differences(before, after):
                yield {"pool": pool, "group": None} | row
        for old, new in self._groups():
            was, now = self._old.quote(group=old), self._new.quote(group=new)
            for row in _differences({"exempt": was["exempt"]}, {"exempt": now["exempt"]}):
                yield {"pool": None, "group": new} | row
            for pool in sorted(self._new.pools):
                before = self._of_group(self._old, pool, old)
                for row in _differences(before, self._of_group(self._new, pool, new)):
                    yield {"pool": pool, "group": new} | row

    def _credits(self, policy: Policy, kind: str, name: str, also: Iterable[str]) -> Document:
        """`also` are the names whose books it has."""
        terms = policy.terms_of(kind, name) or {}
        found: dict[str, Any] = {"cap": terms.get("cap")}
        if budget := terms.get("budget"):
            amount, spent = (
                budget["millionths"] / MILLION,
                self._snapshot.get("spent", {}).get(kind, {}),
            )
            balance = amount - sum(spent.get(each, 0) for each in {name, *also})
            found |= {key: budget[key] for key in ("refill", "charge", "when_empty", "grace")}
            found |= {"budget": amount, "balance": round(balance, 2)}
        return found

    def credits(self) -> Iterator[Document]:
        users = {"*", *(each["user"] for each in _owned(self._snapshot) if each.get("user"))}
        for policy in (self._old, self._new):
            users |= {text for kind, text in names.mentioned(policy.document) if kind == "users"}
        holders = [
            *(("groups", *it) for it in self._groups()),
            *(("users", u, u) for u in sorted(users)),
        ]
        for kind, old, new in holders:
            is_group = kind == "groups"
            former = renames.with_former(self._new, [new]) if is_group else []
            is_new = is_group and not self._existed(old)
            before = {} if is_new else self._credits(self._old, kind, old, ())
            for row in _differences(before, self._credits(self._new, kind, new, former)):
                yield {"kind": kind[:-1], "name": new} | row

    def _existed(self, group: str) -> bool:
        return group in ("*", *self._active) or group in self._old.document.get("groups", {})

    def ownerless(self, known: names.Names) -> list[Document]:
        found = self._snapshot
        spent = found.get("spent", {}).get("groups", {})
        owners = {
            "credits": [group for group, amount in spent.items() if amount],
            "grants": [
                name for name, it in found.get("grants", {}).get("groups", {}).items() if it
            ],
            "bookings": [it["group"] for it in self.operators_bookings],
        }
        projects = {*self._active, *known.get("projects", {}).values()}
        projects -= self._old.document.get("groups", {}).keys()
        return list(renames.warnings(self._new, owners, projects))

    @property
    def operators_bookings(self) -> list[Document]:
        return [
            it for it in self._snapshot.get("bookings", []) if "group" in it and "user" not in it
        ]

    def to_json(self) -> Document:
        parts = (self.moves, self.hosts, self.ends, self.settings, self.credits)
        found = {part.__name__: list(part()) for part in parts}
        found["ends"] += self.ends_for_budgets()
        return found
