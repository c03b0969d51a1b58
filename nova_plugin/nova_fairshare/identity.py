"""Lets a request outwait its token, and checks that its user still has access.

The trustee is Nova's service user. The trust impersonates the user, with the roles of the request.
"""

import datetime
import functools
import time
from typing import Any

from keystoneauth1 import adapter, exceptions, identity, loading, token_endpoint
from oslo_log import log

from nova_fairshare.conf import CONF

LOG = log.getLogger(__name__)

BUILD_SECONDS = 3600  # a trust must outlast the wait by the time that a build may take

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

    def prolong(self, context: Any, deadline: float) -> tuple[str | None, float]:
        """Return a trust for the request if one can be had, and how long the request can wait."""
        try:
            return self._create_trust(context, deadline + BUILD_SECONDS), deadline
        except exceptions.ClientException as error:
            LOG.info("Waiting without a trust: %s", error)
        limit = time.time() + CONF.fairshare.max_wait_without_trust
        if not CONF.service_user.send_service_user_token:
            expires_at = self._validate(context.auth_token)["expires_at"].replace("Z", "+00:00")
            limit = datetime.datetime.fromisoformat(expires_at).timestamp()
        return None, min(deadline, limit)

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

    def _create_trust(self, context: Any, until: float) -> str:
        expiry = datetime.datetime.fromtimestamp(until, datetime.timezone.utc)
        trust = {
            "trustor_user_id": context.user_id,
            "trustee_user_id": self._session.get_user_id(),
            "project_id": context.project_id,
            "roles": [{"name": role} for role in context.roles],
            "impersonation": True,
            "expires_at": expiry.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        as_user = token_endpoint.Token(str(self._client.get_endpoint()), context.auth_token)
        response = self._client.post("/OS-TRUST/trusts", json={"trust": trust}, auth=as_user)
        return str(response.json()["trust"]["id"])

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
