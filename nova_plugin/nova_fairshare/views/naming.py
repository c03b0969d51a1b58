"""Puts names beside the ids in rows, and finds the id for a name that somebody has typed."""

import contextlib
import copy
import re
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping

import sqlalchemy as sa
from oslo_config import cfg

from nova_fairshare.db import database, records
from nova_fairshare.engine import Document
from nova_fairshare.identity import directory
from nova_fairshare.nova_compat import server_names
from nova_fairshare.views import queue, rows, tables
from nova_fairshare.views.advice import ADVICE
from nova_fairshare.views.filters import Filter
from nova_fairshare.views.unresolved import Ambiguous, Unavailable, Unknown, Unresolved

# A row's keys that hold ids. A project that the policy puts in no group is a group itself.
_IDS = {
    "project": "projects",
    "group": "groups",
    "parent": "groups",
    "user": "users",
    "server": "servers",
    "request": "requests",
    "for": "requests",
}
_TEXTS = ("detail", "cause")
# An id that begins a sentence has a capital.
_MENTION = re.compile(rf"(user )?({directory.ID.pattern})", re.IGNORECASE)


def _ids(row: Document) -> Iterable[tuple[str, str, str | None]]:
    """The key for each name, with the kind of the id and the id."""
    yield from ((f"{key}_name", kind, row[key]) for key, kind in _IDS.items() if key in row)
    if "name" in row and row.get("kind") in ("user", "group"):  # a holder of credits
        yield "holder_name", f"{row['kind']}s", row["name"]


def _only(kind: str, text: str, found: Collection[str]) -> str:
    if len(found) != 1:
        raise Ambiguous(kind, text, found) if found else Unknown(kind, text)
    return next(iter(found))


