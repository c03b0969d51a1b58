"""The three formats of a trace. Most are compared with the plain CSV that says the same."""

import datetime
import random
import re
import unicodedata
from pathlib import Path

import pytest

from nova_fairshare import engine

SACCT = (Path(__file__).parents[1] / "cases" / "traces" / "sacct.txt").read_text()
GPU_HOST = {"VCPU": 64, "MEMORY_MB": 262144, "PGPU": 4}
EIGHT = 1793606400  # 2026-11-02T08:00:00Z
AT_EIGHT = "2026-11-02T08:00:00"
DAY = 86400


def run(trace, capacity=GPU_HOST, hosts=2, policy=None, **settings):
    listed = [{"name": f"h{n}", "capacity": capacity} for n in range(hosts)]
    return engine.Policy(engine.encode({"version": 1, **(policy or {})})).simulate(
        engine.encode({"version": 1, "hosts": listed}),
        trace.encode(),
        abs,
        **{"max_wait": 30 * DAY, "placements": True} | settings,
    )


def figures(trace, *args, **settings):
    result = run(trace, *args, **settings)
    return {key: result[key] for key in result.keys() - {"skipped", "warnings"}}


def plain(*rows):
    header = "submit,lifetime,project,user,count,VCPU,MEMORY_MB,PGPU"
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def sacct(**columns):
    """One job, and a small one three days later, so that the first one's use is measured."""
    job = {"JobID": "1", "Account": "a", "User": "u", "Submit": AT_EIGHT} | columns
    late = job | {"JobID": "2", "Submit": "2026-11-05T08:00:00"}
    return "\n".join("|".join(line) for line in (job, job.values(), late.values())) + "\n"


def twice(*job):
    lifetime, *size = job
    return plain(*((at, lifetime, "a", "u", *size) for at in (EIGHT, EIGHT + 3 * DAY)))


def test_steps_are_not_jobs_and_nodes_are_servers():
    assert figures(SACCT) == figures(
        plain(
            (EIGHT, 26 * 3600, "physics", "user1", 1, 8, 32768, 2),
            (EIGHT + 1800, 720, "biology", "user2", 2, 32, 64000, 0),
        )
    )
    result = run(SACCT)
    assert result["skipped"] == {"the job never ran": {"rows": 1, "first_line": 5}}
    assert result["warnings"] == []


@pytest.mark.parametrize(
    "saved",
    [
        SACCT.replace("\n", "|\n"),
        SACCT.replace("|", ";").replace("\n", "\r\n"),
        SACCT.replace("JobID", "Job ID").replace("T0", " 0").lower().replace("-02t", "-02 "),
        "".join('"' + line.replace("|", '","') + '"\n' for line in SACCT.splitlines()),
        "$ sacct -P\n" + SACCT + SACCT,
        SACCT.replace("102_1", "102+1") + "102+1.0|biology|||||||00:12:00||cpu=1|FAILED\n",
        SACCT.replace(".batch", "").replace("08:05:00|2026-11-02T08:05", "08:06|2026-11-02T08:06"),
    ],
    ids=["parsable", "semicolons", "retyped", "spreadsheet", "joined", "heterogeneous", "step 0"],
)
def test_sacct_reads_the_same_however_it_was_saved(saved):
    assert figures(saved) == figures(SACCT)


HOUR = {"Elapsed": "01:00:00"}


