"""Names in place of ids, in the operator's command, the API, the client and a server's reason."""

import contextlib
import csv
import io
import json
import re
from importlib import metadata
from types import SimpleNamespace
from unittest import mock

import pytest
from keystoneauth1 import adapter, session, token_endpoint
from keystonemiddleware import fixture
from oslo_config import cfg
from oslo_messaging._metrics.client import oslo_messaging_metrics

from nova_fairshare.api import app
from nova_fairshare.cmd import doctor, main, with_nova
from nova_fairshare.conf import OPTIONS
from nova_fairshare.identity import directory
from nova_fairshare.osc import base
from nova_fairshare.waiting import reasons
from tests.functional import bookings, terms
from tests.testbed.client import until
from tests.testbed.directory import Keystone, id_of, serving
from tests.testbed.in_process import ledger

ANY_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}-[0-9a-f]{4}-")
PHYSICS, BIOLOGY, ALICE, BOB = map(id_of, ("physics", "biology", "alice", "bob"))


@pytest.fixture
def named(cloud, tmp_path, capsys):
    """The cloud with a Keystone: gives that, the operator's command and each project's client."""
    with contextlib.ExitStack() as stack:
        keystone = stack.enter_context(Keystone().running())
        for project, user in (("physics", "alice"), ("biology", "bob")):
            keystone.add("users", user, project=keystone.add("projects", project))
        (tmp_path / "keystone.conf").write_text(keystone.settings)
        files = [cloud.conf_file, str(tmp_path / "keystone.conf")]
        conf = cfg.ConfigOpts()
        conf.register_opts(OPTIONS, "fairshare")
        # Up to Nova 33, oslo.messaging adds these only to the global options, which wsgi.py uses.
        conf.register_opts(oslo_messaging_metrics, "oslo_messaging_metrics")
        conf([], default_config_files=files)
        for_reasons = directory.Directory(conf)
        stack.enter_context(mock.patch.object(reasons, "_keystone", lambda: for_reasons))
        tokens = stack.enter_context(fixture.AuthTokenFixture())
        for token, project, user, role in (
            ("physics", PHYSICS, ALICE, "member"),
            ("biology", BIOLOGY, BOB, "member"),
            ("admin", "admin", "admin", "admin"),
        ):
            tokens.add_token_data(token, project_id=project, user_id=user, role_list=[role])
        url = stack.enter_context(serving(app.make(conf)))

        def operator(line, status=0):
            capsys.readouterr()
            assert main.run([*(f"--config-file={it}" for it in files), *line.split()]) == status
            return "".join(capsys.readouterr())

        def openstack(token, line):
            topic, action, *arguments = line.split()
            (entry,) = metadata.entry_points(
                group="openstack.fairshare.v1", name=f"fairshare_{topic}_{action}"
            )
            auth = token_endpoint.Token(url, token)
            client = adapter.Adapter(session.Session(auth), service_type="fairshare")
            shell = SimpleNamespace(
                client_manager=SimpleNamespace(fairshare=client), stdout=io.StringIO()
            )
            command = entry.load()(shell, None)
            command.run(command.get_parser(line).parse_args(arguments))
            return shell.stdout.getvalue()

        yield SimpleNamespace(keystone=keystone, operator=operator, openstack=openstack)


@pytest.fixture
def servers(cloud, admin, named):
    """Physics is at its limit, and bob at his cap. Each runs a "web", and has another waiting."""
    ledger.publish(
        cloud,
        groups={"science": {}},
        pools={"default": {"price": {"VCPU": 1}, "groups": {"*": {"limit": {"VCPU": 8}}}}},
        credits={"users": {"*": {"in_use": 100}, BOB: {"in_use": 5}}},
    )
    alice, bob = admin.acting_as(PHYSICS, ALICE), admin.acting_as(BIOLOGY, BOB)
    alice.wait_for(alice.create("c8", name="web"), "ACTIVE")
    bob.wait_for(bob.create("c4", name="web"), "ACTIVE")
    made = alice.create("c4", name="web"), bob.create("c2", name="web")
    formula = alice.create("c1", name="=cmd é")
    alice.wait_for_reason(formula, "limit: physics would pass its limit of 8 VCPU")
    alice.wait_for_reason(made[0], "limit: physics")
    bob.wait_for_reason(made[1], "credits: user bob would use 6 of 5 credits")
    return (*made, formula)


