"""Connections and transactions."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import TypeVar

import sqlalchemy as sa
from oslo_config import cfg
from oslo_db import api, exception
from oslo_db.sqlalchemy import enginefacade

from nova_fairshare import conf as options
from nova_fairshare.db import tables

T = TypeVar("T")
Work = Callable[[sa.Connection], T]

ERRORS = (exception.DBError, sa.exc.SQLAlchemyError)

_retry_deadlocks = api.wrap_db_retry(
    retry_on_deadlock=True, max_retries=20, retry_interval=0.02, max_retry_interval=1, jitter=True
)


class NotConfigured(Exception):
    pass


@enginefacade.transaction_context_provider
class _Context(SimpleNamespace):
    pass


class Database:
    """Connects on first use, so it may be made before a service forks its workers."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        options.register_database(conf, "fairshare_database")
        options.register_database(conf, "api_database")
        group = conf.fairshare_database if conf.fairshare_database.connection else conf.api_database
        if not group.connection:
            raise NotConfigured("neither [fairshare_database] nor [api_database] has a connection")
        self._facade = enginefacade.transaction_context()
        # Callers have a safe answer to an outage, and must not hang while it lasts.
        self._facade.configure(**{**group, "max_retries": 0, "slave_connection": None})

    def read(self, work: Work[T]) -> T:
        with self._facade.reader.connection.using(_Context()) as connection:
            return work(connection)

    def write(self, work: Work[T]) -> T:
        """Run `work` in a transaction, again if that deadlocks."""

        def attempt() -> T:
            with self._facade.writer.connection.using(_Context()) as connection:
                return work(connection)

        result: T = _retry_deadlocks(attempt)()
        return result

    def exclusively(self, work: Work[T]) -> T:
        """Like write(), while holding the ledger's lock."""

        def locked(connection: sa.Connection) -> T:
            connection.execute(tables.control.update().values(writes=tables.control.c.writes + 1))
            return work(connection)

        return self.write(locked)
