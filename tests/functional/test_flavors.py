"""`openstack fairshare flavor list` promises what Nova then gives."""

import json
import re
from unittest import mock

import pytest

from nova_fairshare.api import costly
from nova_fairshare.osc import base
from tests.functional.test_names import ALICE, BIOLOGY, PHYSICS, is_for_people, named  # noqa: F401
from tests.testbed.client import until
from tests.testbed.in_process import ledger


@pytest.fixture
def listed(named, monkeypatch):  # noqa: F811
    monkeypatch.setattr(costly, "MAX_SECONDS", 0)

    def run(token, more=""):
        rows = json.loads(named.openstack(token, f"flavor list -f json {more}"))
        return {row["Flavor"]: row for row in rows}

    return run


@pytest.fixture
def flavors(admin):
    """One that only physics has, one for an aggregate, and one with an alias that is unknown."""
    private = {"id": "own", "name": "own", "vcpus": 1, "ram": 512, "disk": 1}
    admin.call("POST", "/flavors", {"flavor": private | {"os-flavor-access:is_public": False}})
    admin.call("POST", "/flavors/own/action", {"addTenantAccess": {"tenant": PHYSICS}})
    admin.add_flavor("fast", 4, 512, {"aggregate_instance_extra_specs:disk": "ssd"})
    admin.add_flavor("h100", 1, 512, {"pci_passthrough:alias": "h100:1"})
    yield
    for name in ("own", "fast", "h100"):
        admin.call("DELETE", f"/flavors/{name}")


def test_each_flavor_counts_only_the_hosts_that_nova_would_use(cloud, admin, flavors, listed):
    admin.add_aggregate("ssd", ["h2"], metadata={"disk": "ssd"})
    admin.add_aggregate("theirs", ["h1"], metadata={"filter_tenant_id": PHYSICS})
    cloud.sync_scheduler()
    physics, biology = listed("physics"), listed("biology")
    expected = {"c4": 6, "c16": 0, "fast": 2, "a100": 2, "gpu": 2, "odd": 0, "numa": 0, "own": 24}
    assert {name: physics[name]["Fit Now"] for name in expected} == expected
    assert (physics["h100"]["Fit Now"], physics["h100"]["Reason"]) == (None, "unknown")
    assert [physics[name]["At Most"] for name in ("c4", "pinned2")] == [False, True]
    assert physics["c16"]["Hopeless"]
    assert ("own" in biology, biology["c4"]["Fit Now"]) == (False, 4)
    assert listed("admin", "--project physics")["own"]["Fit Now"] == 24
    with pytest.raises(base.Refused, match="within your reach"):
        listed("biology", f"--project {PHYSICS}")

    bob = admin.acting_as(BIOLOGY)
    for server in bob.create_many("c4", biology["c4"]["Fit Now"]):
        bob.wait_for(server, "ACTIVE")
    bob.wait_for_reason(bob.create("c4"), "capacity")
    until(lambda: listed("biology")["c1"]["Fit Now"] == 0, "the room to be gone")


def test_limits_bind_and_terms_give_an_estimate(cloud, admin, named, listed):  # noqa: F811
    groups = {"*": {"limit": {"VCPU": 8}}}
    ledger.publish(cloud, pools={"default": {"time_limit": {"default": "3h"}, "groups": groups}})
    assert listed("physics")["c4"]["Fit Now"] == 2
    admin.acting_as(PHYSICS, ALICE).boot("c8")
    until(lambda: listed("physics")["c4"]["Expected"], "an estimate")
    table = named.openstack("physics", "flavor list")
    assert is_for_people(table), table
    (line,) = (it for it in table.splitlines() if it.startswith("| c4 "))
    fits, expected, reason = (cell.strip() for cell in line.split("|")[3:6])
    assert (fits, expected[:5], reason) in [("0", it, "limit") for it in ("in 2h", "in 3h")]
    assert "physics would pass" in named.openstack("physics", "flavor list --long")


def test_in_a_large_cloud_the_estimate_follows_the_count(
    cloud,
    admin,
    named,  # noqa: F811
    override,
    monkeypatch,
):
    monkeypatch.setattr("nova_fairshare.views.flavors.QUICK_RECORDS", -1)  # even with no row
    monkeypatch.setattr(costly, "MIN_SECONDS", 60)
    override("max_wait", "1h")
    groups = {"*": {"limit": {"VCPU": 8}}}
    ledger.publish(cloud, pools={"default": {"time_limit": {"default": "3h"}, "groups": groups}})
    admin.acting_as(PHYSICS, ALICE).boot("c4")
    until(lambda: any(it["ends_at"] for it in ledger.rows(cloud, "claims")), "the term")

    def cells(flavor):
        table = named.openstack("physics", "flavor list")
        (line,) = (it for it in table.splitlines() if it.startswith(f"| {flavor} "))
        return [cell.strip() for cell in line.split("|")[3:5]]

    with mock.patch.object(costly.Costly, "begin", autospec=True) as begin:
        assert [cells("c4"), cells("c8")] == [["1", "now"], ["0", "ask again in a moment"]]
    costly.Costly.begin(*begin.call_args.args)
    until(lambda: re.fullmatch("in [23]h .*, but gives up first", cells("c8")[1]), "the estimate")
