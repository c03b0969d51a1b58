"""The rows that a revision converts."""

import pytest
import sqlalchemy as sa

from nova_fairshare.db import records, schema, shelved, terms
from nova_fairshare.model import Hold

TERM = {"project": "a", "notice": 1, "stage": "running", "since": 1, "why": "", "named_at": 0}
TERM |= {"is_away": False, "is_called_off": False, "deletes": False, "changed": 1}


@pytest.fixture
def connection():
    with sa.create_engine("sqlite://").begin() as made:
        yield made


def insert(connection, name, **row):
    table = sa.Table(f"fairshare_{name}", sa.MetaData(), autoload_with=connection)
    connection.execute(table.insert().values(row))


def test_a_booking_that_was_deleted_under_revision_0008_deletes_no_server(connection):
    schema.upgrade(connection, "0008")
    times = dict.fromkeys(("number", "made_at", "settled_until", "settle_at", "used_until"), 1)
    hold = {"project": "a", "pool": "p", "resources": {}, "taken_at": 1, "sibling": False}
    hold |= {"price_factor": 1, "paid": 0, "counted": False}
    for name, deleted_at in (("gone", 5), ("live", None)):
        insert(
            connection, "bookings", id=name, made_by="", asked={}, deleted_at=deleted_at, **times
        )
        given = {"at_end": "delete", "booking": {"id": name}}
        insert(connection, "terms", server=name, cause="booking", **TERM, **given)
        insert(connection, "holds", id=name, server=name, term=given, **hold)
    insert(connection, "terms", server="plain", cause="time_limit", at_end="delete", **TERM)
    insert(connection, "holds", id="plain", server="plain", term={"at_end": "delete"}, **hold)

    schema.upgrade(connection)

    wanted = {"gone": "shelve", "live": "delete", "plain": "delete"}
    assert {it.server: it.at_end for it in terms.of_project(connection, None)} == wanted
    assert {it.id: it.term["at_end"] for it in records.select(connection, Hold)} == wanted


def test_servers_that_were_shelved_under_revision_0011_are_listed_with_no_date(connection):
    schema.upgrade(connection, "0011")
    ended = TERM | {"stage": "ended", "ended_at": 7, "cause": "time_limit", "at_end": "shelve"}
    insert(connection, "terms", server="shelved", **ended)
    insert(connection, "terms", server="deleted", **ended | {"deletes": True})
    insert(connection, "terms", server="running", **ended | {"stage": "running"})

    schema.upgrade(connection)

    assert shelved.where(connection) == [shelved.Shelf("shelved", "a", "time_limit", 7)]
