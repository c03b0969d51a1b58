"""Creates and upgrades the tables. Their history is separate from Nova's, in the same database."""

import functools
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command, config, script

VERSION_TABLE = "fairshare_alembic_version"


def _config() -> config.Config:
    settings = config.Config()
    location = str(Path(__file__).with_name("migrations"))
    settings.set_main_option("script_location", location.replace("%", "%%"))
    return settings


def upgrade(connection: sa.Connection, revision: str = "head") -> None:
    settings = _config()
    settings.attributes["connection"] = connection
    command.upgrade(settings, revision)


@functools.cache
def _head() -> str | None:
    return script.ScriptDirectory.from_config(_config()).get_current_head()


def exists(connection: sa.Connection) -> bool:
    """In any revision."""
    return sa.inspect(connection).has_table(VERSION_TABLE)


def content(connection: sa.Connection) -> tuple[bytes | None, bool]:
    """The policy, and whether a request is parked. It can be asked of any revision."""

    def first(table: str, column: str) -> Any:
        query = sa.select(sa.table(table, sa.column(column))).limit(1)
        return connection.scalar(query) if sa.inspect(connection).has_table(table) else None

    return first("fairshare_control", "policy"), bool(first("fairshare_requests", "id"))


def is_current(connection: sa.Connection) -> bool:
    """Without Alembic's own reader, which would log on every health check."""
    query = sa.select(sa.table(VERSION_TABLE, sa.column("version_num")))
    return exists(connection) and connection.scalar(query) == _head()
