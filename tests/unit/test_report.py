"""`nova-fairshare report` and the API's report, on a record of known days."""

import calendar
import csv
import io
import json

import pytest
import sqlalchemy as sa
import webob
from keystonemiddleware import fixture
from oslo_config import cfg

from nova_fairshare import engine
from nova_fairshare.api import app
from nova_fairshare.conf import OPTIONS
from nova_fairshare.db import records, runs, schema, share_sums, usage_cursor
from nova_fairshare.db.share_sums import DAY, HOUR, Whose
from nova_fairshare.ledger import idle_room, share_record
from nova_fairshare.model import Entry
from nova_fairshare.views import report, report_words
from tests.testbed.usage import new_database

MARCH = calendar.timegm((2026, 3, 1, 0, 0, 0))
MARKUP = "=<img src=x> é"
GROUPS = {
    "science": {},
    "lab": {"parent": "science", "projects": ["a"]},
    "capped": {"parent": "science", "projects": ["c"]},
    MARKUP: {"projects": ["b"]},
}
POLICY = engine.Policy(engine.encode({"version": 1, "groups": GROUPS}))
# Of 100 cores: what each was due and got, and what waited. The lab is short on the second day.
FIRST = {"lab": (40, 40), "capped": (10, 10), MARKUP: (40, 40)}, []
SECOND = (
    {"lab": (45, 20), "capped": (10, 10), MARKUP: (45, 70)},
    [["default", "a", "ann", "capacity", 2], ["default", "c", "cy", "limit", 1]],
)
DAYS = ("--since", "2026-03-02", "--until", "2026-03-03")


def live_through(connection, start, shares, waits):
    parts = shares | {"science": map(sum, zip(shares["lab"], shares["capped"], strict=True))}
    planned = {name: [0, due / 100, due / 100, got / 100] for name, (due, got) in parts.items()}
    used = {"VCPU": sum(got for _, got in shares.values())}
    totals = {"default": {"hosts": 1, "used": used, "held": used}}
    records.set_control(connection, capacity={"default": {"VCPU": 100}}, totals=totals)
    records.set_notes(connection, deficits=[0, {"pools": {"default": planned}}], waits=waits)
    for at in range(start, start + DAY + 1, HOUR):
        share_record.record(connection, at)
    for group, (_, got) in shares.items():
        key = runs.Key(
            *GROUPS[group]["projects"], "u", group, "default", runs.encode({"VCPU": got})
        )
        runs.save(connection, [runs.Run(f"{start}{group}", key, 0, start, start + DAY, "h", 1, 1)])


@pytest.fixture(scope="module")
def conf(tmp_path_factory):
    def fill(connection):
        records.set_control(connection, policy=POLICY.text, policy_digest=POLICY.digest)
        times = {"recorded_from": MARCH, "recorded_until": MARCH + 2 * DAY}
        usage_cursor.advance(connection, usage_cursor.read(connection), **times)
        live_through(connection, MARCH, *FIRST)
        live_through(connection, MARCH + DAY, *SECOND)
        charge = Entry("groups", "lab", MARCH + DAY, "charge", -480 * engine.MILLION)
        records.insert(connection, Entry, [charge])

    folder = tmp_path_factory.mktemp("report")
    new_database(folder).write(fill)
    return str(folder / "usage.conf")


@pytest.fixture
def write(command, conf):
    return lambda *arguments: command("report", *arguments, "--config-file", conf)


def test_each_group_has_its_figures_and_its_cause(write):
    done = write(*DAYS, "--format", "json")
    found = json.loads(done.out)
    groups = {row["group"]: row for row in found["groups"]}
    assert {name: (it["due"], it["got"], it["cause"]) for name, it in groups.items()} == {
        "science": (0.55, 0.3, "others"),
        "lab": (0.45, 0.2, "others"),
        "capped": (0.1, 0.1, "limit"),
        MARKUP: (0.45, 0.7, "none"),
    }
    lab, (pool,) = groups["lab"], found["pools"]
    assert lab["detail"] == (
        "Got 20.0% of the pool (down from 40.0%) and was due 45.0%: servers of other groups "
        f"(mostly of {MARKUP}) were still running in room that it was due."
    )
    assert (lab["part_of_capacity"], lab["resource_seconds"]) == (0.2, {"VCPU": 20 * DAY})
    assert (lab["due_over_time"], lab["got_over_time"]) == ([0.45] * 24, [0.2] * 24)
    assert pool["waited"] == groups["science"]["waited"] == {"capacity": 2 * DAY, "limit": DAY}
    assert [(it["group"], it["charged"]) for it in found["credits"]] == [("lab", 480)]
    assert (found["not_covered"], done.err) == ([], "")


def test_dates_outside_the_record_are_named_and_dilute_nothing(write):
    done = write("--since", "2026-02-01", "--until", "2026-03-09", "--format", "json")
    found = json.loads(done.out)
    assert "from 2026-02-01 until 2026-03-01, from 2026-03-03 until 2026-03-09" in done.err
    (lab,) = (row for row in found["groups"] if row["group"] == "lab")
    assert (lab["got"], lab["part_of_capacity"]) == (0.3, 0.3)
    assert lab["got_over_time"] == [0.4, 0.2, *[None] * 6]
    assert found["pools"][0]["idle"] == {"no_demand": 0.05}
    assert "lacks some or all" in write("--since", "2020", "--until", "2021").out
    assert "must be in the past" in write("--since", "2999").err


