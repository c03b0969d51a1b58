"""`nova-fairshare usage`, the API's usage and the client's command, on a few known runs."""

import argparse
import calendar
import csv
import io
import itertools
import json
import time
from types import SimpleNamespace
from unittest import mock
from urllib.parse import quote

import pytest
import webob
from keystonemiddleware import fixture
from oslo_config import cfg

from nova_fairshare import engine
from nova_fairshare.api import app
from nova_fairshare.conf import OPTIONS
from nova_fairshare.db import records, runs, usage_cursor, usage_sums
from nova_fairshare.osc import usage as client
from nova_fairshare.views import usage_columns
from tests.testbed.usage import DAY, new_database

MARCH, HOUR = calendar.timegm((2026, 3, 1, 0, 0, 0)), 3600
SPRING = ("--since", "2026-03-01", "--until", "2026-06-01")
GROUPS = {"science": {}, "physics": {"parent": "science", "projects": ["a"]}}
RUNS = [
    ("a", "alice", "physics", "fast", {"VCPU": 4, "MEMORY_MB": 2048}, 60, -2 * HOUR, 3 * HOUR),
    ("a", "ann", "physics", "default", {"VCPU": 1, "VGPU": 2}, 180, 0, HOUR),
    ("b", "=cmd()", "b", "default", {"VCPU": 2}, 0, 0, None),
]


@pytest.fixture
def conf(tmp_path):
    """The runs are around the midnight of 1 April, and the record ends a day later."""
    april, policy = MARCH + 31 * DAY, engine.Policy(engine.encode({"version": 1, "groups": GROUPS}))

    def fill(connection):
        records.set_control(connection, policy=policy.text, policy_digest=policy.digest)
        times = {"recorded_from": MARCH, "recorded_until": april + DAY}
        cells = {"c": {"until": april + DAY}}
        usage_cursor.advance(connection, usage_cursor.read(connection), cells=cells, **times)
        for number, (*owner, size, wait, start, end) in enumerate(RUNS):
            key = runs.Key(*owner, runs.encode(size))
            run = runs.Run(f"s{number}", key, wait, april + start, end and april + end, "h", 1, 1)
            runs.save(connection, [run])

    new_database(tmp_path).write(fill)
    return str(tmp_path / "usage.conf")


@pytest.fixture
def usage(command, conf):
    return lambda *arguments: command("usage", *arguments, "--config-file", conf)


@pytest.fixture
def get(conf):
    options = cfg.ConfigOpts()
    options.register_opts(OPTIONS, "fairshare")
    options([], default_config_files=[conf])

    def call(path, token="alice"):
        return webob.Request.blank(path, headers={"X-Auth-Token": token}).get_response(application)

    with fixture.AuthTokenFixture() as tokens:
        tokens.add_token_data("alice", project_id="a", user_id="alice", role_list=["member"])
        tokens.add_token_data("admin", project_id="x", user_id="root", role_list=["admin"])
        application = app.make(options)
        yield call


def read_csv(done):
    return list(csv.DictReader(io.StringIO(done.out)))


def test_the_table_has_hours_for_each_class_and_says_what_the_record_lacks(usage):
    done = usage(*SPRING)
    (line,) = (line for line in done.out.splitlines() if "physics" in line)
    cells = [cell.strip() for cell in line.strip("|").split("|")]
    assert cells == ["physics", "2", "2m 0s", "6.0", "21.0", "10.0", "2.0"]
    assert "complete only until 2026-04-02T00:00:00Z" in done.err
    assert "only since 2026-03-01" in usage("--since", "2025-01-01").err
    assert usage("--since", "2026-03-01", "--until", "2026-04-02").err == ""


def test_all_kinds_of_gpu_share_a_column():
    used = {"VGPU": HOUR, "CUSTOM_PCI_10DE_20B5": 2 * HOUR, "CUSTOM_FPGA": HOUR}
    row = {"resource_seconds": used, "server_seconds": HOUR, "starts": 0}
    layout, (hours,) = usage_columns.in_hours([row], [], "all")
    assert [each.title for each in layout if not each.long][-2:] == [
        "CUSTOM_FPGA Hours",
        "GPU Hours",
    ]
    assert hours["gpu_hours"] == 3


def test_csv_has_a_row_per_month_and_no_formula(usage):
    rows = read_csv(usage(*SPRING, "--by", "User, pool", "--period", "month", "--format", "csv"))
    assert [(row["period"], row["user"], row["pool"], row["vcpu_hours"]) for row in rows] == [
        ("2026-03", "alice", "fast", "8.0"),
        ("2026-04", "'=cmd()", "default", "48.0"),
        ("2026-04", "alice", "fast", "12.0"),
        ("2026-04", "ann", "default", "1.0"),
    ]


def test_a_group_stands_for_those_below_it(usage):
    (row,) = json.loads(usage(*SPRING, "--group", "science", "--format", "json").out)
    assert (row["group"], row["resource_seconds"]["VCPU"]) == ("physics", 21 * HOUR)
    assert "ever been recorded for the pool 'fats'" in usage(*SPRING, "--pool", "fats").err