def is_for_people(text):
    return not ANY_ID.search(text) and max(map(len, text.splitlines())) <= 100


def test_the_operator_sees_and_gives_names(admin, named, servers, tmp_path, capsys):
    operator = named.operator
    status = operator("status").split("\n", 1)[1]  # the first line has the queue service's own id
    assert is_for_people(status), status
    for shown in ("physics", "bob", "=cmd é", "8 VCPU, 4 GiB", "33.3% of VCPU", "1 in default"):
        assert shown in status, status
    assert all(each in operator("status --long") for each in (*servers, PHYSICS, BOB))

    assert "2 servers are called 'web'" in operator("explain web", status=2)
    explained = operator("explain web --project biology")
    assert is_for_people(explained), explained
    assert "user bob would use 6 of 5 credits" in explained
    assert "'credit grant'" in explained
    row = json.loads(operator(f"explain {servers[1].upper()} --format json"))
    assert (row["user"], row["user_name"], BOB in row["detail"]) == (BOB, "bob", True)

    def listed(filters):
        found = csv.DictReader(io.StringIO(operator(f"queue list --format csv {filters}")))
        return {row["server"]: row["server_name"] for row in found}

    assert listed("--project physics") == {servers[0]: "web", servers[2]: "'=cmd é"}
    assert listed("--reason credits") == listed("--group biology") == {servers[1]: "web"}
    assert (listed("--group science"), len(listed("--pool default"))) == ({}, 3)
    narrowed = json.loads(operator("status --project biology --format json"))
    assert [row["group_name"] for row in narrowed["shares"]] == ["biology"]
    assert "to be published" in operator("status --group new-lab", status=2)
    assert "the pools are default" in operator("status --pool gpu", status=2)
    assert "no project has the name or id 'fysics'" in operator("status --project fysics", status=2)

    (tmp_path / "now.json").write_text(operator("snapshot"))
    (tmp_path / "policy.json").write_text(
        '{"version": 1, "pools": {"default": {"groups": {"*": {"limit": {"VCPU": 8}}}}}}'
    )
    main.run(f"plan --snapshot {tmp_path}/now.json --policy {tmp_path}/policy.json".split())
    plan = capsys.readouterr().out
    assert is_for_people(plan), plan
    assert "physics would pass" in plan

    assert operator("queue cancel web --project physics") == "Cancelled web\n"
    assert "An operator cancelled" in admin.wait_for_fault(servers[0])
    named.keystone.is_down = True
    without = operator(f"queue list --project {BIOLOGY}")
    assert (BIOLOGY in without, without.count("Keystone cannot be asked")) == (True, 1)
    for line in ("queue list --project biology", "credit grant --user bob --new 5"):
        assert "give the id" in operator(line, status=2)


def test_a_user_sees_and_gives_only_the_names_of_their_project(admin, named, servers):
    openstack = named.openstack
    for line in ("queue list", "queue show web", "share list", "credit show"):
        shown = openstack("biology", line)
        assert is_for_people(shown), shown
        assert re.search("biology|bob", shown)
        everything = openstack("biology", f"{line} -f json") + openstack(
            "biology", f"{line} --long"
        )
        assert not re.search(f"physics|alice|cmd|{PHYSICS}|{ALICE}", everything)
    assert openstack("physics", "queue show web -f value -c server") == f"{servers[0]}\n"
    assert "'=cmd é" in openstack("physics", "queue list -f csv")
    assert "create" in openstack("physics", "queue list -c Kind")
    assert "Kind" not in openstack("physics", "queue list --sort-column Kind")
    line = "queue list --project biology -f value -c Server"
    assert openstack("admin", line.replace("--project", "--group")) == openstack("admin", line)
    assert openstack("admin", line) == openstack("biology", line) == f"{servers[1]}\n"

    def refusal(line):
        with pytest.raises(base.Refused) as refused:
            openstack("physics", line)
        return refused.value.code, re.sub("'.*'", "", str(refused.value))

    for option in ("--project", "--group"):
        refusals = {refusal(f"queue list {option} {it}") for it in ("biology", BIOLOGY, "none")}
        assert len(refusals) == 1
    twin = admin.acting_as(PHYSICS, ALICE).create("c1", name="web")
    impostor = admin.acting_as(PHYSICS, ALICE).create("c1", name=servers[0])
    for server in (twin, impostor):
        admin.wait_for_reason(server, "limit")
    assert refusal("queue cancel web")[0] == "ambiguous_name"
    assert openstack("physics", f"queue cancel {servers[0]}") == "Cancelled web\n"
    admin.wait_for_fault(servers[0])


