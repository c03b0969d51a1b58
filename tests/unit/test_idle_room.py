"""Room that waits for a window: the warnings of it, and the terms that shrink to use it."""

import csv
import json
import random

import pytest

from nova_fairshare import hints
from tests.unit.timed import EPOCH

HOUR, DAY = 3600, 86400
HOSTS = [{"name": f"h{n}", "capacity": {"VCPU": 16}} for n in range(8)]
LAB = {"group": "course", "count": 16, "resources": {"VCPU": 4}}
DRAIN = {"hosts": ["h1"]}


def policy(time_limit, booking, **window):
    window = {"from": EPOCH + DAY, "for": "3h", "repeat": "weekly"} | window
    pool = {"bookings": {"lab": booking | window}} | (
        {"time_limit": time_limit} if time_limit else {}
    )
    return {"version": 1, "groups": {"course": {"projects": ["c"]}}, "pools": {"default": pool}}


@pytest.mark.parametrize(
    ("time_limit", "booking", "repeat", "words"),
    [
        (
            None,
            LAB,
            "weekly",
            "servers in default have no end; give the pool a time_limit with a min",
        ),
        ({"default": "7d"}, LAB, "weekly", "no gap for the default term of 7d"),
        ({"default": "2d"}, LAB, "weekly", "idle for up to 2d before each window"),
        ({"default": "7d", "min": "1d"}, LAB, "daily", "lower time_limit.min"),
        ({"default": "7d"}, DRAIN, "weekly", "drain default/lab leaves no gap"),
        ({"default": "7d"}, DRAIN, "never", None),
        ({"default": "7d", "min": "1h"}, LAB, "weekly", None),
    ],
)
def test_check_and_plan_say_when_room_stays_idle(
    command, tmp_path, time_limit, booking, repeat, words
):
    file, cloud = tmp_path / "policy.json", tmp_path / "cloud.json"
    file.write_text(json.dumps(policy(time_limit, booking, repeat=repeat)))
    cloud.write_text(json.dumps({"version": 1, "now": EPOCH, "hosts": HOSTS}))
    for said in (command("check", file), command("plan", "--policy", file, "--snapshot", cloud)):
        assert words in said.err if words else "default/lab" not in said.err, said.err


@pytest.mark.parametrize(("time_limit", "least", "most"), [({"min": "1h"}, 0.95, 1), ({}, 0, 0.7)])
def test_a_full_pool_with_a_weekly_class_is_used_if_terms_shrink(
    command, tmp_path, time_limit, least, most
):
    """Half of the cores are booked, and all other servers would run for longer than their term."""
    rng, weeks, rows = random.Random(0), 6, []
    for hour in range(0, weeks * 168, 2):
        rows.append((hour * HOUR, 30 * DAY, rng.choice("ab"), rng.choice([1, 2, 4, 8]), 1))
    rows += [(0, 30 * DAY, "ab"[n % 2], 4, 1) for n in range(32)]
    classes = [DAY + week * 7 * DAY for week in range(weeks)]
    rows += [(start, 3 * HOUR, "c", 4, 1) for start in classes for _ in range(16)]
    files = {
        "policy": json.dumps(policy({"default": "7d"} | time_limit, LAB)),
        "snapshot": json.dumps({"version": 1, "now": EPOCH, "hosts": HOSTS}),
        "trace": "submit,lifetime,project,VCPU,count\n"
        + "".join(",".join(map(str, row)) + "\n" for row in sorted(rows)),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    options = (each for name in files for each in (f"--{name}", tmp_path / name))
    command("simulate", *options, "--start", hints.as_text(EPOCH), "--runs", tmp_path / "runs.csv")

    with open(tmp_path / "runs.csv") as file:
        runs = [row for row in csv.DictReader(file) if row["start"]]
    seats = sorted(float(row["start"]) for row in runs if row["project"] == "c")
    assert seats == [start for start in classes for _ in range(16)]
    end = weeks * 7 * DAY
    used = sum(
        int(row["VCPU"]) * max(min(float(row["end"]), end) - float(row["start"]), 0) for row in runs
    )
    assert least <= used / (128 * end) <= most
