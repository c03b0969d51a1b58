"""What decides whether a round may take a server, beside its flavor and its state in Nova."""

import sqlalchemy as sa

from nova_fairshare.db import clock, tables, troubles


def _failing_projects(connection: sa.Connection) -> set[str]:
    """After one failure, the next try goes to another project if any has a preemptible server."""
    shelves, it = troubles.shelves(connection), tables.allocations.c
    resting = {each for each in shelves.projects if clock.now() < shelves.rest_until(each)}
    if not resting or shelves.are_stopped:
        return set() if shelves.are_stopped_for_all else resting
    others = sa.exists().where(it.preemptible, it.project.not_in(resting))
    return resting if connection.scalar(sa.select(others)) else set()


class Exposure:
    """The leader's copy."""

    def __init__(self) -> None:
        self.failing_projects: set[str] = set()  # whose shelves have failed, so others' are taken
        self.changed_projects: set[str] = set()  # its reader empties it

    def refresh(self, connection: sa.Connection, is_preempting: bool) -> None:
        if is_preempting or self.failing_projects:
            failing = _failing_projects(connection)
            self.changed_projects |= failing ^ self.failing_projects
            self.failing_projects = failing
