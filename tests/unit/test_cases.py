"""The worked examples of the rules, through `nova-fairshare plan`."""

import json
from collections import Counter
from pathlib import Path

import pytest

CASES = [
    pytest.param(case, id=f"{path.stem}: {case['name']}")
    for path in sorted((Path(__file__).parents[1] / "cases").glob("*.json"))
    for case in json.loads(path.read_text())
]


def part_of(got, want):
    if not isinstance(want, dict):
        return got
    return {key: part_of(got.get(key), each) for key, each in want.items()}


@pytest.mark.parametrize("case", CASES)
def test_case(plan, case):
    done = plan(case["policy"], case["snapshot"])
    expected = case["expect"]
    if "error" in expected:
        assert (done.status, done.out) == (2, "")
        assert expected["error"] in done.err
        return

    result = json.loads(done.out)
    projects = {
        request["id"]: request["project"] for request in case["snapshot"].get("waiting", ())
    }
    answered = [each["id"] for key in ("start", "wait", "refuse") for each in result[key]]
    assert sorted(answered) == sorted(projects)
    starts = result["start"]
    whole = {
        "start": [each["id"] for each in starts],
        "started": Counter(projects[each["id"]] for each in starts for _ in each["hosts"]),
        "refuse": {each["id"]: each["reason"] for each in result["refuse"]},
        "reservations": {each["for"]: sorted(each["hosts"]) for each in result["reservations"]},
        "preempt": sorted(each["id"] for each in result["preempt"]),
        "move": {each["id"]: each["to"] for each in result["move"]},
        "expire": sorted(each["id"] for each in result["expire"]),
    }
    partial = {
        "pool": {each["id"]: each["pool"] for each in starts},
        "hosts": {each["id"]: sorted(each["hosts"]) for each in starts},
        "wait": {each["id"]: each["reason"] for each in result["wait"]},
        "pools": result["pools"],
        "time_limit": {each["id"]: each["time_limit"] for each in starts},
        "expected_in": {each["id"]: each["expected_in"] for each in result["wait"]},
    }
    for key, want in expected.items():
        assert (whole[key] if key in whole else part_of(partial[key], want)) == want
