"""Asks nova-scheduler for what `flavor_hosts` works out, from a process that does not load Nova."""

from typing import Any

import oslo_messaging
from oslo_config import cfg

TIMEOUT = 20


class NoAnswer(Exception):
    pass


class FlavorClient:
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        oslo_messaging.set_transport_defaults("nova")  # as Nova does, for control_exchange
        self._client = oslo_messaging.get_rpc_client(
            oslo_messaging.get_rpc_transport(conf),
            oslo_messaging.Target(topic="scheduler", version="4.0"),
            timeout=TIMEOUT,
            retry=0,
        )

    def _call(self, method: str, **arguments: Any) -> dict[str, Any]:
        try:
            return dict(self._client.call({"is_admin": False}, method, **arguments))
        except oslo_messaging.MessagingException as error:
            raise NoAnswer(repr(error)) from error

    def of_project(self, project: str) -> dict[str, Any]:
        return self._call("fairshare_flavors", project=project)

    def of_named(self, wanted: list[list[str]]) -> dict[str, Any]:
        return self._call("fairshare_named_flavors", wanted=wanted)
