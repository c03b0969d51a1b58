"""`nova-fairshare db sync`."""

import sqlalchemy as sa
from alembic import autogenerate
from alembic.runtime import migration

from nova_fairshare.db import schema, tables


def write_conf(folder, *groups):
    path = folder / "nova.conf"
    path.write_text("".join(f"[{g}]\nconnection = sqlite:///{folder}/{g}.db\n" for g in groups))
    return path


def test_sync_builds_the_schema_that_the_code_uses_and_can_be_repeated(command, tmp_path):
    conf = write_conf(tmp_path, "api_database")
    assert command("db", "sync", "--config-file", conf).status == 0
    assert command("--config-file", conf, "db", "sync").status == 0
    with sa.create_engine(f"sqlite:///{tmp_path}/api_database.db").connect() as connection:
        assert schema.is_current(connection)
        options = {"version_table": schema.VERSION_TABLE}
        context = migration.MigrationContext.configure(connection, opts=options)
        assert autogenerate.compare_metadata(context, tables.METADATA) == []
        assert len(connection.execute(tables.control.select()).all()) == 1


def test_fairshare_database_moves_the_tables(command, tmp_path):
    conf = write_conf(tmp_path, "api_database", "fairshare_database")
    assert command("db", "sync", "--config-file", conf).status == 0
    assert [path.name for path in tmp_path.glob("*.db")] == ["fairshare_database.db"]


def test_sync_explains_what_is_missing(command, tmp_path):
    assert "nova.conf" in command("db", "sync", "--config-file", tmp_path / "nova.conf").err
    done = command("db", "sync", "--config-file", write_conf(tmp_path))
    assert done.status == 2
    assert "[api_database] has a connection" in done.err
