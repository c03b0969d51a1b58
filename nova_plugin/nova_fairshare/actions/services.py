"""Asks the services that an action depends on, before its server is touched."""

import time
from collections.abc import Callable, Collection
from typing import Any

from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import database, troubles
from nova_fairshare.identity import keystone
from nova_fairshare.nova_compat import deadline, shelving
from nova_fairshare.nova_compat.victim import Victim

LOG = log.getLogger(__name__)

KEYSTONE = "Keystone"
MAX_MESSAGE_LENGTH = 500


class Unavailable(Exception):
    pass


def retry_interval() -> float:
    return 10 * float(CONF.fairshare.poll_interval)


def own_context() -> Any:
    return shelving.service_context(deadline.call(keystone.own_credentials))


def with_token(server: str) -> Victim:
    return Victim(server, own_context())


def in_brief(message: object) -> str:
    return " ".join(str(message).split())[:MAX_MESSAGE_LENGTH]


class Services:
    def __init__(self, db: database.Database) -> None:
        self._db = db
        self._ask_at: dict[str, float] = {}  # for those that are down

    def reach(self, server: str, needed: Collection[str]) -> Victim:
        """The server, ready to be acted on. Raises Unavailable."""
        context = shelving.service_context(self._ask(KEYSTONE, keystone.own_credentials))
        for service, question in Victim(server, context).questions().items():
            if service in needed:
                self._ask(service, question)
        return Victim(server, context)

    def _ask(self, service: str, question: Callable[[], Any]) -> Any:
        """One that hangs is left alone for longer, so that other actions get their turn."""
        began = time.monotonic()
        if began < self._ask_at.get(service, 0):
            raise Unavailable
        try:
            answer = deadline.call(question)
        except Exception as error:
            message = in_brief(error) or type(error).__name__
            LOG.warning("No server that depends on %s is touched: %s", service, message)
            now = time.monotonic()
            self._ask_at[service] = now + max(retry_interval(), 3 * (now - began))
            self._db.exclusively(lambda db: troubles.set_outage(db, service, message))
            raise Unavailable from None
        if service in self._db.read(troubles.outages):
            self._db.exclusively(lambda db: troubles.set_outage(db, service, None))
        return answer
