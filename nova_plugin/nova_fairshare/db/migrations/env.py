"""Alembic's entry point. `schema` hands it an open connection."""

from alembic import context

from nova_fairshare.db import schema, term_cuts, usage_tables  # noqa: F401 (they add their tables)

context.configure(
    connection=context.config.attributes["connection"],
    version_table=schema.VERSION_TABLE,
    target_metadata=usage_tables.runs.metadata,
)
with context.begin_transaction():
    context.run_migrations()
