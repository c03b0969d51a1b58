"""Our own messages, to the conductor wrapper and the scheduler. None holds a secret."""

from collections.abc import Callable
from typing import Any

import oslo_messaging
from nova import context as nova_context
from nova import rpc
from nova.scheduler import rpcapi as scheduler_rpcapi

from nova_fairshare.conf import CONF

# Not Nova's conductor topic, where a stock conductor could take the message during a roll-out.
TOPIC = "fairshare-conductor"
VERSION = "1.0"


def send(request_id: str, token: str) -> None:
    client = rpc.get_client(oslo_messaging.Target(topic=TOPIC, version=VERSION))
    client.cast(nova_context.get_admin_context(), "replay", request_id=request_id, token=token)


def ask_conductor(request_id: str, timeout: int) -> bool:
    """Whether a replay of the request would get as far as the scheduler."""
    client = rpc.get_client(oslo_messaging.Target(topic=TOPIC, version=VERSION))
    context = nova_context.get_admin_context()
    return bool(client.prepare(timeout=timeout).call(context, "could_start", request_id=request_id))


class _Endpoint:
    target = oslo_messaging.Target(version=VERSION)

    def __init__(self, handle: Callable[[str, str], None], check: Callable[[str], bool]) -> None:
        self._handle, self._check = handle, check

    def could_start(self, context: Any, request_id: str) -> bool:
        return self._check(request_id)

    def replay(self, context: Any, request_id: str, token: str) -> None:
        self._handle(request_id, token)


def listen(handle: Callable[[str, str], None], check: Callable[[str], bool]) -> Any:
    """Return a started oslo.messaging server."""
    target = oslo_messaging.Target(topic=TOPIC, server=CONF.host)
    server = rpc.get_server(target, [_Endpoint(handle, check)])
    server.start()
    return server


class PingEndpoint:
    """Answers on Nova's own conductor topic."""

    target = oslo_messaging.Target(namespace="fairshare", version=VERSION)

    def greet(self, context: Any) -> bool:
        return True


def are_all_wrapped(tries: int, timeout: int) -> bool | None:
    """Conductors take turns at their topic, so enough calls reach each. None if none answers."""
    target = oslo_messaging.Target(topic="conductor", namespace="fairshare", version=VERSION)
    client = rpc.get_client(target).prepare(timeout=timeout)
    try:
        return all(client.call(nova_context.get_admin_context(), "greet") for _ in range(tries))
    except (oslo_messaging.RemoteError, oslo_messaging.UnsupportedVersion):
        return False
    except oslo_messaging.MessagingException:
        return None


def ask_scheduler(method: str, timeout: int | None = None, **arguments: Any) -> Any:
    """Call one of the methods that `host_filters` adds."""
    client = rpc.get_client(oslo_messaging.Target(topic=scheduler_rpcapi.RPC_TOPIC, version="4.0"))
    client = (
        client.prepare(timeout=timeout)
        if timeout
        else client.prepare(
            call_monitor_timeout=CONF.rpc_response_timeout, timeout=CONF.long_rpc_timeout
        )
    )
    return client.call(nova_context.get_admin_context(), f"fairshare_{method}", **arguments)