@pytest.mark.parametrize(
    ("columns", "job"),
    [
        (HOUR | {"AllocTRES": "cpu=4,gres/gpu:a100=1,gres/gpu=1,gres/gpumem=40G"}, (1, 4, 0, 1)),
        (HOUR | {"AllocTRES": "cpu=4,gres/gpu:a100=1,gres/gpu:v100=2"}, (1, 4, 0, 3)),
        (HOUR | {"AllocTRES": "cpu=7,energy=9K,mem=0.25T,node=2"}, (2, 4, 131072, 0)),
        (HOUR | {"AllocTRES": "cpu=4,mem=2048K", "ReqTRES": "cpu=1,mem=9G"}, (1, 4, 2, 0)),
        (HOUR | {"ReqTRES": "billing=1,cpu=1,mem=900,node=1"}, (1, 1, 900, 0)),
        (HOUR | {"NCPUS": "8", "NNodes": "2", "ReqMem": "2Gc"}, (2, 4, 8192, 0)),
        (HOUR | {"AllocCPUS": "8", "NNodes": "2", "ReqMem": "1.50Gn"}, (2, 4, 1536, 0)),
        (HOUR | {"AllocCPUS": "8", "NNodes": "2", "ReqMem": "3000M"}, (2, 4, 1500, 0)),
        (HOUR | {"AllocCPUS": "8", "ReqMem": "0?"}, (1, 8, 0, 0)),
        ({"JobName": '"a|b', "Elapsed": "60:00", "NCPUS": "1"}, (1, 1, 0, 0)),
        ({"ElapsedRaw": "3600", "NCPUS": "1", "Constraints": "x|y|z"}, (1, 1, 0, 0)),
        ({"Start": str(EIGHT), "End": str(EIGHT + 3600), "NCPUS": "1"}, (1, 1, 0, 0)),
    ],
)
def test_each_of_slurms_ways_to_give_a_jobs_size_and_length(columns, job):
    assert figures(sacct(**columns)) == figures(twice(3600, *job))


def test_the_columns_that_the_manual_exports_are_enough():
    manual = (Path(__file__).parents[2] / "docs" / "simulator.md").read_text()
    (wanted,) = re.findall(r"--format (JobID\S+)", manual)
    rows = [line.split("|") for line in SACCT.splitlines()]
    submit = rows[0].index("Submit")
    rows = [[*row, "Eligible" if row is rows[0] else row[submit]] for row in rows]
    assert "Eligible" in wanted
    kept = [rows[0].index(title) for title in wanted.split(",")]
    exported = "\n".join("|".join(row[column] for column in kept) for row in rows)
    assert run(exported, time_limits=True) == run(SACCT, time_limits=True)


def test_gpus_and_cores_are_of_the_class_that_the_hosts_have():
    result = run(sacct(**HOUR, AllocTRES="cpu=1,gres/gpu=1,mem=1G"), {"PCPU": 4, "VGPU": 1})
    assert (result["started"], result["warnings"]) == (
        2,
        ["no host has MEMORY_MB, so it is ignored"],
    )
    assert result["utilisation"]["VGPU"] > 0


def test_running_requeued_and_repeated_jobs():
    start, restart = "2026-11-02T09:00:00", "2026-11-02T12:00:00"
    trace = (
        "JobID|Account|User|Submit|Start|End|Elapsed|ReqTRES|State\n"
        f"1|a|u|{AT_EIGHT}|{start}|Unknown|00:10:00|cpu=1|RUNNING\n"
        f"1|a|u|{AT_EIGHT}|{start}|2026-11-02T10:00:00|01:00:00|cpu=1|REQUEUED\n"
        f"1|a|u|2026-11-02T10:00:00|{restart}|Unknown|00:05:00|cpu=1|RUNNING\n"
        f"2|a|u|{AT_EIGHT}|{start}|{start}|00:00:00|cpu=1|CANCELLED by 7\n"
        f"3_[1-9]|a|u|{AT_EIGHT}|Unknown|Unknown|00:00:00|cpu=1|PENDING\n"
        f"4||v|{restart}|{restart}|{restart}|00:00:00|cpu=1|FAILED\n"
    )
    assert figures(trace) == figures(
        plain(
            (EIGHT, 3600, "a", "u", 1, 1),
            (EIGHT + 7200, 300, "a", "u", 1, 1),
            (EIGHT + 14400, 0, "v", "v", 1, 1),
        )
    )
    result = run(trace)
    assert {cause: each["rows"] for cause, each in result["skipped"].items()} == {
        "the job is listed twice": 1,
        "the job never ran": 2,
    }
    assert "had not ended" in result["warnings"][0]


