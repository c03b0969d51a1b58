"""A group gets a new name, at first without `was`."""

import time

import pytest

from nova_fairshare.cmd import doctor
from nova_fairshare.db import records
from nova_fairshare.ledger.deficits import Deficits
from tests.functional import bookings
from tests.testbed.client import until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow


def publish(cloud, name, charge="launch", project="chemists", **more):
    ledger.publish(
        cloud,
        groups={name: {"projects": [project], **more}},
        pools={"default": {"price": {"VCPU": 15 if charge == "launch" else 3600}}},
        credits={"groups": {name: {"budget": {"amount": 5000, "charge": charge}}}},
    )


@pytest.fixture
def balance(operator):
    def of(group):
        (row,) = operator("credit", "show", "--group", group, "--format", "json")
        return row["balance"]

    return of


def test_was_carries_everything_over_also_later(cloud, admin, operator, balance, request):
    request.addfinalizer(lambda: bookings.forget_all(cloud))
    publish(cloud, "chem")
    user = admin.acting_as("chemists")
    server = user.boot("c1", {"fairshare:time_limit": "1h"})
    operator("credit", "grant", "--group", "chem", "20000", "--until", "2099-01-01")
    book = ("booking", "create", "--group", "chem", "--resources", "VCPU=2", "--format", "json")
    book += ("--from", bookings.in_seconds(86400), "--for")
    assert "ambiguous" in operator(*book, "6M", status=2)
    assert "ambiguous" in operator("extend", server, "--for", "6M", status=2)
    booking = operator(*book, "1:00:00")["id"]
    until(lambda: balance("chem") == 24985, "the charge")
    cloud.stop_queue()
    cloud.start_queue()
    recorded = ("usage", "--since", "2000-01-01", "--project", "chemists", "--format", "json")
    until(lambda: operator(*recorded), "the run to be recorded")

    def without_owner():
        return [it for it in doctor.check_ledger() if it.code == "without_owner"]

    of_other_tests = without_owner()
    publish(cloud, "molecules")
    user.boot("c1")
    until(lambda: balance("molecules") == 4985, "the new account")
    advice = 'Add "was": "chem"'
    assert advice in " ".join(operator("status").split())
    (finding,) = (it for it in without_owner() if it not in of_other_tests)
    assert finding.fields == {"former_group": "chem", "left": ["credits", "grants", "bookings"]}
    assert advice in bookings.wait_for(operator, booking, at_risk=True)["risk"]

    cloud.stop_queue()
    owed = {"pools": {"default": {"chem": [9, 0, 0, 0]}}}
    cloud.queue.db.write(lambda db: records.set_notes(db, deficits=[time.time(), owed]))
    cloud.start_queue()
    publish(cloud, "molecules", was="chem")
    assert balance("molecules") == 24970
    assert [it["name"] for it in operator("credit", "grants", "--format", "json")] == ["molecules"]
    bookings.wait_for(operator, booking, group="molecules", at_risk=False)
    assert [row["group"] for row in operator(*recorded)] == ["molecules"]
    assert advice not in " ".join(operator("status").split())

    def deficits():
        return cloud.queue.db.read(Deficits.read).planned["pools"]["default"]

    until(lambda: "chem" not in deficits(), "the forecast")
    assert deficits()["molecules"][0] > 0
    operator("credit", "revoke", str(operator("credit", "grants", "--format", "json")[0]["id"]))


def test_a_grant_pays_nothing_for_the_time_before_it(cloud, admin, operator):
    """The server costs a credit a second."""
    publish(cloud, "early", "hour", "early-birds")
    user = admin.acting_as("early-birds")
    server = user.boot("c1")
    time.sleep(8)  # Nova's own times are charged
    granted_at = time.time()
    operator("credit", "grant", "--group", "early", "1000", "--until", "2099-01-01")
    user.delete(server)
    user.wait_until_gone(server)
    ran_on = time.time() - granted_at

    def charged():
        rows = (it for it in ledger.rows(cloud, "entries") if it["name"] == "early")
        return -sum(it["amount"] for it in rows if it["type"] == "charge") >= 7e6

    until(charged, "the charge")
    ledger.wait_for_passes(cloud)
    (grant,) = operator("credit", "grants", "--group", "early", "--format", "json")
    assert 1000 - grant["left"] <= ran_on + 1
    operator("credit", "revoke", str(grant["id"]))
