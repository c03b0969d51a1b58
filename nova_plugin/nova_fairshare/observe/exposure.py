"""What decides whether a round may take a server, beside its flavor and its state in Nova."""

import sqlalchemy as sa

from nova_fairshare.db import clock, idle, records, tables, troubles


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
        self.changed_projects: set[str] = set()  # its reader empties it,
        self.changed_servers: set[str] = set()  # and this
        self.idle: dict[str, idle.Watch] = {}
        self._idle_changes = None

    def _refresh_idle(self, connection: sa.Connection) -> None:
        if (changes := records.note(connection, idle.CHANGES, 0)) != self._idle_changes:
            old, found = self.idle, idle.where(connection, idle.table.c.stage == idle.IDLE)
            self.idle, self._idle_changes = {each.server: each for each in found}, changes
            self.changed_servers |= old.keys() ^ self.idle.keys()

    def refresh(self, connection: sa.Connection, is_preempting: bool, has_idle: bool) -> None:
        if has_idle or self.idle:
            self._refresh_idle(connection)
        if is_preempting or self.failing_projects:
            failing = _failing_projects(connection)
            self.changed_projects |= failing ^ self.failing_projects
            self.failing_projects = failing
