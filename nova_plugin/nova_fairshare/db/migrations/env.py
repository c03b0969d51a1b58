"""Alembic's entry point. `schema` hands it an open connection."""

from alembic import context

# Each module with tables of its own adds them to the metadata.
from nova_fairshare.db import (  # noqa: F401
    idle,
    jobs,
    mails,
    pages,
    schema,
    share_tables,
    shelved,
    term_cuts,
    usage_tables,
)

context.configure(
    connection=context.config.attributes["connection"],
    version_table=schema.VERSION_TABLE,
    target_metadata=usage_tables.runs.metadata,
)
with context.begin_transaction():
    context.run_migrations()
