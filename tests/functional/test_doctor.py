"""Doctor's findings. Those that need Keystone or a second conductor are in the system tests."""

from unittest import mock

import pytest
from oslo_db import exception

from nova_fairshare.cmd import doctor
from nova_fairshare.conf import CONF
from nova_fairshare.nova_compat import checks, deployment
from tests.testbed import config
from tests.testbed.in_process import ledger

SCHEDULER = "filter_scheduler"
OPTIONS = [
    (SCHEDULER, "available_filters", ["nova.scheduler.filters.all_filters"], "is not available"),
    (SCHEDULER, "enabled_filters", ["ComputeFilter"], "FairShareFilter is not enabled"),
    (SCHEDULER, "enabled_filters", ["FairShareFilter", "ComputeFilter"], "is not last"),
    (SCHEDULER, "weight_classes", ["nova_fairshare.weights.FairShareWeigher"], "PackingWeigher is"),
    (SCHEDULER, "host_subset_size", 2, "at random among the best 2"),
    (SCHEDULER, "ram_weight_multiplier", 60, "ram_weight_multiplier 60"),
    ("fairshare", "packing_weight_multiplier", 500, "Packing can outweigh"),
    (None, "instance_build_timeout", 600, "can fail a server that has waited"),
    ("fairshare", "key_file", "/nonexistent", "key_file /nonexistent"),
    ("fairshare", "policy_file", "/nonexistent", "/nonexistent: No such file"),
    ("fairshare_database", "connection", "sqlite://", "missing or behind"),
    ("fairshare_database", "connection", "sqlite:////nonexistent/db", "cannot be read"),
]


@pytest.fixture(autouse=True)
def one_conductor(override):
    override("workers", 1, "conductor")


def problems():
    """This cloud has no Keystone, and so no service token."""
    found = list(doctor.examine())
    assert all(each.fix for each in found)
    assert [each.check for each in found].count("service_token") == 1
    return [each.problem for each in found if each.check != "service_token"]


def test_each_bad_option_is_found(cloud):
    assert problems() == []
    for group, name, value, expected in OPTIONS:
        CONF.set_override(name, value, group)
        try:
            (problem,) = problems()
        finally:
            CONF.clear_override(name, group)
        assert expected in problem


def test_a_policy_that_does_not_match_the_cloud_and_a_dead_service(cloud, admin):
    admin.add_aggregate("both", ["h1"])
    rivals = {name: {"aggregates": ["both"]} for name in ("x", "y")}
    terms = {"groups": {"lab": {"guarantee": {"VCPU": 100}, "limit": {"FPGA": 1}}}}
    ledger.publish(
        cloud, groups={"lab": {}}, pools={"default": terms, "p": {"aggregates": ["typo"]}, **rivals}
    )
    assert "the policy names FPGA, and no host has any" in (cloud.folder / "nova.log").read_text()
    cloud.stop_queue()
    assert problems() == [
        "No queue service is running.",
        "lab's guarantee of 100 VCPU in default has shrunk to 16.",
        "the policy names FPGA, and no host has any.",
        'pool p names the aggregate "typo", and no host is in it.',
        "host h1 is in aggregates of the pools x and y, and counts for x.",
    ]
    config.write_policy(cloud.folder, {"version": 1})


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        (mock.patch.object(deployment, "TESTED", range(20, 21)), "has not been tested with Nova 3"),
        (mock.patch.dict(checks.INTERNALS, {"nova.service:MOVED": ""}), "nova.service:MOVED"),
        (
            mock.patch.object(
                deployment, "conductor_calls", side_effect=exception.DBConnectionError
            ),
            "could not be checked",
        ),
    ],
)
def test_another_nova_or_one_that_cannot_be_read(cloud, patch, expected):
    with patch:
        (problem,) = problems()
    assert expected in problem
