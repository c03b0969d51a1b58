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


@pytest.mark.parametrize("case", CASES)
def test_case(plan, case):
    done = plan(case["policy"], case["snapshot"])
    expected = case["expect"]
    if "error" in expected:
        assert (done.status, done.out) == (2, "")
        assert expected["error"] in done.err
        return

    result = json.loads(done.out)
    projects = {request["id"]: request["project"] for request in case["snapshot"]["waiting"]}
    answered = [each["id"] for key in ("start", "wait", "refuse") for each in result[key]]
    assert sorted(answered) == sorted(projects)
    starts = result["start"]
    whole = {
        "start": [each["id"] for each in starts],
        "started": Counter(projects[each["id"]] for each in starts for _ in each["hosts"]),
        "refuse": {each["id"]: each["reason"] for each in result["refuse"]},
    }
    partial = {
        "pool": {each["id"]: each["pool"] for each in starts},
        "hosts": {each["id"]: sorted(each["hosts"]) for each in starts},
        "wait": {each["id"]: each["reason"] for each in result["wait"]},
    }
    for key, want in expected.items():
        got = whole[key] if key in whole else {name: partial[key].get(name) for name in want}
        assert got == want
