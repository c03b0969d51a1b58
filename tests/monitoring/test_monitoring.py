"""Prometheus scrapes two queue services of a full cloud. Rules and queries come from docs/."""

import contextlib
import json
import re
import sqlite3
import time
from pathlib import Path

import prometheus_client
import pytest
import yaml

from tests.testbed.in_process import services

# isort: split
from nova_fairshare.db import actions, idle, records, shelved
from nova_fairshare.model import PREEMPTION, SHELVE, Action
from nova_fairshare.views import metrics
from nova_fairshare.views.columns import timestamp
from tests.monitoring import prometheus
from tests.monitoring.troubles import TROUBLES
from tests.testbed.client import Nova, until
from tests.testbed.in_process import ledger

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
ALERTS = EXAMPLES / "alerts.yaml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((EXAMPLES / "grafana-dashboard.json").read_text())
PANELS = [it for each in DASHBOARD["panels"] for it in each.get("panels", [each])]
POLICY = {
    "version": 1,
    "groups": {"lab": {"projects": ["a"]}},
    "pools": {
        "default": {
            "price": {"VCPU": 1},
            "time_limit": {"max": "30d"},
            "groups": {"lab": {"guarantee": {"VCPU": 2}, "limit": {"VCPU": 8}}},
            "bookings": {
                "practical": {
                    "group": "lab",
                    "count": 1,
                    "resources": {"VCPU": 2},
                    "from": timestamp(time.time() + 40 * 86400),  # after every term
                    "for": "3h",
                }
            },
        }
    },
    "credits": {
        "users": {"*": {"in_use": 100}},
        "groups": {"*": {"budget": {"amount": 50000, "refill": "yearly", "charge": "hour"}}},
    },
}


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    """Two projects fill it, and two servers wait. Its queue service is then stopped.

    Of the 8 cores, lab's fair share is its guarantee of 2 and half of the rest.
    """
    hosts = {"h1": {"VCPU": 8, "MEMORY_MB": 16384}}
    cloud = services.Cloud(tmp_path_factory.mktemp("cloud"), hosts, policy=POLICY)
    admin = Nova(cloud.url)
    for cores in (2, 6):
        admin.add_flavor(f"c{cores}", cores, 512 * cores)
    alice, bob = admin.acting_as("a"), admin.acting_as("b")
    alice.boot("c2")
    bob.boot("c6")
    for server in alice.create_many("c2", 2):
        alice.wait_for_reason(server, "capacity")
    until(lambda: [it["stage"] for it in ledger.rows(cloud, "terms")] == ["running"] * 2, "terms")
    until(lambda: ledger.rows(cloud, "outlooks"), "a forecast")
    ledger.wait_for_passes(cloud)
    cloud.stop_queue()
    yield cloud
    cloud.start_queue()
    cloud.stop()


@pytest.fixture(scope="module")
def server(cloud, tmp_path_factory):
    exporters = [
        prometheus_client.start_http_server(0, "127.0.0.1", metrics.registry(cloud.queue.db, it))[0]
        for it in ("leader", "standby")
    ]
    targets = [f"127.0.0.1:{each.server_port}" for each in exporters]
    with prometheus.scraping(tmp_path_factory.mktemp("prometheus"), targets) as started:
        yield started
    for each in exporters:
        each.shutdown()


@pytest.fixture(scope="module")
def scrape(cloud, server):
    """Has Prometheus see the healthy cloud with these changes. Gives all its series."""
    live, healthy = sqlite3.connect(cloud.folder / "api.db"), sqlite3.connect(":memory:")

    def with_changes(*changes):
        def change(db):
            now = time.time()
            records.set_control(db, leader="leader", lease_until=now + 30, tallied_at=now)
            for each in changes:
                each(db)

        healthy.backup(live)
        cloud.queue.db.exclusively(change)
        server.scrape()
        return server.series()

    with contextlib.closing(live), contextlib.closing(healthy):
        live.backup(healthy)
        yield with_changes
        healthy.backup(live)


