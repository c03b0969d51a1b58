"""Lets a request outwait its token, and checks that its user still has access.

The trustee is Nova's service user. The trust impersonates the user, with the roles of the request.
"""

import datetime
import functools
import time
from typing import Any

from keystoneauth1 import adapter, exceptions, identity, loading, token_endpoint
from oslo_log import log
from oslo_utils import timeutils

from nova_fairshare.conf import CONF

LOG = log.getLogger(__name__)

BUILD_SECONDS = 3600  # a trust must outlast the wait by the time that a build may take

LABEL = "nova_fairshare_label"  # Keystone keeps extra attributes with a trust
ERRORS = exceptions.ClientException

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
        expiry = datetime.datetime.fromtimestamp(deadline + BUILD_SECONDS, datetime.timezone.utc)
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
            trusts = self._client.get(path).json()["trusts"]
        except _REFUSALS as error:
            LOG.info("A trust is left to expire: %s", error)
            return None
        return next((trust["id"] for trust in trusts if trust.get(LABEL) == label), None)

    def usable_until(self, token: str) -> float:
        """How long a request can wait without a trust."""
        if CONF.service_user.send_service_user_token:
            return time.time() + int(CONF.fairshare.max_wait_without_trust)
        return timeutils.parse_isotime(self._validate(token)["expires_at"]).timestamp()

    def token_for(self, trust: str | None, original: str) -> str:
        """A token to build with. Raises AccessLost only if the fault is the user's."""
        try:
            if trust:
                return str(self._as_trustor(trust).get_token(self._session))
            self._validate(original)
            return original
        except _REFUSALS as error:
            self._session.invalidate()
            self._session.get_token()  # raises if it is Nova's own credentials that are bad
            raise AccessLost(
                "The user has lost access to the project, or the token is no longer valid."
            ) from error

    def delete_trust(self, trust: str) -> None:
        path = f"/OS-TRUST/trusts/{trust}"
        try:
            try:
                self._client.delete(path)
            except exceptions.Forbidden:  # the service user is no admin, but it can be the trustor
                self._client.delete(path, auth=self._as_trustor(trust))
        except _REFUSALS as error:
            LOG.info("Trust %s is gone, or is left to expire: %s", trust, error)

    def _as_trustor(self, trust: str) -> Any:
        return loading.load_auth_from_conf_options(CONF, self._group, trust_id=trust, **_UNSCOPED)

    def _validate(self, token: str) -> Any:
        path = "/auth/tokens?allow_expired=1&nocatalog=1"
        return self._client.get(path, headers={"X-Subject-Token": token}).json()["token"]


@functools.cache
def keystone() -> Keystone | None:
    """None in a cloud that runs without Keystone."""
    for group in ("service_user", "placement"):
        auth = loading.load_auth_from_conf_options(CONF, group)
        if isinstance(auth, identity.BaseIdentityPlugin):
            return Keystone(group, auth)
    return None