def test_a_name_stays_text_on_the_page_and_in_a_spreadsheet(write):
    page = write(*DAYS).out
    assert ("<img" in page, "=&lt;img src=x&gt; &#233;" in page) == (False, True)
    assert page.count("<svg") == len(GROUPS)
    rows = csv.DictReader(io.StringIO(write(*DAYS, "--format", "csv").out))
    hours = {row["group"]: row["vcpu_hours"] for row in rows if row["pool"]}
    assert (hours[""], hours["lab"], hours[f"'{MARKUP}"]) == ("2400.0", "480.0", "1680.0")
    steps = write(*DAYS, "--format", "csv", "--over-time", "--group", "science").out
    assert {row["group"] for row in csv.DictReader(io.StringIO(steps))} == GROUPS.keys() - {MARKUP}


def test_a_member_learns_no_other_groups_name(conf):
    options = cfg.ConfigOpts()
    options.register_opts(OPTIONS, "fairshare")
    options([], default_config_files=[conf])
    with fixture.AuthTokenFixture() as tokens:
        tokens.add_token_data("ann", project_id="a", user_id="ann", role_list=["reader"])
        tokens.add_token_data("admin", project_id="x", user_id="root", role_list=["admin"])
        application = app.make(options)

        def get(token, query):
            request = webob.Request.blank(f"/v1/report?{query}", headers={"X-Auth-Token": token})
            return request.get_response(application)

        own = get("ann", "since=2026-03-02&until=2026-03-03")
        (row,) = own.json["report"]["groups"]
        assert (row["group"], row["got"], row["cause"]) == ("lab", 0.2, "others")
        assert not any(name in own.text for name in ("science", "capped", "img"))
        assert get("ann", "all_projects=1").status_code == 403
        assert len(get("admin", "since=2026-01-01&all_projects=1").json["report"]["groups"]) == 4
        for query in ("since=soon", "since=2999-01-01", "since=2026-03-02&until=2026-03-01"):
            assert get("ann", query).status_code == 400, query


@pytest.mark.parametrize(
    ("cause", "got", "waited", "more"),
    [
        ("booked", 0.2, {"booked": 9, "capacity": 1}, {}),
        ("guarantee", 0.2, {"guarantee": 9}, {}),
        ("idle", 0.2, {"capacity": 9}, {"wasted": 5}),
        ("capacity", 0.2, {"capacity": 9}, {"excess": 0}),
        ("gave_up", 0.5, {}, {"gave_up": 40}),
        ("none", 0.5, {}, {"got_before": 1, "capacity_kept": 2}),
        ("credits", 0.5, {"credits": 9}, {}),
        ("asked_less", 0.5, {}, {"got_before": 0.9}),
        ("competition", 0.5, {"capacity": 9}, {"got_before": 0.9}),
        ("hosts_lost", 0.5, {"capacity": 9}, {"capacity_kept": 0.5}),
        ("none", 0.5, {"not_before": 9}, {}),
    ],
)
def test_each_cause_is_told_apart(cause, got, waited, more):
    usual = {"gave_up": 0, "seconds": 10, "excess": 1, "wasted": 0}
    assert report_words.explain(report_words.Case(0.5, got, waited, **usual | more))[0] == cause


@pytest.mark.parametrize(
    ("reasons", "idle"),
    [
        ([], {"no_demand": 0.5}),
        (["limit"], {"own_bounds": 0.5}),
        (["capacity", "limit"], {"too_small": 0.5}),
        (["guarantee", "reserved"], {"guarantee": 0.125, "reserved": 0.375}),
    ],
)
def test_idle_room_is_put_down_to_what_kept_requests_out(reasons, idle):
    totals = {"used": {"VCPU": 4}, "held": {"VCPU": 5}}
    assert idle_room.split("p", {"VCPU": 8}, totals, [], reasons) == (0.5, idle)


def test_waits_outside_any_pool_are_told_once():
    rows = {
        Whose("", "lab"): {"waited:quota": HOUR, "gave_up": 3},
        Whose("default", "lab"): {"fair_share": 9, "use": 9},
        Whose("default", ""): {"recorded": HOUR},
    }
    with sa.create_engine("sqlite://").begin() as connection:
        schema.upgrade(connection)
        records.set_control(connection, policy=POLICY.text, policy_digest=POLICY.digest)
        share_sums.add(connection, MARCH, rows)
        found = report.read(connection, MARCH, MARCH + DAY, "lab")["groups"]
    told = [(it["pool"], it["cause"], "gave up" in it["detail"]) for it in found]
    assert told == [("default", "outside", False), ("", "quota", True)]


def test_the_record_of_revision_0011_is_reported():
    """That had no rows for whole pools."""
    figures = {"fair_share": HOUR / 2, "use": HOUR / 4, "waited:capacity": HOUR}
    with sa.create_engine("sqlite://").begin() as connection:
        schema.upgrade(connection, "0011")
        control = sa.table("fairshare_control", sa.column("policy"), sa.column("policy_digest"))
        connection.execute(control.update().values(policy=POLICY.text, policy_digest=POLICY.digest))
        for at in (MARCH, MARCH + HOUR):
            share_sums.add(
                connection, at, {Whose("default", it): figures for it in ("lab", "science")}
            )
        schema.upgrade(connection)
        for days, group in ((1, None), (9, "lab")):
            found = report.read(connection, MARCH, MARCH + days * DAY, group)
            assert {(it["due"], it["got"]) for it in found["groups"]} == {(0.5, 0.25)}
        (pool,) = report.read(connection, MARCH, MARCH + DAY)["pools"]
    assert (pool["waited"], pool["use"]) == ({"capacity": 2 * HOUR}, None)