def test_dates_are_the_unix_times_that_python_gives():
    """A date that is a second wrong makes one of the two requests wait for the other."""
    rng = random.Random(1)
    rows = []
    for day in rng.sample(range(2000, 50000), 300):
        moment = day * DAY + rng.randrange(DAY - 2)
        zone = datetime.timezone(datetime.timedelta(minutes=rng.randrange(-48, 56) * 15))
        date = datetime.datetime.fromtimestamp(moment + 1, zone).isoformat(rng.choice("T "))
        rows += [f"{moment},1,a,1", f"{date},1,a,1", f"{moment + 2},0,a,1"]
    result = run("submit,lifetime,project,VCPU\n" + "\n".join(rows), {"VCPU": 1}, 1, max_wait=0)
    assert (result["started"], result["skipped"]) == (900, {})


@pytest.mark.parametrize(
    ("submit", "lifetime"),
    [
        ("2026-11-02T08:00Z", "1h"),
        ("2026/11/2 8:00", "01:00:00"),
        ("2026-11-02 08:00:00.000 UTC", "0-01:00:00"),
        ("2026-11-02T03:00:00-0500", "3600 s"),
        ("02.11.2026 08:00", "3 600"),
        ("2 Nov 2026 08:00:00", "3\u202f600.0"),
    ],
)
def test_other_spellings_of_times(submit, lifetime):
    trace = plain((submit, lifetime, "a", "u", 1, 4), ("2026-11-03", 1, "a", "u", 1, 4))
    expected = plain((EIGHT, 3600, "a", "u", 1, 4), (EIGHT + 16 * 3600, 1, "a", "u", 1, 4))
    assert figures(trace) == figures(expected)


@pytest.mark.parametrize("memory", ["1536 MB", "1.5GiB", "1.5 g"])
def test_memory_may_have_its_unit(memory):
    assert figures(twice(60, 1, 1, memory)) == figures(twice(60, 1, 1, 1536))


def swf(*jobs):
    line = "{} {} -1 {} 4 -1 -1 4 -1 -1 {} {} {} -1 -1 -1 -1 -1\n"
    return "".join(line.format(*job) for job in jobs)


def test_a_checkpointed_job_is_one_job_with_or_without_a_line_for_the_whole():
    last = (9, 100, 1, 1, 7, 3)
    whole, parts = (1, 0, 30, 1, 7, 3), [(1, 0, 10, 2, 7, 3), (1, -1, 20, 3, 7, 3)]
    for lines in ([whole, *parts], [*parts, whole], parts):
        assert run(swf(*lines, last)) == run(swf(whole, last))


def test_jobs_of_unknown_groups_do_not_share_one():
    jobs = [(1, 0, 1, 1, 7, -1), (2, 0, 1, 1, 7, -1), (3, 0, 1, 1, 8, -1), (4, 0, 1, 1, -1, -1)]
    groups = run(swf(*jobs, (5, 0, 1, 1, 9, 7)))["groups"]
    assert {name: each["requests"] for name, each in groups.items()} == {
        "user-7": 2,
        "user-8": 1,
        "job-4": 1,
        "7": 1,
    }


@pytest.mark.parametrize(
    ("trace", "error"),
    [
        (plain((0, 1, "a", "u", 1, 1, "lots")), "line 2, column MEMORY_MB: an amount is not"),
        (plain((0, 1, "a", "u", 1, 1, '"1,024"')), "line 2: .* column MEMORY_MB without"),
        (plain((0, 1, "a", '"u', 1, 1)), "line 2: a quote .* column user"),
        (plain((0, "12:30", "a", "u", 1, 1)), "line 2: lifetime is not"),
        (plain(("02/11/2026", 1, "a", "u", 1, 1)), "line 2: submit is not .* a date such as"),
        (plain(("2027-02-29", 1, "a", "u", 1, 1)), "line 2: submit is not"),
        (plain((5, 1, "a", "u", 1, 1), (AT_EIGHT, 1, "a", "u", 1, 1)), "line 3: column submit"),
        (sacct(**HOUR, AllocTRES="cpu=many"), "line 2, column AllocTRES: not a list"),
        (sacct(Elapsed="0.04", NCPUS="1"), "line 2, column Elapsed: not a time"),
        (sacct(**HOUR, NCPUS="1", Start="46328.3"), "line 2, column Start: not a date"),
        (sacct(**HOUR), "line 1: the header has no column AllocTRES; run sacct with --format="),
        (SACCT.replace("|", "  "), "sacct --parsable2"),
        (SACCT.partition("\n")[2], "with its header"),
        (swf((1, 0, -1, 1, 7, 3)), "line 1, column 4: no run time"),
    ],
    ids=range(14),
)
def test_an_error_names_the_line_and_the_column(trace, error):
    with pytest.raises(ValueError, match=error):
        run(trace)


