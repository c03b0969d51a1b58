"""What keeps the queue service from acting on servers safely, in words."""

import sqlalchemy as sa

from nova_fairshare.db import mails, snapshots, troubles
from nova_fairshare.views import moves
from nova_fairshare.views.columns import timestamp


def warnings(connection: sa.Connection) -> list[str]:
    found = [
        f"servers that depend on {service} are not ended or preempted: {message}"
        for service, message in sorted(troubles.outages(connection).items())
    ]
    if (shelves := troubles.shelves(connection)).are_stopped:
        where = "" if shelves.are_stopped_for_all else f" in {', '.join(shelves.projects)}"
        found.append(
            f"shelving has stopped{where} after {shelves.failures} failures in a row, and is tried "
            f"on one server from time to time; the last was {shelves.server} at "
            f"{timestamp(shelves.failed_at)}: {shelves.message}"
        )
    if fault := mails.fault(connection):
        found.append(f"{mails.count(connection)} notice(s) have yet to be mailed: {fault}")
    found += moves.warnings(connection)
    return found + [
        f"the snapshot {each.id} of the server {each.server} has vanished from Glance"
        for each in snapshots.select(connection, snapshots.LOST)
    ]
