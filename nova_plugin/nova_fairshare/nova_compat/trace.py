"""The servers that Nova has not archived, deleted ones included."""

from collections.abc import Iterator

import sqlalchemy as sa
from nova.db.main import models

from nova_fairshare.nova_compat import archive, cells


def servers(since: int) -> Iterator[dict[str, cells.Server]]:
    """In batches, those that had not been deleted by then."""
    it = models.Instance
    query = sa.select(it.uuid).where(
        it.deleted_at.is_(None) | (it.deleted_at >= cells.moment(since))
    )
    for cell in cells.mappings():
        with cells.session_in(cell.uuid) as session:
            uuids = list(session.scalars(query))
        for batch in cells.batches(uuids):
            yield archive.find(batch, [cell.uuid])
