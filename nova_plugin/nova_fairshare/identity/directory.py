"""The names of Keystone's projects and users, as Nova's service user may see them."""

import contextlib
import functools
import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from keystoneauth1 import adapter, exceptions, identity, loading
from oslo_config import cfg
from oslo_log import log

LOG = log.getLogger(__name__)

ID = re.compile(r"\b[0-9a-f]{32}(?:[0-9a-f]{32})?\b")

DEFAULT_DOMAIN = "default"
MAX_AGE = 900
RETRY_SECONDS = 30
TIMEOUT = 5
FEW = 3  # ids to ask about singly, before their domain is listed
MAX_CALLS = 20  # for one set of ids, of which some may be deleted or cut from the list


class Unavailable(Exception):
    pass


def service_client(
    conf: cfg.ConfigOpts,
    service_type: str,
    version: str,
    timeout: int = TIMEOUT,
    region: str | None = None,
) -> adapter.Adapter | None:
    """As Nova's service user. None in a cloud that runs without Keystone."""
    for group in ("placement", "service_user"):
        if group not in conf:  # as in a process without Nova
            loading.register_auth_conf_options(conf, group)
            loading.register_session_conf_options(conf, group)
            loading.register_adapter_conf_options(conf, group, include_deprecated=False)
    for group in ("service_user", "placement"):
        auth = loading.load_auth_from_conf_options(conf, group)
        if isinstance(auth, identity.BaseIdentityPlugin):
            return adapter.Adapter(
                loading.load_session_from_conf_options(conf, group, auth=auth, timeout=timeout),
                service_type=service_type,
                version=version,
                interface=["internal", "public"],
                region_name=region or conf.placement.region_name,
            )
    return None