def test_a_spreadsheets_numbers_for_dates_are_not_silently_seconds():
    (warning,) = run(plain((46328.33, 1, "a", "u", 1, 1), (46340.5, 1, "a", "u", 1, 1)))["warnings"]
    assert "looks like a spreadsheet's numbers for dates" in warning


def test_letter_case_is_ignored_in_every_script():
    """Each name is a hundred of Unicode's capitals. Another row has it in small letters."""
    letters = [c for c in map(chr, range(0x20000)) if unicodedata.ucd_3_2_0.category(c) == "Lu"]
    capitals = [c for c in letters if c != c.lower() and len(c.lower()) == 1]
    names = ["".join(capitals[n : n + 100]) for n in range(0, len(capitals), 100)]
    rows = [(0, 1, each, "u", 1, 1) for name in names for each in (name, name.lower())]
    groups = run(plain(*rows))["groups"]
    assert {name: each["requests"] for name, each in groups.items()} == dict.fromkeys(names, 2)
    policy = {"groups": {f"g{n}": {"projects": [name.lower()]} for n, name in enumerate(names)}}
    assert run(plain(*rows), policy=policy)["groups"].keys() == policy["groups"].keys()


def test_an_accent_makes_another_name():
    rows = [(0, 1, name, "u", 1, 1) for name in ("Ärzte", "ärzte", "arzte", "árzte")]
    assert run(plain(*rows))["groups"].keys() == {"Ärzte", "arzte", "árzte"}


def test_projects_that_only_the_policy_has_are_named():
    groups = {
        "science": {},
        "lab": {"parent": "science", "projects": ["PHYSICS", "fysics"]},
        "biology": {},
        "chemistry": {},
        "retired": {"projects": []},
    }
    (warning,) = run(SACCT, policy={"groups": groups})["warnings"]
    assert '2 project(s) that the trace does not have: "fysics", "chemistry";' in warning


def test_requests_that_no_host_could_hold_are_explained():
    result = run(SACCT, GPU_HOST | {"VCPU": 16})
    assert result["failed"] == 1
    assert result["warnings"] == [
        "1 request(s) fail because a server needs more than the 16 VCPU of the largest host"
    ]


def limited(trace, longest):
    policy = {"pools": {"default": {"time_limit": {"max": longest}}}}
    return run(trace, policy=policy, time_limits=True)


@pytest.mark.parametrize(
    ("trace", "asked"),
    [
        (sacct(**HOUR, NCPUS="1", Timelimit="1-00:30:00"), DAY + 1800),
        (sacct(**HOUR, NCPUS="1", TimelimitRaw="90"), 5400),
        (sacct(Elapsed="01:00:20", NCPUS="1", Timelimit="01:00:00"), 3620),
        ("submit,lifetime,project,VCPU,Time Limit\n0,9000,a,1,2h\n", 7200),
        ("1 0 -1 600 4 -1 -1 4 900 -1 1 7 3\n", 900),
        ("1 0 -1 600 4 -1 -1 4 500 -1 1 7 3\n", 600),
        ("1 0 -1 600 4 -1 -1 4 -1 -1 1 7 3\n", 600),
    ],
    ids=range(7),
)
def test_a_request_asks_for_the_traces_time_limit(trace, asked):
    assert limited(trace, asked)["failed"] == 0
    assert limited(trace, asked - 1)["started"] == 0


def test_missing_time_limits_are_noted_only_when_they_matter():
    log = swf((1, 0, 600, 1, 7, 3))
    assert run(log)["warnings"] == []
    assert "is their exact run time" in run(log, time_limits=True)["warnings"][0]
    unlimited = run(SACCT, time_limits=True)
    assert unlimited["warnings"] == ["1 request(s) have no time limit in the trace"]
