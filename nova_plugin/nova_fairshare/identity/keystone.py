"""Lets a request outwait its token, and checks that its user still has access.

The trustee is Nova's service user. The trust impersonates the user, with the roles of the request.
"""

import contextlib
import datetime
import functools
import random
import time
from typing import Any
from urllib.parse import quote

from keystoneauth1 import adapter, exceptions, identity, loading, token_endpoint
from oslo_log import log
from oslo_utils import timeutils

from nova_fairshare.conf import CONF

LOG = log.getLogger(__name__)

BUILD_SECONDS = 3600  # a trust must outlast the wait by the time that a build may take
# Keystone refuses a user's second trust with the same second of expiry, even if the first is
# deleted. So each gets a random second, and another if that is taken.
SPREAD_SECONDS = 3600
MAX_TRIES = 20

LOOKUP_SECONDS = 10  # for the calls that a pass of the queue service waits for

LABEL = "nova_fairshare_label"  # Keystone keeps extra attributes with a trust
ERRORS = exceptions.ClientException
HTTP_ERROR = exceptions.HttpError
FORBIDDEN = exceptions.Forbidden

_UNSCOPED = dict.fromkeys(
    [
        *("project_id", "project_name", "project_domain_id", "project_domain_name"),
        *("domain_id", "domain_name", "system_scope"),
    ]
)
_REFUSALS = (exceptions.Unauthorized, exceptions.Forbidden, exceptions.NotFound)


class AccessLost(Exception):
    pass


class Keystone:
    def __init__(self, group: str, auth: Any) -> None:
        self._group = group
        self._auth = auth
        self._session = loading.load_session_from_conf_options(CONF, group, auth=auth)
        self._client = adapter.Adapter(
            self._session,
            service_type="identity",
            version="3",
            interface=["internal", "public"],
            region_name=CONF.placement.region_name,
        )

    def create_trust(self, context: Any, deadline: float, label: str) -> str | None:
        """None if Keystone allows no trust. After one of ERRORS, there may or may not be one."""
        for _ in range(MAX_TRIES - 1):
            with contextlib.suppress(exceptions.Conflict):
                return self._create_trust(context, deadline, label)
        return self._create_trust(context, deadline, label)

    def _create_trust(self, context: Any, deadline: float, label: str) -> str | None:
        until = deadline + BUILD_SECONDS + random.randrange(SPREAD_SECONDS)
        expiry = datetime.datetime.fromtimestamp(until, datetime.timezone.utc)
        trust = {
            "trustor_user_id": context.user_id,
            "trustee_user_id": self._session.get_user_id(),
            "project_id": context.project_id,
            "roles": [{"name": role} for role in context.roles],
            "impersonation": True,
            "expires_at": expiry.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            LABEL: label,
        }
        as_user = token_endpoint.Token(str(self._client.get_endpoint()), context.auth_token)
        try:
            response = self._client.post("/OS-TRUST/trusts", json={"trust": trust}, auth=as_user)
        except _REFUSALS as error:
            LOG.info("Keystone allows no trust: %s", error)
            return None
        return str(response.json()["trust"]["id"])

    def find_trust(self, label: str) -> str | None:
        path = f"/OS-TRUST/trusts?trustee_user_id={self._session.get_user_id()}"
        try:
            trusts = self._client.get(path, timeout=LOOKUP_SECONDS).json()["trusts"]
        except _REFUSALS as error:
            LOG.info("A trust is left to expire: %s", error)
            return None
        return next((trust["id"] for trust in trusts if trust.get(LABEL) == label), None)

    def usable_until(self, token: str) -> float:
        """How long a request can wait without a trust."""
        if CONF.service_user.send_service_user_token:
            return time.time() + int(CONF.fairshare.max_wait_without_trust)
        return timeutils.parse_isotime(self._validate(token)["expires_at"]).timestamp()

    def token_for(self, trust: str | None, context: Any) -> str:
        """A token to build with. Raises AccessLost only if the fault is the user's."""
        original = str(context.auth_token)
        with contextlib.suppress(*_REFUSALS):
            if trust:
                return str(self._as_trustor(trust).get_token(self._session))
            self._validate(original)
            return original
        self._session.invalidate()
        self._session.get_token()  # raises if it is Nova's own credentials that are bad
        # A federated user's trust dies with their group membership, which their token may outlast.
        with contextlib.suppress(*_REFUSALS):
            roles = self._validate(original, allow_expired=False).get("roles", ())
            if {role.lower() for role in context.roles} <= {r["name"].lower() for r in roles}:
                return original
        raise AccessLost(
            "The user has lost access to the project, or the token is no longer valid."
        )

    def delete_trust(self, trust: str) -> None:
        path = f"/OS-TRUST/trusts/{trust}"
        try:
            try:
                self._client.delete(path, timeout=LOOKUP_SECONDS)
            except exceptions.Forbidden:  # the service user is no admin, but it can be the trustor
                self._client.delete(path, auth=self._as_trustor(trust), timeout=LOOKUP_SECONDS)
        except _REFUSALS as error:
            LOG.info("Trust %s is gone, or is left to expire: %s", trust, error)

    def own_credentials(self) -> dict[str, Any]:
        """The service user's, with a new token, as the arguments of a request context."""
        self._session.invalidate()
        access = self._auth.get_access(self._session)
        catalog = [
            {
                "type": service["type"],
                "name": service.get("name"),
                "endpoints": [
                    {f"{each['interface']}URL": each["url"], "region": each.get("region_id")}
                    for each in service["endpoints"]
                ],
            }
            for service in access.service_catalog.catalog
        ]
        return {
            "user_id": access.user_id,
            "project_id": access.project_id,
            "roles": access.role_names,
            "auth_token": access.auth_token,
            "service_catalog": catalog,
        }

    def find(self, kind: str, text: str) -> str | None:
        """The id of one of the "projects" or "users", given as an id, a name or name@domain.

        A bare name is in the default domain, so that nobody can capture it from another.
        """

        def named(what: str, **query: str) -> str | None:
            found = self._client.get(f"/{what}", params=query, timeout=LOOKUP_SECONDS).json()[what]
            return str(found[0]["id"]) if found else None

        with contextlib.suppress(exceptions.NotFound):
            return str(
                self._client.get(f"/{kind}/{quote(text, safe='')}", timeout=LOOKUP_SECONDS).json()[
                    kind[:-1]
                ]["id"]
            )
        found = named(kind, name=text, domain_id="default")
        name, _, domain = text.rpartition("@")
        if not found and name and (domain_id := named("domains", name=domain)):
            return named(kind, name=name, domain_id=domain_id)
        return found

    def _as_trustor(self, trust: str) -> Any:
        return loading.load_auth_from_conf_options(CONF, self._group, trust_id=trust, **_UNSCOPED)

    def _validate(self, token: str, allow_expired: bool = True) -> Any:
        path = "/auth/tokens?nocatalog=1" + ("&allow_expired=1" if allow_expired else "")
        return self._client.get(path, headers={"X-Subject-Token": token}).json()["token"]


@functools.cache
def client() -> Keystone | None:
    """None in a cloud that runs without Keystone."""
    for group in ("service_user", "placement"):
        auth = loading.load_auth_from_conf_options(CONF, group)
        if isinstance(auth, identity.BaseIdentityPlugin):
            return Keystone(group, auth)
    return None


def own_credentials() -> dict[str, Any]:
    found = client()
    return found.own_credentials() if found else {}