class Namer:
    """It asks Keystone and Nova's databases, so use it outside the ledger's lock."""

    def __init__(self, conf: cfg.ConfigOpts, db: database.Database) -> None:
        self._db = db
        self._keystone = directory.Directory(conf)
        self._nova = server_names.ServerNames(conf)
        self._reach: str | None = None

    def within(self, project: str | None) -> "Namer":
        """One that knows no other project, and no server of another."""
        narrowed = copy.copy(self)
        narrowed._reach = project
        return narrowed

    @property
    def faults(self) -> list[str]:
        return [each.fault for each in (self._keystone, self._nova) if each.fault]

    def names(self, kind: str, ids: Collection[str]) -> dict[str, str]:
        """Of "projects", "groups", "users", "servers" or "requests"."""
        if not ids:
            return {}
        if kind == "servers":
            return self._nova.names(ids, self._reach)
        if kind == "requests":
            first = self._db.read(lambda db: queue.first_servers(db, ids))
            found = self.names("servers", set(first.values()))
            return {each: found[server] for each, server in first.items() if server in found}
        if kind == "users":
            return self._keystone.names(kind, ids)
        if kind == "groups":
            ids = list(filter(directory.ID.fullmatch, ids))
        return self._keystone.names("projects", (i for i in ids if self._reach in (None, i)))

    def spellings(self, users: Collection[str]) -> dict[str, dict[str, str]]:
        """The id for each name that a policy could give to a project, or to one of these users."""
        with contextlib.suppress(directory.Unavailable):  # `faults` then says why
            return {
                "projects": self._keystone.spellings("projects", self._keystone.project_ids()),
                "users": self._keystone.spellings("users", users),
            }
        return {}

    def add(self, found: list[Document]) -> list[Document]:
        """Beside "project" each row gets "project_name", which is None if there is none, and so on.

        Beside "detail" it gets "detail_text", with the names put in.
        """
        wanted: dict[str, set[str]] = {kind: set() for kind in _IDS.values()}
        for row in found:
            for _, kind, its_id in _ids(row):
                wanted[kind].update([its_id] if its_id else ())
            for key in _TEXTS:
                mentioned = directory.ID.findall(row.get(key) or "")
                wanted["projects"].update(each for each in mentioned if each != row.get("user"))
        names = {kind: self.names(kind, ids) for kind, ids in wanted.items()}
        people = names["projects"] | names["users"]
        return [
            row
            | {key: names[kind].get(its_id or "") for key, kind, its_id in _ids(row)}
            | {f"{key}_text": directory.put_in(row[key], people) for key in _TEXTS if row.get(key)}
            for row in found
        ]

    def put_in(self, texts: list[str]) -> list[str]:
        """For warnings and refusals. Text that the caller has typed would find any user's name."""
        found = [(bool(user), it.lower()) for text in texts for user, it in _MENTION.findall(text)]
        names = self.names("projects", {it for is_user, it in found if not is_user})
        names |= self.names("users", {it for is_user, it in found if is_user})
        return [
            _MENTION.sub(lambda it: (it[1] or "") + names.get(it[2].lower(), it[2]), text)
            for text in texts
        ]

    def _find(self, kind: str, text: str, ask: Callable[[str], list[str]]) -> str:
        """What looks like an id is taken for one if Keystone is down, or has deleted it."""
        text = text.strip()
        is_id, is_text = directory.ID.fullmatch(text.lower()), tables.escape(text) == text
        if not is_id and self._reach is None:
            in_policy = self._db.read(lambda db: records.note(db, "names", {})).get(kind, {})
            if text in in_policy:
                return str(in_policy[text])
        try:
            found = ask(text.lower() if is_id else text) if text and is_text else []
        except directory.Unavailable:
            if not is_id:
                raise Unavailable(text) from None
            found = []
        return text.lower() if is_id and not found else _only(kind[:-1], text, found)

    def project(self, text: str) -> str:
        if self._reach is None:
            return self._find("projects", text, lambda it: self._keystone.find("projects", it))
        if text != self._reach and text not in self.names("projects", [self._reach]).values():
            raise Unknown("project within your reach", text)
        return self._reach

    def group(self, text: str) -> str:
        """One that the policy defines, or else a project's."""
        policy = self._db.read(rows.policy)
        if text in policy.document.get("groups", {}):
            return text
        try:
            return policy.group_of(self.project(text))
        except Unknown:
            advice = "an edited policy takes a few seconds to be published"
            raise Unknown("group or project", text, advice) from None

    def user(self, text: str, project: str | None = None) -> str:
        if project := self._reach or project:
            return self._find("users", text, lambda it: self._keystone.members(project, it))
        return self._find("users", text, lambda it: self._keystone.find("users", it))

    def server(
        self,
        text: str,
        project: str | None = None,
        among: Callable[[sa.Connection, str], object] = lambda connection, server: True,
    ) -> str:
        """A name is looked up in the project, and counts only for the servers that `among` likes.

        An id is returned whoever owns it, and even if there is no such server.
        """
        its_id = None
        with contextlib.suppress(ValueError):
            its_id = str(uuid.UUID(text.strip()))
        if its_id and self._nova.names([its_id], self._reach):
            return its_id
        try:
            named = self._nova.find(text, self._reach or project)
        except server_names.Unavailable:
            if not its_id:
                raise Unavailable(text) from None
            return its_id
        found = self._db.read(lambda db: [each for each in named if among(db, each)])
        return its_id if its_id and not found else _only("server", text, found)

    def filter(self, given: Mapping[str, str | None]) -> Filter:
        """From a "pool", a "group", a "project" and a "reason", as they were typed."""
        pool, group, project, reason = map(given.get, ("pool", "group", "project", "reason"))
        if reason is not None and reason not in ADVICE:
            raise Unresolved(f"{reason!r} is no reason; the reasons are {', '.join(ADVICE)}")
        if (pool, group, project) == (None, None, None):
            return Filter(reason=reason)
        policy = self._db.read(rows.policy)
        if pool is not None and pool not in policy.pools:
            raise Unresolved(
                f"{pool!r} is no pool; the pools are {', '.join(sorted(policy.pools))}"
            )
        return Filter(
            pool,
            None if group is None else self.group(group),
            None if project is None else self.project(project),
            reason,
            policy,
        )
