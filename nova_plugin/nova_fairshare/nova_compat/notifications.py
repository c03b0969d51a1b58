"""Versioned oslo notifications, for a site's own programs.

They carry no request context, and therefore no token.
"""

import functools
import queue
import threading
from typing import Any

import oslo_messaging
from nova import rpc
from oslo_log import log

from nova_fairshare.conf import CONF

LOG = log.getLogger(__name__)

MAX_UNSENT = 10_000


def _topics() -> list[str] | None:
    """Those that Nova uses. On a topic that nobody reads, messages would pile up in the broker."""
    is_versioned = CONF.notifications.notification_format != "unversioned"
    return CONF.notifications.versioned_notifications_topics if is_versioned else None


def are_sent() -> bool:
    """Whether they reach the bus, where a site's own program may pass them on to users."""
    return any(each.startswith("messaging") for each in CONF.oslo_messaging_notifications.driver)


def deliver(event: str, version: str, **data: Any) -> None:
    """Send `fairshare.<event>`, such as `fairshare.term.notice`, and wait until the bus has it.

    A new key raises the minor `version`, and any other change the major one.
    """
    payload = {
        "fairshare_object.namespace": "fairshare",
        "fairshare_object.name": f"{event.partition('.')[0].title()}Payload",
        "fairshare_object.version": version,
        "fairshare_object.data": data,
    }
    notifier = oslo_messaging.Notifier(
        rpc.NOTIFICATION_TRANSPORT, f"nova-fairshare:{CONF.host}", topics=_topics(), retry=-1
    )
    notifier.info({}, f"fairshare.{event}", payload)


def _send_all(unsent: "queue.Queue[tuple[str, str, dict[str, Any]]]") -> None:
    while True:
        event, version, data = unsent.get()
        try:
            deliver(event, version, **data)
        except Exception:
            LOG.exception("The notification %s is lost", event)


@functools.cache
def _unsent() -> "queue.Queue[tuple[str, str, dict[str, Any]]]":
    unsent: queue.Queue[tuple[str, str, dict[str, Any]]] = queue.Queue(MAX_UNSENT)
    threading.Thread(target=_send_all, args=[unsent], daemon=True).start()
    return unsent


def send(event: str, version: str, **data: Any) -> None:
    """Deliver it from a thread, so that a dead bus delays nobody. A crash may lose it."""
    try:
        _unsent().put_nowait((event, version, data))
    except queue.Full:
        LOG.warning("The message bus takes no notifications, so %s is lost", event)
