"""What keeps the queue service from acting on servers, for the next leader and for `status`."""

from dataclasses import asdict, dataclass, field, replace

import sqlalchemy as sa

from nova_fairshare.db import clock, records

MAX_FAILURES = 2  # in a row, after which shelving stops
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
    message: str = ""
    needs_upload: bool = False  # one of the failures was of a shelve that uploads a disk

    @property
    def are_stopped(self) -> bool:
        return self.failures >= MAX_FAILURES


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
