"""The nova-fairshare command."""

import json
import stat
import subprocess
import sys

import pytest

from nova_fairshare import engine

POLICY = json.dumps(
    {
        "version": 1,
        "groups": {"géologie": {"projects": ["a"]}},
        "pools": {"default": {"groups": {"géologie": {"limit": {"VCPU": 4}}}}},
    },
    indent=2,
    ensure_ascii=False,
)
SNAPSHOT = {
    "version": 1,
    "hosts": [{"name": "h1", "capacity": {"VCPU": 8}}],
    "waiting": [
        {"id": "r1", "project": "a", "resources": {"VCPU": 2}, "count": 2, "waited": 2},
        {"id": "r2", "project": "a", "resources": {"VCPU": 4}},
    ],
}


def test_plan_prints_tables(plan):
    out = plan(POLICY.encode(), SNAPSHOT, "table").out
    assert "| r1      | default | h1 x 2 |" in out
    assert "| r2      | limit  | géologie would pass its limit of 4 VCPU in default |" in out
    assert "géologie | 1 | 4 VCPU | 4 VCPU | 50.0% of VCPU | 50.0% | 1 | none | 0.5 |" in " ".join(
        out.split()
    )


@pytest.mark.parametrize(
    "saved",
    [
        POLICY.encode("utf-8-sig"),
        POLICY.replace("\n", "\r\n").encode("utf-8-sig"),
        POLICY.replace("VCPU", "vcpu").replace(": 4", ": 4.0").encode(),
    ],
)
def test_a_policy_reads_the_same_however_it_was_saved(plan, saved):
    clean = plan(POLICY.encode(), SNAPSHOT)
    assert clean.status == 0
    assert plan(saved, SNAPSHOT) == clean


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (POLICY.encode("utf-16"), "not UTF-8 text"),
        (POLICY.encode("cp1252"), "line 4, column 6: not valid JSON in UTF-8"),
        (b"[" * 100_000, "maximum parsing depth"),
        (b" " * (engine.MAX_POLICY_BYTES + 1), "larger than the limit of 8 MiB"),
    ],
    ids=["utf-16", "cp1252", "nested", "large"],
)
def test_an_unreadable_policy_names_the_file_and_the_cause(plan, saved, cause):
    done = plan(saved, SNAPSHOT)
    assert (done.status, done.out) == (2, "")
    assert "policy.json: " in done.err
    assert cause in done.err


def test_a_bad_snapshot_names_the_file_the_place_and_the_cause(plan):
    done = plan(POLICY.encode(), SNAPSHOT | {"servers": [{"id": "s"}]})
    assert done.status == 2
    assert done.err.endswith("snapshot.json: servers[0].project: is required\n")


def test_a_snapshot_gives_the_ids_of_the_names_in_a_policy(plan):
    named = POLICY.replace('"a"', '"Rock Lab"').encode()
    snapshot = SNAPSHOT | {"names": {"projects": {"Rock Lab": "a"}}}
    assert plan(named, snapshot) == plan(POLICY.encode(), SNAPSHOT) != plan(named, SNAPSHOT)


def test_check(command, tmp_path):
    path = tmp_path / "policy.json"
    assert command("check", path).err == f"nova-fairshare: {path}: No such file or directory\n"
    assert command("check", tmp_path).status == 2
    path.write_text(POLICY, encoding="utf-8")
    assert command("check", path).out == f"{path}: valid; pools: default\n"


def test_check_loads_neither_nova_nor_the_database(tmp_path):
    (tmp_path / "policy.json").write_bytes(engine.EMPTY)
    program = (
        "import sys; from nova_fairshare.cmd import main; main.run(['check', 'policy.json']);"
        "print({'nova', 'sqlalchemy', 'oslo_config'} & set(sys.modules))"
    )
    out = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert out == "policy.json: valid; pools: default\nset()\n"


def test_packing_weigher_loads_no_database_code():
    program = "import sys, nova_fairshare.weights; print('nova_fairshare.db' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-W", "ignore", "-c", program]) == b"False\n"


def test_a_key_is_private_and_never_replaced(command, tmp_path):
    path = tmp_path / "fairshare.key"
    assert command("key", "create", path).status == 0
    key = path.read_bytes()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "File exists" in command("key", "create", path).err
    assert path.read_bytes() == key


def test_plan_shows_terms_estimates_and_the_servers_whose_time_is_over(plan):
    policy = {"version": 1, "pools": {"default": {"time_limit": {"default": "2h"}}}}
    running = {"project": "a", "host": "h1", "resources": {"VCPU": 3}}
    snapshot = SNAPSHOT | {
        "servers": [running | {"id": "s1", "ends_in": 9000}, running | {"id": "s2", "ends_in": 0}],
        "waiting": [
            {"id": "big", "project": "b", "resources": {"VCPU": 8}, "waited": 90000},
            {"id": "small", "project": "c", "resources": {"VCPU": 1}, "time_limit": 600},
        ],
    }
    out = " ".join(plan(policy, snapshot, "table").out.split())
    assert "| small | default | h1 | 10m 0s | shelve |" in out
    assert "reserved for it | in 2h 30m |" in out
    assert "| big | default | h1 | in 2h 30m |" in out
    assert "| s2 | shelve |" in out