@pytest.fixture(scope="module")
def healthy(scrape):
    return scrape()


def assert_labelled(found, template):
    """Each series has every label that the text names, and does not repeat per instance."""
    wanted = set(re.findall(r"(?:\{\{|labels\.)(\w+)", template))
    assert found
    for labels, _ in found:
        assert wanted <= labels.keys() and "instance" not in labels


def test_no_alert_fires_on_a_healthy_cloud(healthy, tmp_path):
    prometheus.assert_fired(tmp_path, ALERTS, healthy, healthy, [])


def test_an_alert_fires_when_no_service_answers(healthy, tmp_path):
    prometheus.assert_fired(tmp_path, ALERTS, healthy, {}, ["FairShareNoLeader"])


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_an_alert_fires_on_its_trouble_and_no_other_does(rule, healthy, scrape, server, tmp_path):
    assert rule["alert"] in TROUBLES, "troubles.py has no case for this rule"
    troubled = scrape(TROUBLES[rule["alert"]])
    assert_labelled(server.query(rule["expr"]), rule["annotations"]["summary"])
    prometheus.assert_fired(tmp_path, ALERTS, healthy, troubled, [rule["alert"]])


def shown(server, target, pool=".*"):
    return server.query(target["expr"].replace("$pool", pool))


class TestTheDashboard:
    @pytest.fixture(scope="class", autouse=True)
    def all_troubles(self, healthy, scrape):
        victim = Action("p", "s", "b", PREEMPTION, SHELVE, "lab is owed its guarantee", time.time())
        unused = idle.Watch("i", "b", 0, 0, 0, stage=idle.IDLE)
        scrape(
            *TROUBLES.values(),
            lambda db: actions.insert(db, victim),
            lambda db: db.execute(idle.table.insert().values(vars(unused))),
            lambda db: shelved.add(db, "old", "b", "time_limit"),
        )

    @pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
    def test_every_query_returns_data(self, panel, server):
        assert panel["targets"]
        name = panel["fieldConfig"]["defaults"].get("displayName", "")
        for target in panel["targets"]:
            assert_labelled(shown(server, target), target["legendFormat"] + name)
            assert "$pool" not in target["expr"] or not shown(server, target, "another")

    def test_every_variable_has_choices(self, server):
        queries = [it["query"] for it in DASHBOARD["templating"]["list"] if it["type"] == "query"]
        assert queries
        for query in queries:
            metric, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
            assert server.query(f'{metric}{{{label}!=""}}')

    @pytest.mark.parametrize(
        ("title", "label", "figures"),
        [
            ("Use of each pool", "resource", {"VCPU": 1, "MEMORY_MB": 0.25, "DISK_GB": 0.001}),
            ("Waiting servers by reason", "reason", {"capacity": 2}),
            ("Largest shares", "group", {"lab": 0.25, "b": 0.75}),
            ("Above their fair share", "group", {"b": 6 / 8 - 3 / 8}),
            ("Waiting, and below their fair share", "group", {"lab": 5 / 8 - 2 / 8}),
            ("Use of limits", "group", {"lab": 0.25}),
            ("Use of caps", "name", {"a-user": 0.02, "b-user": 0.06}),
            ("Terms by stage", "stage", {"stopped": 1, "notice": 1}),
            ("Bookings and drains", "state", {"waiting": 1}),
        ],
    )
    def test_the_figures_are_the_clouds_although_two_services_report_them(
        self, server, title, label, figures
    ):
        (panel,) = (each for each in PANELS if each["title"] == title)
        found = shown(server, panel["targets"][0])
        assert {labels[label]: value for labels, value in found} == pytest.approx(figures)

    def test_every_metric_is_on_it(self, server):
        names = {each.partition("{")[0] for each in server.series()}
        assert names - set(re.findall(r"fairshare_\w+", json.dumps(PANELS))) == set()
