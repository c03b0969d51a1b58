"""Creates and upgrades the tables. Their history is separate from Nova's, in the same database."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command, config, script
from alembic.runtime import migration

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


def is_current(connection: sa.Connection) -> bool:
    context = migration.MigrationContext.configure(
        connection, opts={"version_table": VERSION_TABLE}
    )
    head = script.ScriptDirectory.from_config(_config()).get_current_head()
    return context.get_current_revision() == head
