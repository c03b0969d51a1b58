"""From plain Nova to a queue, by the README. `make test-first-day` runs this, in order."""

import json
import re
import subprocess
import textwrap

import pytest
import sqlalchemy as sa

from nova_fairshare.db import schema
from nova_fairshare.nova_compat import definitions
from tests.testbed.client import until
from tests.testbed.processes import api, processes, settings
from tests.testbed.processes.settings import ROOT, STATE

CONF, KEY, POLICY = (STATE / name for name in ("nova.conf", "fairshare.key", "fairshare.json"))
OWN_FILTERS = "[filter_scheduler]\nenabled_filters = ComputeFilter,NUMATopologyFilter\n"

pytestmark = pytest.mark.skipif(
    not CONF.exists() or "[fairshare_database]" in CONF.read_text(),
    reason="needs `make test-first-day`",
)


@pytest.fixture(autouse=True)
def clean_cloud():
    """The cloud has no tables to clear at first, and serves only these tests."""


def init(*arguments, status=0, conf=CONF):
    command = [processes.NOVA / "nova-fairshare", "init", "--config-file", conf, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == status, done.stderr
    return done


def what_init_makes():
    keystone = api.service("identity")
    ours = [it["id"] for it in keystone.get("/services?type=fairshare").json()["services"]]
    endpoints = keystone.get("/endpoints").json()["endpoints"]
    namespaces = api.service("image").get("/v2/metadefs/namespaces").json()["namespaces"]
    return {
        "files": [each.read_text() for each in (KEY, POLICY) if each.exists()],
        "endpoints": sorted(
            (it["region_id"], it["interface"]) for it in endpoints if it["service_id"] in ours
        ),
        "namespaces": sorted(each["namespace"] for each in namespaces),
    }


def test_a_dry_run_changes_nothing_and_keeps_the_clouds_own_filters(operator, tmp_path):
    (tmp_path / "scheduler.conf").write_text(OWN_FILTERS)
    done = init("--dry-run", "--config-file", tmp_path / "scheduler.conf")
    assert "enabled_filters = ComputeFilter,NUMATopologyFilter,FairShareFilter\n" in done.stdout
    assert done.stderr.count("Would ") == 7
    assert not any(what_init_makes().values())
    assert "tables are missing" in operator("status", status=2)


def test_the_five_steps_of_the_readme():
    text = (ROOT / "README.md").read_text().partition("## Five steps")[2].partition("\n## ")[0]
    text = text.replace("/etc/nova/nova.conf", "build/cloud/nova.conf")
    blocks = re.findall(r"```sh\n(.*?) *```", text, re.DOTALL)
    _, set_up, doctor, servers, rehearsal = (textwrap.dedent(it).splitlines() for it in blocks)
    assert len(re.findall(r"^\d\. ", text, re.MULTILINE)) == 5

    def run(*lines):
        script = "\n".join([*rehearsal[:2], *lines])
        done = subprocess.run(["bash", "-ec", script], cwd=ROOT, capture_output=True, text=True)
        print(done.stdout, done.stderr)
        assert done.returncode == 0
        return done.stdout

    run(*set_up, *rehearsal[2:])
    assert "No problems" in run(*doctor)
    fill, ask, show, make_room = servers
    run(fill, ask)
    until(lambda: "capacity: " in run(show), "the server to wait")
    run(make_room)
    until(lambda: "ACTIVE" in run(show), "the server to start")


def test_init_has_made_everything_and_is_safe_to_repeat():
    made, done = what_init_makes(), init()
    assert made["endpoints"] == [(settings.REGION, it) for it in ("internal", "public")]
    assert made["namespaces"] == sorted(each["namespace"] for each in definitions.NAMESPACES)
    assert json.loads(POLICY.read_text())["groups"].keys() == {
        "admin",
        "service",
        *settings.PROJECTS,
    }
    assert (done.stdout, done.stderr.count("Kept "), what_init_makes()) == ("", 7, made)


def test_a_second_controller_is_told_what_to_copy_even_with_glance_down(tmp_path):
    (tmp_path / "nova.conf").write_text(CONF.read_text().partition("[filter_scheduler]")[0])
    with processes.stopped("glance"):
        done = init(conf=tmp_path / "nova.conf", status=1)
    for name in (KEY.name, POLICY.name):
        assert f"Copy {tmp_path / name} from the first controller" in done.stderr
    assert "Could not set up Glance's definitions" in done.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["nova.conf"]
    assert f"policy_file = {tmp_path / POLICY.name}" in done.stdout  # or it would publish none
    assert "Next" not in init(conf=tmp_path / "nova.conf", status=1).stderr


@pytest.mark.parametrize(
    "fault",
    [
        "[fairshare_database]\nconnection = sqlite:////nonexistent/db\n",
        "[fairshare_database]\nconnection = sqlite://\n"
        "[service_user]\nauth_type = none\n[placement]\nauth_type = none\n",
    ],
    ids=["no database", "no Keystone user"],
)
def test_a_failure_leaves_no_policy_and_no_lines(tmp_path, fault):
    stock = CONF.read_text().partition("[filter_scheduler]")[0]
    (tmp_path / "nova.conf").write_text(stock + fault.replace("//\n", f"///{tmp_path}/new.db\n"))
    done = init(conf=tmp_path / "nova.conf", status=1)
    assert (done.stdout, "Next" in done.stderr, (tmp_path / POLICY.name).exists()) == (
        "",
        False,
        False,
    )


def test_the_region_also_chooses_glance():
    done = init("--dry-run", "--region", "Elsewhere", status=1)
    assert re.search("Could not set up Glance's definitions: .*Elsewhere", done.stderr)


def test_tables_of_an_earlier_release_are_not_migrated(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/old.db")
    with engine.begin() as connection:
        schema.upgrade(connection, "0011")
    (tmp_path / "old.conf").write_text(f"[fairshare_database]\nconnection = {engine.url}\n")
    assert "run 'nova-fairshare db sync'" in init("--config-file", tmp_path / "old.conf").stderr
    with engine.begin() as connection:
        assert not schema.is_current(connection)
