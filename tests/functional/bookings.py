"""What the tests of bookings share."""

import contextlib
import time
from dataclasses import replace

import pytest
import webob
from keystonemiddleware import fixture
from oslo_config import cfg

from nova_fairshare import hints
from nova_fairshare.api import app
from nova_fairshare.changes import booking_changes
from nova_fairshare.conf import OPTIONS
from nova_fairshare.db import records, tables
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.model import Booking
from nova_fairshare.views.columns import timestamp
from tests.functional import terms
from tests.testbed.client import until
from tests.testbed.in_process import ledger

HOUR = 3600
C4, C8 = {"VCPU": 4, "MEMORY_MB": 2048}, {"VCPU": 8, "MEMORY_MB": 4096}
MAY_BOOK = {"*": {"may_book": {"resources": {"VCPU": 24}, "hours": 100, "ahead": "30d"}}}
SHORT = {"fairshare:time_limit": "30m"}


def in_seconds(seconds):
    return timestamp(time.time() + seconds)


@contextlib.contextmanager
def serving(cloud):
    """Gives a function that calls the API as "project" or as "project/user"."""
    conf = cfg.ConfigOpts()
    conf.register_opts(OPTIONS, "fairshare")
    conf([], default_config_files=[cloud.conf_file])
    with fixture.AuthTokenFixture() as tokens:
        application = app.make(conf)

        def call(who, method, path="", body=None):
            project, _, user = who.partition("/")
            role = who if who == "admin" else "reader" if user == "reader" else "member"
            tokens.add_token_data(
                who, project_id=project, user_id=user or f"{project}-user", role_list=[role]
            )
            request = webob.Request.blank(
                f"/v1/bookings{path}", method=method, headers={"X-Auth-Token": who}
            )
            if body is not None:
                request.json, request.content_type = body, "application/json"
            return request.get_response(application)

        yield call


def publish_prices(cloud):
    """A core costs a credit a second."""
    credits = {"groups": {"*": {"budget": {"amount": 10**8, "charge": "hour"}}}}
    pool = {"groups": MAY_BOOK, "price": {"VCPU": HOUR}}
    ledger.publish(cloud, pools={"default": pool}, credits=credits)


def body(count=1, size=C8, begins_in=HOUR, length="1h", **more):
    return {"count": count, "resources": size, "from": in_seconds(begins_in), "for": length, **more}


def book(api, who, *arguments, **more):
    response = api(who, "POST", body=body(*arguments, **more))
    assert response.status_code == 201, response.text
    return response.json["booking"]


def book_briefly(cloud, api, who, *arguments, length, **more):
    """As stored by a release that let members book for less than 15 minutes."""
    made = book(api, who, *arguments, **more)

    def shorten(db):
        (stored,) = records.select(db, Booking, id=[made["id"]])
        records.put(db, Booking, [replace(stored, asked=stored.asked | {"for": length})])
        records.set_control(db, booking_changes=records.control(db).booking_changes + 1)

    cloud.queue.db.exclusively(shorten)
    path = f"/{made['id']}"
    until(lambda: api(who, "GET", path).json["booking"]["duration"] == length, "a round to see it")
    return made | {"until": timestamp(hints.moment(made["from"]) + length)}


def change(api, who, booking, **changes):
    """A key may end in _, as `for_` must."""
    given = {key.removesuffix("_"): value for key, value in changes.items()}
    response = api(who, "PATCH", f"/{booking['id']}", given)
    assert response.status_code == 200, response.text
    return response.json["booking"]


def error_of(response):
    (error,) = response.json["errors"]
    return response.status_code, error["code"].removeprefix("fairshare."), error


def wait_for(operator, booking, **wanted):
    def reached():
        row = operator("booking", "show", booking, "--format", "json")
        return wanted.items() <= row.items() and row

    return until(reached, f"the booking to have {wanted}", interval=0.3)


def forget_all(cloud):
    def delete(db):
        for each in Calendar.read(db, records.control(db)).live:
            booking_changes.delete(db, each.id)
        db.execute(tables.bookings.delete())
        db.execute(tables.actions.delete())

    cloud.queue.db.exclusively(delete)
    terms.forget_all(cloud)


@pytest.fixture(autouse=True)
def nothing_left(cloud):
    yield
    forget_all(cloud)


def charges(cloud, project):
    """In credits: for booked room, and for servers."""
    own = [it for it in ledger.rows(cloud, "entries") if it["name"] == project]
    spent = [it for it in own if it["type"] in ("charge", "refund")]
    return tuple(
        -sum(it["amount"] for it in spent if bool(it["server"]) == of_server) / 1e6
        for of_server in (False, True)
    )