def test_refusals_have_names(cloud, admin, named):
    budget = {"budget": {"amount": 5, "charge": "hour"}}
    may_book = {"resources": {"VCPU": 8}, "hours": 100, "ahead": "1d"}
    pool = {"price": {"VCPU": 1}, "time_limit": {"default": "1h", "max": "7d"}}
    ledger.publish(
        cloud,
        groups={"lab": {"projects": [PHYSICS]}},
        pools={"default": pool | {"groups": {"lab": {"may_book": may_book}}}},
        credits={"users": {ALICE: budget}},
    )
    job = admin.acting_as(PHYSICS, ALICE).boot("c1", name="job")
    book = "booking create --resources VCPU=2 --from now --for 20h"
    try:
        terms.wait_for_stage(cloud, job, "running")
        for token, line, expected in (
            ("physics", "server extend job --for 6d", "User alice's budget would run out"),
            ("physics", book, "User alice's credits do not cover it"),
            ("biology", book, "Only operators may book for biology"),
        ):
            with pytest.raises(base.Refused, match=expected):
                named.openstack(token, line)
        assert "User alice's budget" in named.operator("extend job --for 6d", status=2)
        refused = named.operator(f"{book} --project physics --user alice", status=2)
        assert "user alice's credits" in refused
        assert "job" in named.operator("servers --group lab")
        assert "job" not in named.operator("servers --group biology")
    finally:
        terms.forget_all(cloud)


def test_a_group_that_is_called_by_a_projects_id_is_that_project(cloud, named):
    named.keystone.things["projects"][PHYSICS]["name"] = "physics\x1b[2J"
    ledger.publish(
        cloud,
        groups={"science": {}, PHYSICS: {"parent": "science"}},
        pools={"default": {"groups": {PHYSICS: {"guarantee": {"VCPU": 100}}}}},
    )
    assert PHYSICS in named.openstack("physics", "share list -f json")
    seen = named.openstack("biology", "share list -f json")
    assert ("science" in seen, PHYSICS in seen) == (True, False)
    book = "booking create --resources VCPU=2 --from now --for 1h --project"
    assert r"physics\x1b[2J" in named.operator(f"{book} {PHYSICS} --user alice", status=2)
    with (
        mock.patch.object(with_nova, "set_up"),  # this process has read its configuration
        mock.patch.object(doctor, "examine", doctor.check_ledger),
    ):
        assert r"physics\x1b[2J's guarantee of 100" in named.operator("doctor", status=1)


def test_status_shows_the_headroom_and_what_a_booking_at_risk_is_for(cloud, admin, named):
    assert "Headroom" not in named.operator("status")
    headroom = {"VCPU": 8, "MEMORY_MB": "10%", "description": "One host may fail"}
    ledger.publish(cloud, pools={"default": {"headroom": headroom}})
    assert "| 8 VCPU, 10% of MEMORY_MB |" in named.operator("status")
    admin.acting_as(PHYSICS, ALICE).boot("c1")
    try:
        named.operator("drain h1 h2 h3 --from now --for 1h --description firmware")
        until(lambda: "firmware" in named.operator("status"), "the drain to be at risk")
    finally:
        bookings.forget_all(cloud)
