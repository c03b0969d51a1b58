"""What keeps the queue service from acting on servers, for the next leader and for `status`."""

from dataclasses import asdict, dataclass, field, replace

import sqlalchemy as sa

from nova_fairshare.db import clock, records

MAX_FAILURES = 2  # in a row, after which shelving stops
FIRST_TRY_SECONDS = 300  # after shelving has stopped; it doubles with each further failure
MAX_TRY_SECONDS = 3600
OUTAGE_SECONDS = 150  # for which an outage is shown after a service was last asked in vain


@dataclass(frozen=True)
class Shelves:
    """How the latest shelves have gone."""

    succeeded_at: float = 0
    uploaded_at: float = 0  # the last success that has shown Glance to work
    failed_at: float = 0
    failures: int = 0  # since the last success
    server: str = ""  # that failed last
    projects: list[str] = field(default_factory=list)  # whose servers have failed
    users: list[str] = field(default_factory=list)
    message: str = ""
    needs_upload: bool = False  # one of the failures was of a shelve that uploads a disk

    @property
    def are_stopped(self) -> bool:
        return self.failures >= MAX_FAILURES

    @property
    def are_stopped_for_all(self) -> bool:
        """The fault may lie with the servers of one project or one user, who must stall nobody."""
        return self.are_stopped and len(self.projects) != 1 and len(self.users) != 1

    def rest_until(self, project: str) -> float:
        """One project's faulty servers must not use up the tries, so the others' come sooner."""
        further = min(max(self.failures - MAX_FAILURES, 0), 10) if project in self.projects else 0
        return self.failed_at + min(FIRST_TRY_SECONDS * 2.0**further, MAX_TRY_SECONDS)


def shelves(connection: sa.Connection) -> Shelves:
    return Shelves(**records.note(connection, "shelves", {}))


def set_shelves(connection: sa.Connection, new: Shelves) -> None:
    records.set_notes(connection, shelves=asdict(new))


def try_shelving_again(connection: sa.Connection) -> None:
    """On one server, whose failure stops it again."""
    if (stopped := shelves(connection)).are_stopped:
        set_shelves(connection, replace(stopped, failures=MAX_FAILURES - 1))


def outages(connection: sa.Connection) -> dict[str, str]:
    """The message of each service that has lately been asked in vain."""
    since, found = clock.now() - OUTAGE_SECONDS, records.note(connection, "outages", {})
    return {service: message for service, (at, message) in found.items() if at > since}


def set_outage(connection: sa.Connection, service: str, message: str | None) -> None:
    found = dict(records.note(connection, "outages", {}))
    found.pop(service, None)
    records.set_notes(
        connection, outages=found | ({service: [clock.now(), message]} if message else {})
    )