class Directory:
    """A `kind` is "projects" or "users"."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._conf = conf
        self._names: dict[tuple[str, str], str] = {}
        self._domains: dict[tuple[str, str], str] = {}
        self._asked: set[tuple[str, str]] = set()
        self._listed: set[tuple[str, str | None]] = set()
        self._calls: Counter[str] = Counter()
        self._fresh_until = self._down_until = -math.inf
        self.fault = ""  # why names are missing

    @functools.cached_property
    def _client(self) -> adapter.Adapter | None:
        return service_client(self._conf, "identity", "3")

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        """After a failure Keystone is left alone for a while, so that no caller waits again."""
        if time.monotonic() < self._down_until:
            raise Unavailable(self.fault)
        try:
            yield
        except (exceptions.ClientException, ValueError) as error:
            self.fault = f"Keystone cannot be asked for names: {error}"
            self._down_until = time.monotonic() + RETRY_SECONDS
            LOG.warning("%s", self.fault)
            raise Unavailable(self.fault) from None
        self.fault = ""

    def _list(self, what: str, **query: str | None) -> list[dict[str, Any]]:
        """All pages. Of a link only the marker is used, so the token goes nowhere else."""
        assert self._client
        found: list[dict[str, Any]] = []
        with contextlib.suppress(exceptions.BadRequest):  # for a name that nothing can have
            while True:
                page = self._client.get(f"/{what}", params=query).json()
                found += page[what]
                link = page.get("links", {}).get("next") or ""
                markers = parse_qs(urlsplit(link).query).get("marker")
                if not markers or markers[-1] == query.get("marker"):
                    break
                query["marker"] = markers[-1]
        return found

    def _show(self, kind: str, its_id: str) -> dict[str, Any]:
        assert self._client
        with contextlib.suppress(exceptions.NotFound, exceptions.BadRequest):
            return dict(self._client.get(f"/{kind}/{quote(its_id, safe='')}").json()[kind[:-1]])
        return {}

    def names(self, kind: str, ids: Iterable[str]) -> dict[str, str]:
        """Of those that have one. While Keystone is down, those that it has given before."""
        wanted = set(ids)
        if time.monotonic() > self._fresh_until:
            self._asked, self._listed, self._calls = set(), set(), Counter()
            self._fresh_until = time.monotonic() + MAX_AGE
        if missing := sorted(each for each in wanted if (kind, each) not in self._asked):
            with contextlib.suppress(Unavailable), self._asking():
                self._learn(kind, missing if self._client else [])
        return {each: self._names[kind, each] for each in wanted if (kind, each) in self._names}

    def _learn(self, kind: str, missing: list[str]) -> None:
        """Keystone has no call for a set of ids, and may list users only domain by domain."""
        for _ in range(MAX_CALLS):
            if not missing:
                return
            found = [one] if (one := self._show(kind, missing[0])) else []
            self._calls[kind] += 1
            domain = one.get("domain_id")
            if self._calls[kind] + len(missing) - 1 > FEW and (kind, domain) not in self._listed:
                self._listed.add((kind, domain))
                with contextlib.suppress(exceptions.ClientException):  # too long, or not allowed
                    found += self._list(kind, domain_id=domain)
            self._remember(kind, found)
            self._asked.add((kind, missing[0]))
            missing = [each for each in missing if (kind, each) not in self._asked]

    def _remember(self, kind: str, found: Iterable[dict[str, Any]]) -> None:
        for each in found:
            key = kind, each["id"]
            self._names[key], self._domains[key] = each["name"], each["domain_id"]
            self._asked.add(key)

    def project_ids(self) -> list[str]:
        """Of every project. Raises Unavailable."""
        with self._asking():
            found = self._list("projects") if self._client else []
        self._remember("projects", found)
        return [each["id"] for each in found]

    def spellings(self, kind: str, ids: Iterable[str]) -> dict[str, str]:
        """The id for each name as a policy gives it: bare in the default domain, and else as
        name@domain. Raises Unavailable."""
        named = self.names(kind, ids)
        others = {each for each in named if self._domains[kind, each] != DEFAULT_DOMAIN}
        with self._asking():
            domains = {it["id"]: it["name"] for it in self._list("domains")} if others else {}
        found = {
            f"{named[each]}@{domain}": each
            for each in others
            if (domain := domains.get(self._domains[kind, each]))
        }
        return found | {name: each for each, name in named.items() if each not in others}

    def _users_named(self, name: str) -> list[dict[str, Any]]:
        """A domain with a driver of its own, as for LDAP, is searched only if it is named."""
        found = self._list("users", name=name)
        with contextlib.suppress(exceptions.Forbidden):
            for domain in self._list("domains"):
                with contextlib.suppress(exceptions.HttpError):  # one directory may be down
                    found += self._list("users", name=name, domain_id=domain["id"])
        return found

    def find(self, kind: str, text: str) -> list[str]:
        """The one whose id it is, or else all with that name or name@domain.

        In a cloud without Keystone, everything is an id. Raises Unavailable.
        """
        with self._asking():
            if not self._client:
                return [text]
            if text.strip(".") and "/" not in text and (found := self._show(kind, text)):
                return [found["id"]]
            matches = self._users_named(text) if kind == "users" else self._list(kind, name=text)
            name, _, domain = text.rpartition("@")
            for each in self._list("domains", name=domain) if name and domain else ():
                matches += self._list(kind, name=name, domain_id=each["id"])
            return sorted({each["id"] for each in matches})

    def members(self, project: str, text: str) -> list[str]:
        """As `find`, among the users that have a role in the project."""
        with self._asking():
            if not self._client:
                return [text]
            query = {"scope.project.id": project, "effective": "true", "include_names": "true"}
            users = [each["user"] for each in self._list("role_assignments", **query)]
        named = {
            each["id"]
            for each in users
            if text in (each["name"], f"{each['name']}@{each['domain']['name']}")
        }
        return [text] if any(each["id"] == text for each in users) else sorted(named)


def put_in(text: str, names: dict[str, str]) -> str:
    """The text with these names in place of their ids."""
    return ID.sub(lambda found: names.get(found[0], found[0]), text)
