"""`nova-fairshare plan` on a live cloud's snapshot says what a new policy would change."""

import copy
import json

import pytest

from nova_fairshare import engine
from nova_fairshare.policy import renames
from tests.testbed.directory import id_of

PHYSICS, CHEMISTRY, NEW = map(id_of, ("physics", "chemistry", "new-lab"))
BUDGET = {"budget": {"amount": 5000, "charge": "hour"}}
LIVE = {
    "version": 1,
    "groups": {"phys": {"projects": [PHYSICS]}, "chem": {"projects": [CHEMISTRY]}},
    "pools": {
        "default": {"price": {"VCPU": 1}, "history": {}, "groups": {"chem": {"limit": {"VCPU": 8}}}}
    },
    "credits": {"groups": {"chem": BUDGET}},
}
BOOKING = {"id": "b", "group": "chem", "count": 1, "resources": {"VCPU": 2}, "for": 3600}
SNAPSHOT = {
    "version": 1,
    "now": 1_800_000_000,
    "hosts": [{"name": "h", "capacity": {"VCPU": 32}}],
    "servers": [
        {"id": name, "project": project, "host": "h", "resources": {"VCPU": 4}}
        for name, project in (("sim", PHYSICS), ("dft", CHEMISTRY))
    ],
    "waiting": [{"id": "first", "project": NEW, "resources": {"VCPU": 4}}],
    "spent": {"groups": {"chem": 15}},
    "history": {"default": {"chem": {"VCPU": 20}}},
    "deficits": {"age": 0, "pools": {"default": {"chem": [50, 0.1, 0.1, 0.1]}}},
    "bookings": [BOOKING | {"pool": "default", "from": "2027-03-01T09:00Z"}],
    "names": {"projects": {"physics": PHYSICS, "chemistry": CHEMISTRY, "new-lab": NEW}},
    "policy": LIVE,
}


@pytest.fixture
def policy():
    return copy.deepcopy(LIVE)


@pytest.fixture
def changes(plan):
    def find(policy):
        done = plan(policy, SNAPSHOT)
        assert done.status == 0, done.err
        return {key: rows for key, rows in json.loads(done.out)["changes"].items() if rows}

    return find


def renamed(text, **more):
    policy = json.loads(json.dumps(LIVE).replace('"chem"', json.dumps(text)))
    policy["groups"][text] |= more
    return policy


def test_the_live_policy_changes_nothing(plan, changes):
    assert changes(LIVE) == {}
    assert plan(LIVE, SNAPSHOT, "table").out.startswith("The policy changes nothing")


def test_a_new_lab_is_tried_by_its_projects_name_and_a_slip_is_named(plan, policy, changes):
    policy["groups"]["lab"] = {"projects": ["New-Lab", "old-lab"]}
    policy["pools"]["default"]["groups"]["lab"] = {"limit": {"VCPU": 2}}
    done = plan(policy, SNAPSHOT)
    assert [each["id"] for each in json.loads(done.out)["refuse"]] == ["first"]
    assert ("no project 'old-lab'" in done.err, "New-Lab" in done.err) == (True, False)
    assert [it["new"] for it in changes(policy)["moves"] if it["project"] == NEW] == [["lab"]]


def test_ends_limits_and_credits_that_change_are_listed(plan, policy, changes):
    policy["pools"]["default"]["groups"] = {
        "chem": {"limit": {"VCPU": 4}},
        "phys": {"time_limit": {"max": "2d", "at_end": "delete"}},
    }
    policy["credits"]["groups"]["chem"]["budget"]["amount"] = 10
    found = changes(policy)
    assert found["ends"] == [
        {"id": "sim", "project": PHYSICS, "ends_in": 2 * 86400, "at_end": "shelve"}
    ]
    assert [(it["group"], it["setting"]) for it in found["settings"]] == [
        ("chem", "limit"),
        ("phys", "time_limit"),
    ]
    assert [(it["setting"], it["old"], it["new"]) for it in found["credits"]] == [
        ("balance", 4985, -5),
        ("budget", 5000, 10),
    ]
    shown = " ".join(plan(policy, SNAPSHOT, "table").out.split())
    assert "| sim | physics | in 2d 0h | shelve |" in shown
    assert "| default | chem | limit | VCPU=8 | VCPU=4 |" in shown


def test_an_empty_budget_and_the_settings_of_everyone_else_are_changes(plan, policy, changes):
    policy["credits"]["groups"]["chem"]["budget"] |= {
        "amount": 10,
        "when_empty": "shelve",
        "grace": 60,
    }
    policy["pools"]["default"]["groups"]["*"] = {"user_limit": {"VCPU": 0}}
    found = changes(policy)
    assert found["ends"] == [{"id": "dft", "project": CHEMISTRY, "ends_in": 60, "at_end": "shelve"}]
    assert {"when_empty", "grace"} <= {each["setting"] for each in found["credits"]}
    assert ("*", "user_limit") in {(it["group"], it["setting"]) for it in found["settings"]}
    assert "differs only" in plan(LIVE | {"description": "new"}, SNAPSHOT, "table").out


def test_a_project_that_has_left_its_group_keeps_its_own_books():
    for projects, carried in (([NEW], {NEW: "lab"}), ([], {})):
        groups = {"lab": {"projects": projects, "was": NEW}}
        assert renames.of(engine.Policy(engine.encode({"version": 1, "groups": groups}))) == carried


def test_a_rename_is_not_guessed_and_was_carries_everything_over(plan, changes):
    done = plan(renamed("molecules"), SNAPSHOT)
    assert 'credits and bookings without an owner. Add "was": "chem"' in done.err
    assert [each["at_risk"] for each in json.loads(done.out)["bookings"]] == [True]

    done = plan(renamed("molecules", was="chem"), SNAPSHOT)
    (booking,) = json.loads(done.out)["bookings"]
    assert ("owner" in done.err, booking["group"], booking["at_risk"]) == (
        False,
        "molecules",
        False,
    )
    result, before = json.loads(done.out), json.loads(plan(LIVE, SNAPSHOT).out)
    for part in (lambda it: it["credits"], lambda it: it["pools"]["default"]):
        assert part(result)["groups"]["molecules"] == part(before)["groups"]["chem"]
    assert result["pools"]["default"]["groups"]["molecules"]["deficit"] > 0
    assert changes(renamed("molecules", was="chem")) == {}


def test_deleting_a_group_is_said_to_free_its_project(plan, policy):
    del policy["groups"]["chem"], policy["pools"]["default"]["groups"], policy["credits"]
    shown = " ".join(plan(policy, SNAPSHOT, "table").out.replace("|", " ").split())
    assert "chemistry chem chemistry a top-level group of its own, with no budget and no" in shown


@pytest.mark.parametrize("names", [None, "x", [], [1], {"projects": {"physics": []}}])
def test_odd_names_in_a_snapshot_are_no_crash(plan, names):
    assert plan(LIVE, SNAPSHOT | {"names": names}, "table").status in (0, 2)


def test_simulate_takes_a_projects_name_from_the_snapshot(command, policy, tmp_path):
    policy["groups"]["lab"] = {"projects": ["new-lab"]}
    files = {"policy": json.dumps(policy), "snapshot": json.dumps(SNAPSHOT)}
    files["trace"] = f"submit,lifetime,project,VCPU\n0,60,{NEW},1\n"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = command("simulate", "--format=json", *(f"--{it}={tmp_path / it}" for it in files))
    assert json.loads(done.out)["groups"]["lab"]["started"] == 1