def test_single_runs_are_listed(usage):
    rows = read_csv(usage("--since", "2026-04-01T02:00", "--runs", "--format", "csv"))
    assert [(row["server"], row["wait"], row["end"]) for row in rows] == [
        ("s0", "60", "2026-04-01T03:00:00Z"),
        ("s2", "0", ""),
    ]
    assert json.loads(rows[1]["resources"]) == {"VCPU": 2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--by", "flavor"], "by must be one or more of"),
        (["--since", "2026-05-01", "--until", "2026-04-01"], "until must be later than since"),
        (["--preemptions", "--pool", "fast"], "only --project"),
    ],
)
def test_a_bad_question_is_named(usage, arguments, message):
    done = usage(*arguments)
    assert (done.status, message in done.err) == (2, True)


def test_users_see_only_their_own_project(get):
    def users(query="", token="alice"):
        answer = get(f"/v1/usage?since=0001-01-01&by=user&{query}", token)
        return [row["user"] for row in answer.json["usage"]]

    assert users() == ["alice", "ann"]
    assert users(token="admin") == []
    assert "cmd()" not in get("/v1/usage?since=2026-01-01&by=user&project=b").text
    assert users("all_projects=true", "admin") == ["=cmd()", "alice", "ann"]
    assert get("/v1/usage?all_projects=true").status_code == 403
    for query in ("by=id", "since=soon", "period=week", "since=2020-01-01&period=day"):
        assert get(f"/v1/usage?{query}").status_code == 400, query


def test_the_api_gives_a_chart_its_days(get):
    answer = get("/v1/usage?since=2026-03-01&until=2026-06-01&period=day&by=").json
    days = [(row["period"], row["resource_seconds"]["VCPU"]) for row in answer["usage"]]
    assert days == [("2026-03-31", 8 * HOUR), ("2026-04-01", 13 * HOUR)]
    assert answer["recorded_until"] == "2026-04-02T00:00:00Z"


def test_the_client_shows_each_users_hours(get):
    def request(url, _method, params, json):
        query = "&".join(f"{name}={value}" for name, value in params.items() if value is not None)
        answer = get(f"{url}?{query}")
        return SimpleNamespace(content=answer.body, json=lambda: answer.json)

    manager = SimpleNamespace(fairshare=SimpleNamespace(request=request))
    show = client.ShowUsage(SimpleNamespace(client_manager=manager), argparse.Namespace())
    titles, rows = show.take_action(show.get_parser("usage show").parse_args(SPRING))
    shown = [dict(zip(titles, (it.human_readable() for it in row), strict=True)) for row in rows]
    assert [(row["User"], row["VCPU Hours"]) for row in shown] == [
        ("alice", "20.0"),
        ("ann", "1.0"),
    ]


def test_a_time_is_read_as_people_type_and_paste_it(usage, get):
    clean = "2026-04-01T02:00Z"
    shown, served = usage("--since", clean), get(f"/v1/usage?since={clean}").json
    for typed in (
        " 2026-04-01 02:00 ",
        "2026/4/1 02:00",
        "2026-04-01t02:00z",
        "2026-04-01 02:00 UTC",
        "2026-04-01 2:00",
        "2026-04-01 04:00:00 +0200",
        "2026\u201104\u201101\u00a002:00",
    ):
        assert usage("--since", typed) == shown, typed
        assert get(f"/v1/usage?since={quote(typed)}").json == served, typed
    for unclear in ("01/04/2026", "1.4.2026", "260401", "2026-02-30", ""):
        answer = get(f"/v1/usage?since=2026-03-01&until={unclear}")
        assert (answer.status_code, "YYYY-MM-DD" in answer.text) == (400, True), unclear


def test_no_date_is_too_far_off(usage, get):
    far = ("0001-01-01T00:00+14:00", "1969-12-31T12:00", "9999-12-31T23:59-12:00")
    for since, until in itertools.product(far, far):
        for period in ("all", "month", "day"):
            answer = get(f"/v1/usage?since={quote(since)}&until={quote(until)}&period={period}")
            assert answer.status_code in (200, 400), (since, until, period)
    assert "physics" in usage("--since", far[0], "--until", far[2]).out


def test_until_alone_says_which_since_it_was_compared_with(usage):
    assert time.strftime("since, which is %Y-%m-01", time.gmtime()) in usage("--until", "2020").err


def test_a_page_of_days_costs_only_its_own_days(get, tmp_path):
    run = runs.Run("long", runs.Key("a", "al", "g", "p", "{}"), 0, MARCH, MARCH + 200 * DAY, *"h11")
    new_database(tmp_path).write(lambda it: runs.save(it, [run]))
    path = "/v1/usage?since=2026-03-01T12:00&until=2026-07-01T12:00&period=day&by=user"
    whole, paged, links = get(path).json["usage"], [], [{"href": f"{path}&limit=20"}]
    while links:
        with mock.patch.object(usage_sums, "totals", wraps=usage_sums.totals) as asked:
            answer = get(links[0]["href"]).json
        questions = [call.args[1] for call in asked.call_args_list]
        assert sum(it.until - it.since for it in questions) <= 40 * DAY
        paged, links = paged + answer["usage"], answer["links"]
    assert paged == whole
    assert sum(row["server_seconds"] for row in whole) == 122 * DAY + 6 * HOUR
    for marker in ("x", "9999-12-31", "0001-01-01", "2026-13-01"):
        found = get(f"{path}&marker={marker}").json["usage"]
        assert found == [row for row in whole if row["period"] > marker]
