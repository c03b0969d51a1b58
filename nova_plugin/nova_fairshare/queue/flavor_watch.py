"""The job that asks nova-scheduler where the flavors of bookings may run."""

import itertools
import time

import oslo_messaging
import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import records
from nova_fairshare.db.database import Database
from nova_fairshare.engine import Document
from nova_fairshare.ledger import booking_flavors
from nova_fairshare.ledger.booking_flavors import Flavored
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.nova_compat import rpc

LOG = log.getLogger(__name__)

AGAIN = 30  # times the poll interval, since flavors, traits and aggregates change unseen,
REST = 50  # or times as long as asking has taken
PER_CALL = 50

_Question = tuple[str, ...]  # a project and a flavor
_Wanted = dict[str, tuple[Document, list[_Question]]]


def _read(connection: sa.Connection) -> tuple[Calendar, _Wanted]:
    control = records.control(connection)
    calendar, wanted = Calendar.read(connection, control), {}
    if policy := records.policy(connection, control):
        projects = {each.id: each.project for each in calendar.live}
        for key, asked in calendar.asked(policy).items():
            if "flavor" in asked:
                questions = booking_flavors.questions(policy, asked, projects.get(key))
                wanted[key] = asked, list(map(tuple, questions))
    return calendar, wanted


def _ask(questions: list[_Question]) -> tuple[dict[_Question, Document | None], Document]:
    """In several calls, whose sets of hosts are joined."""
    found, sets, answer = {}, list[list[str]](), {}
    for first in range(0, len(questions), PER_CALL):
        some = questions[first : first + PER_CALL]
        answer = rpc.ask_scheduler("named_flavors", wanted=list(map(list, some)))
        for question, flavor in zip(some, answer["flavors"], strict=True):
            if flavor and flavor["hosts"] is not None:
                flavor["hosts"] += len(sets)
            found[question] = flavor
        sets += answer["host_sets"]
    return found, answer | {"host_sets": sets}


class FlavorWatch:
    """While the scheduler cannot be asked, what it last said stays."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._seen: object = None
        self._wanted: _Wanted = {}
        self._due_at = 0.0

    def run(self) -> float:
        try:
            self._look()
        except oslo_messaging.MessagingException as error:
            LOG.warning("nova-scheduler cannot be asked about the flavors of bookings: %r", error)
            return float(AGAIN * CONF.fairshare.poll_interval)
        return float(CONF.fairshare.poll_interval)

    def _look(self) -> None:
        control, began = self._db.read(records.control), time.monotonic()
        is_due = bool(self._wanted) and began >= self._due_at
        if is_due or self._seen != (control.policy_digest, control.booking_changes):
            calendar, wanted = self._db.read(_read)
            is_new = any(
                key not in calendar.flavors or self._wanted.get(key, it)[1] != it[1]
                for key, it in wanted.items()
            )
            if is_due or is_new:
                self._store(calendar, self._judge(wanted))
                rest = REST * (time.monotonic() - began)
                self._due_at = began + max(AGAIN * CONF.fairshare.poll_interval, rest)
            elif calendar.flavors.keys() - wanted.keys():
                self._store(calendar, {key: calendar.flavors[key] for key in wanted})
            self._seen, self._wanted = (control.policy_digest, control.booking_changes), wanted

    def _judge(self, wanted: _Wanted) -> dict[str, Flavored]:
        every = itertools.chain.from_iterable(questions for _, questions in wanted.values())
        found, answer = _ask(list(dict.fromkeys(every)))
        return self._db.read(
            lambda connection: {
                key: booking_flavors.judge(connection, asked, [found[it] for it in own], answer)
                for key, (asked, own) in wanted.items()
            }
        )

    def _store(self, before: Calendar, judged: dict[str, Flavored]) -> None:
        """A booking that has been made since `before` keeps what it has brought along."""
        for key, old in before.flavors.items():
            if key in judged and not judged[key].is_judged and judged[key].name == old.name:
                judged[key] = old

        def write(connection: sa.Connection) -> None:
            calendar = Calendar.read(connection, records.control(connection))
            newer = {key: it for key, it in calendar.flavors.items() if key not in before.flavors}
            calendar.put_flavors(connection, newer | judged)

        if judged != before.flavors:
            self._db.exclusively(write)
