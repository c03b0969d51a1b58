"""What the tests of terms share."""

import contextlib
import time
from datetime import datetime
from unittest import mock

from nova_fairshare.db import records, terms
from nova_fairshare.nova_compat import notifications
from tests.testbed.client import until
from tests.testbed.in_process import ledger

ENDS_AT = "fairshare:ends_at"


def term_of(cloud, server, cause=terms.TIME_LIMIT):
    found = cloud.queue.db.read(lambda db: terms.of_servers(db, [server]))
    return next((each for each in found if each.cause == cause), None)


def wait_for_stage(cloud, server, stage, cause=terms.TIME_LIMIT):
    """And for the service to have nothing left to do about it."""

    def reached():
        term = term_of(cloud, server, cause)
        is_there = term and term.stage.value == stage and term.next_at != terms.AT_ONCE
        return is_there and not ledger.rows(cloud, "outbox") and term

    return until(reached, f"the term of {server} to be at the stage {stage}")


def move_end(cloud, server, seconds, cause=terms.TIME_LIMIT):
    """As if time had passed until the end is so far away."""
    changes = {"ends_at": time.time() + seconds, "next_at": terms.AT_ONCE}
    until(
        lambda: cloud.queue.db.write(
            lambda db: terms.advance(db, term_of(cloud, server, cause), **changes)
        ),
        "the end to move",
    )


def shown(user, server, key=ENDS_AT):
    text = until(lambda: user.show(server)["metadata"].get(key), f"the property {key}")
    return datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z").timestamp()


def forget_all(cloud):
    """The record of a deleted server would outlast the test, and so would a pause."""

    def forget(db):
        records.set_notes(db, pause={})
        for term in terms.of_project(db, None):
            terms.advance(db, term, named_at=0, ended_at=1, next_at=terms.AT_ONCE)

    cloud.queue.db.exclusively(forget)


@contextlib.contextmanager
def notifications_sent():
    sent = []

    def note(event, version, **data):
        if event.startswith(("term.", "preemption.", "booking.")):
            sent.append((event, data))

    with mock.patch.object(notifications, "deliver", note):
        yield sent
