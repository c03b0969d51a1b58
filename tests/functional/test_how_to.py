"""Follows docs/how-to.md, block by block, on a cloud with the hosts and names of `make cloud`."""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import openstack
import pytest
import yaml
from keystoneauth1 import session, token_endpoint
from keystonemiddleware import fixture
from oslo_config import cfg

from nova_fairshare import engine
from nova_fairshare.api import app
from nova_fairshare.conf import OPTIONS
from tests.functional.shell import IMAGES, NETWORKS, Shell, words
from tests.testbed.client import until
from tests.testbed.directory import serving
from tests.testbed.in_process import ledger
from tests.testbed.in_process.launch import launch
from tests.testbed.manual import recommended_with
from tests.testbed.processes import settings

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/how-to.md").read_text()
SECTIONS = dict(part.split("\n", 1) for part in re.split(r"^##+ ", PAGE, flags=re.MULTILINE)[1:])
ONLY_READS = re.compile(r" (list|show)\b")
# Dates, lengths of time, a balance that has begun to fall, and the rules and padding of a table.
CHANGING = re.compile(r"\d{4}-\d\d-\d\d(T[\d:]+Z)?|\d+[dhms]( \d+[hms])?\b|20000|19999\.?\d*|--+")


def blocks(title):
    return re.findall(r"```(\w*)\n(.*?)```", SECTIONS[title], re.DOTALL)


WITH_AN_OUTPUT = [title for title in SECTIONS if "" in dict(blocks(title))]


def steady(text):
    return " ".join(CHANGING.sub("_", text).split())


@pytest.fixture(scope="module")
def started_shell(tmp_path_factory):
    hosts = dict.fromkeys(settings.HOSTS, settings.HOST_SIZE)
    with contextlib.ExitStack() as stack:
        cloud = stack.enter_context(launch(tmp_path_factory.mktemp("how-to"), hosts))
        conf = cfg.ConfigOpts()
        conf.register_opts(OPTIONS, "fairshare")
        conf([], default_config_files=[str(cloud.folder / "nova.conf")])
        tokens = stack.enter_context(fixture.AuthTokenFixture())
        for name in ("admin", *settings.PROJECTS):
            role = "admin" if name == "admin" else "member"
            tokens.add_token_data(name, project_id=name, user_id=name, role_list=[role])
        made = Shell(cloud, stack.enter_context(serving(app.make(conf))))
        for cores in (4, 8, 16):
            made.nova().add_flavor(f"c{cores}", cores, 1024 * cores)
        yield made


@pytest.fixture
def shell(started_shell):
    """A how-to that fails halfway must not fill the cloud for the next."""
    yield started_shell
    for server in started_shell.nova().list_all(detail=False):
        started_shell.nova().delete(server["id"])


def run_block(shell, text):
    """Gives its last line, and what that printed."""
    for line in text.replace("\\\n", "").splitlines():
        printed = shell.run(line)
    return line, printed


def expect(shell, line, printed, shown):
    outputs = [printed]

    def is_as_shown():
        outputs.append(shell.run(line))
        return steady(shown) in steady(outputs[-1])

    if ONLY_READS.search(line):
        with contextlib.suppress(TimeoutError):
            until(is_as_shown, line, interval=0.5)
    assert steady(shown) in steady(outputs[-1]), f"{line}\n{outputs[-1]}"


def assert_nothing_is_left(shell):
    assert not shell.nova().list_all(detail=False)
    assert not shell.nova().call("GET", "/os-aggregates")["aggregates"]
    for listing in ("booking list", "credit grants"):
        line = f"nova-fairshare {listing} --format json"
        until(lambda line=line: not json.loads(shell.run(line)), f"an empty {listing}")
    ledger.wait_until_empty(shell.cloud)


@pytest.mark.parametrize("title", WITH_AN_OUTPUT)
def test_a_how_to_shows_what_it_says_and_cleans_up(shell, title):
    ledger.publish(shell.cloud, **recommended_with({}))
    for language, text in blocks(title):
        if language == "json":
            ledger.publish(shell.cloud, **recommended_with(json.loads(text)))
        elif language == "sh":
            line, printed = run_block(shell, text)
        else:
            expect(shell, line, printed, text)
    assert_nothing_is_left(shell)


def connection(shell, cloud):
    """The SDK's own client of Nova. This cloud has no Glance or Neutron to look names up in."""
    nova = shell.nova(cloud)
    identity = {key: value for key, value in nova.session.headers.items() if key.startswith("X-")}
    logged_in = session.Session(token_endpoint.Token(nova.url, cloud), additional_headers=identity)
    real = openstack.connection.Connection(session=logged_in, compute_endpoint_override=nova.url)
    return SimpleNamespace(
        compute=real.compute,
        image=SimpleNamespace(find_image=lambda name: SimpleNamespace(id=IMAGES[name])),
        network=SimpleNamespace(find_network=lambda name: SimpleNamespace(id=NETWORKS[name])),
    )


def test_the_sdk_waits_for_a_servers_turn(shell):
    script, clean_up = (text for _, text in blocks("The SDK"))
    ledger.publish(shell.cloud)
    other, printed = shell.nova("biology"), []
    filling = [other.wait_for(each, "ACTIVE")["id"] for each in other.create_many("c16", 3)]

    def waiting():
        assert not running.done(), running.result()
        rows = json.loads(shell.run("nova-fairshare queue list --format json"))
        return [row for row in rows if row["reason"] == "capacity"]

    with (
        mock.patch.object(openstack, "connect", lambda cloud: connection(shell, cloud)),
        ThreadPoolExecutor() as threads,
    ):
        running = threads.submit(exec, script, {"print": printed.append})
        try:
            until(waiting, "the script's server to wait")
            (request,) = ledger.rows(shell.cloud, "requests")
        finally:
            for server in filling:
                other.delete(server)
        running.result()
    assert printed == ["ACTIVE"]
    assert request["deadline"] - request["submitted_at"] == pytest.approx(7200, abs=60)
    run_block(shell, clean_up)
    assert_nothing_is_left(shell)


def test_each_client_outlasts_the_wait_that_it_asks_for():
    """These clients are not installed, so their lines are only read."""
    terraform, ansible, heat = (dict(blocks(each)) for each in ("Terraform", "Ansible", "Heat"))
    quoted = dict(re.findall(r'([\w:]+)"? += "(\w+)"', terraform["hcl"]))
    task = yaml.safe_load(ansible["yaml"])[0]["openstack.cloud.server"]
    server = yaml.safe_load(heat["yaml"])["resources"]["job"]["properties"]
    stack = words(heat["sh"])
    for hints, timeout in (
        (quoted, engine.duration(quoted["create"])),
        (task["scheduler_hints"], task["timeout"]),
        (server["scheduler_hints"], 60 * int(stack[stack.index("--timeout") + 1])),
    ):
        assert timeout == engine.duration(hints["fairshare:max_wait"]) + 600
