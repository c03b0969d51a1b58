"""Doctor's findings. Those that need Keystone or a second conductor are in the system tests."""

import json
import subprocess
import sys
import time
from unittest import mock

import oslo_messaging
import pytest
from oslo_db import exception

from nova_fairshare.cmd import doctor, upgrade_check
from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, tables
from nova_fairshare.nova_compat import checks, deployment, rpc
from nova_fairshare.waiting import reasons
from tests.testbed import config
from tests.testbed.in_process import ledger

SCHEDULER = "filter_scheduler"
FILTERS = config.NOVA_FILTERS.split(",")
OPTIONS = [
    (SCHEDULER, "available_filters", ["nova.scheduler.filters.all_filters"], "is not available"),
    (SCHEDULER, "enabled_filters", FILTERS, "FairShareFilter is not enabled"),
    (SCHEDULER, "enabled_filters", ["FairShareFilter", *FILTERS], "is not last"),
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
# For each of those, the finding's code and the exit status of `upgrade check`.
CODES = [
    ("filter_unavailable", 1),
    ("filter_not_enabled", 1),
    ("filter_not_last", 1),
    ("weigher_missing", 1),
    ("host_subset_size", 1),
    ("spreading_outweighs_packing", 1),
    ("packing_outweighs_plan", 1),
    ("build_timeout_too_short", 1),
    ("bad_key_file", 2),
    ("bad_policy", 2),
    ("schema_behind", 2),
    ("database_unavailable", 2),
]


@pytest.fixture(autouse=True)
def one_conductor(override):
    override("workers", 1, "conductor")


def findings():
    """This cloud has no Keystone, and so no service token."""
    found = list(doctor.examine())
    assert all(each.fix for each in found)
    assert [each.check for each in found].count("service_token") == 1
    return [each for each in found if each.check != "service_token"]


def problems():
    return [each.problem for each in findings()]


def test_each_bad_option_is_found(cloud, capsys):
    assert problems() == []
    for (group, name, value, expected), (code, status) in zip(OPTIONS, CODES, strict=True):
        CONF.set_override(name, value, group)
        try:
            (finding,) = findings()
            capsys.readouterr()
            assert upgrade_check.run(as_json=True) == status
        finally:
            CONF.clear_override(name, group)
        assert expected in finding.problem
        assert finding.code == code
        checked = json.loads(capsys.readouterr().out)["checks"]
        assert any(finding.problem in (each["details"] or "") for each in checked)


def test_upgrade_check_needs_no_service_and_tells_a_crash_from_a_failure(cloud, override, capsys):
    override("max_wait", 0)
    cloud.stop_queue()
    assert upgrade_check.run(as_json=False) == 0
    assert "Check: Tables" in capsys.readouterr().out
    with mock.patch.dict(checks.INTERNALS, {"nova.service:MOVED": ""}):
        assert upgrade_check.run(as_json=False) == 2
    with mock.patch.object(deployment, "nova_release", side_effect=RuntimeError):
        assert upgrade_check.run(as_json=False) == 255


@pytest.mark.slow
def test_both_commands_as_a_program_runs_them(cloud, tmp_path):
    more = tmp_path / "more.conf"
    program = "import sys; from nova_fairshare.cmd.main import main; sys.exit(main())"

    def run(*arguments):
        files = ["--config-file", cloud.conf_file, "--config-file", more]
        command = [sys.executable, "-c", program, *arguments, *files]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return done.returncode, json.loads(done.stdout or "null")

    assert run("doctor") == (2, None)  # the file is missing
    more.write_text("[DEFAULT]\ntransport_url = nonsense://")
    assert run("upgrade", "check") == (255, None)
    more.write_text("[fairshare]\nmax_wait = 0\n[filter_scheduler]\nhost_subset_size = 3")
    status, report = run("upgrade", "check", "--json")
    warned = {each["check"]: each["result"] for each in report["checks"] if each["result"]}
    assert (status, warned) == (1, {"Packing": 1})
    status, (silent, *found) = run("doctor", "--format", "json")
    assert silent["code"] == "scheduler_silent"  # this cloud's messages do not leave its process
    assert (status, found) == (
        1,
        [
            {
                "check": "host_subset_size",
                "code": "host_subset_size",
                "problem": "Nova picks at random among the best 3 hosts, which defeats packing.",
                "fix": "Set [filter_scheduler] host_subset_size = 1.",
                "fields": {"size": 3},
            }
        ],
    )


def test_a_warning_is_known_by_its_code_and_not_by_its_words(cloud):
    terms = {"groups": {"aggregate": {"guarantee": {"VCPU": 100}}}}
    ledger.publish(
        cloud, groups={"aggregate": {}}, pools={"default": terms, "p": {"aggregates": ["typo"]}}
    )
    shrunk = {"group": "aggregate", "pool": "default", "class": "VCPU"}
    assert [(each.check, each.code, each.fields) for each in findings()] == [
        ("capacity", "guarantee_shrunk", shrunk | {"promised": 100, "guarantee": 24}),
        ("aggregate", "unknown_aggregate", {"pool": "p", "aggregate": "typo"}),
    ]


def test_a_key_files_name_cannot_garble_its_finding(override):
    path = "/nonexistent. Makefile"
    override("key_file", path)
    (finding,) = findings()
    assert finding.problem == f"[fairshare] key_file {path}: No such file or directory."
    assert finding.fix.startswith("Make it with")
    assert finding.fields == {"path": path}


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


def test_filters_that_the_cloud_relies_on_and_a_scheduler_that_does_not_answer(
    cloud, admin, override
):
    admin.add_aggregate("theirs", ["h1"], metadata={"filter_tenant_id": "a"})
    dropped = ["AggregateMultiTenancyIsolation", "NUMATopologyFilter", "PciPassthroughFilter"]
    override("enabled_filters", [*(set(FILTERS) - set(dropped)), "FairShareFilter"], SCHEDULER)
    assert sorted(each.fields["filter"] for each in findings()) == dropped
    with mock.patch.object(rpc, "ask_scheduler", side_effect=oslo_messaging.NoSuchMethod("old")):
        assert [each.code for each in findings()] == ["scheduler_silent", *["filter_dropped"] * 3]


def test_a_renamed_aggregate_is_not_taken_for_a_missing_one(cloud, admin):
    admin.add_aggregate("before", ["h1"])
    ledger.publish(cloud, pools={"p": {"aggregates": ["before"]}})
    (aggregate,) = admin.call("GET", "/os-aggregates")["aggregates"]
    admin.call("PUT", f"/os-aggregates/{aggregate['id']}", {"aggregate": {"name": "after"}})
    assert problems() == []


def test_a_clock_that_differs_and_a_request_that_a_conductor_cannot_open(cloud, alice, full):
    alice.wait_for_reason(alice.create("c8"), "capacity")
    cloud.stop_queue()
    cloud.queue.db.write(
        lambda db: db.execute(tables.requests.update().values(reason=reasons.WRONG_KEY))
    )
    with mock.patch.object(clock, "now", lambda: time.time() + 60):
        found = {each.code: each.fields for each in findings()}
    assert found == {
        "no_queue_service": {},
        "clock_differs": {"seconds": 60},
        "wrong_key": {"requests": 1},
    }
