"""Times the commands, the API's calls and a scrape of the metrics, on MariaDB with a long queue.

The tables are filled directly, and Nova's have only what names need. One project has the same 100
servers waiting at each size. The reference is the time to read every waiting request.

usage: python -m tests.bench.commands [HOSTS ...]
"""

import contextlib
import gc
import io
import itertools
import json
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import prometheus_client
import sqlalchemy as sa
import webob
from keystonemiddleware import fixture
from oslo_config import cfg

from nova_fairshare import engine
from nova_fairshare.api import app, costly
from nova_fairshare.cmd import main as command
from nova_fairshare.conf import OPTIONS
from nova_fairshare.db import database, outlooks, records, requests, schema, tables, terms
from nova_fairshare.ledger import last_round, packed, pages
from nova_fairshare.ledger.facts import Rows
from nova_fairshare.ledger.host_rows import HostRows
from nova_fairshare.model import (
    Allocation,
    Eligible,
    GroupTotals,
    Host,
    Kinds,
    Need,
    Outlook,
    Request,
)
from nova_fairshare.nova_compat import flavor_client
from nova_fairshare.views import flavors, metrics
from tests.bench.usage import mariadb
from tests.testbed.directory import Keystone, id_of

OWN = 100
HOST = {"VCPU": 64, "MEMORY_MB": 262144, "DISK_GB": 4000}
SERVER = {"VCPU": 6, "MEMORY_MB": 4096, "DISK_GB": 20}
REASON = "capacity: no room for 6 VCPU, 4096 MEMORY_MB, 20 DISK_GB in default"
POLICY = {
    "version": 1,
    "pools": {"default": {"price": {"VCPU": 1}, "time_limit": {"default": "2d", "max": "7d"}}},
    "credits": {"groups": {"*": {"budget": {"amount": 10**6, "charge": "hour"}}}},
}
NOVA = (
    "build_requests (instance_uuid CHAR(36) PRIMARY KEY, project_id VARCHAR(255), "
    "instance MEDIUMTEXT, INDEX (project_id))",
    "instance_mappings (instance_uuid CHAR(36) PRIMARY KEY, project_id VARCHAR(255), cell_id INT)",
    "cell_mappings (id INT, database_connection TEXT)",
    "instances (uuid CHAR(36) PRIMARY KEY, project_id VARCHAR(255), display_name VARCHAR(255), "
    "deleted INT, INDEX (project_id))",
)


def server(number):
    return str(uuid.UUID(id_of(f"server-{number}")))


FIRST, NEXT_WEEK = server(0), time.strftime("%Y-%m-%d", time.gmtime(time.time() + 7 * 86400))
COMMANDS = (
    "status",
    "status --project p0",
    "status --reason limit",
    "status --format json",
    "queue list --project p0",
    "queue list",
    f"explain {FIRST}",
    "explain vm-0",
    f"queue release {FIRST}",
    "credit show",
    f"servers --project {id_of('p0')}",
    "servers",
    f"extend {server(-1)} --for HOURS",
    f"drain h0 --from {NEXT_WEEK} --for 1h",
    "booking list",
    "preemptions",
    "snapshot",
)
CALLS = (
    ("user", "GET /v1/queue"),
    ("user", f"GET /v1/queue/{FIRST}"),
    ("user", "GET /v1/queue/vm-0"),
    ("user", "GET /v1/servers"),
    ("user", "GET /v1/shares"),
    ("user", "GET /v1/credits"),
    ("user", "GET /v1/bookings"),
    ("user", "GET /v1/flavors"),
    ("admin", "GET /v1/queue?all_projects=1"),
    ("admin", "GET /v1/queue?all_projects=1&group=p0"),
    ("admin", "GET /v1/servers?all_projects=1"),
    ("admin", "GET /v1/shares"),
    ("admin", "GET /v1/credits?all_projects=1"),
    ("admin", "GET /v1/warnings"),
    ("admin", f"POST /v1/queue/{FIRST}/release"),
)


def insert(connection, table, rows):
    for at in range(0, len(rows), 2000):
        connection.execute(table.insert(), rows[at : at + 2000])


def insert_into_nova(connection, name, rows):
    insert(connection, sa.table(name, *map(sa.column, rows[0])), rows)


def store_pages(connection, running, waiting):
    """As a round would have."""
    hosts, on_host = {it.name: it for it in records.select(connection, Host)}, defaultdict(list)
    for each in running:
        on_host[each.host].append(each)
    rows = HostRows()
    rows.update(hosts, on_host)
    queue = sorted(
        packed.request(it.id, it.need.project, it.need.user, "0", it.submitted_at) for it in waiting
    )
    facts = SimpleNamespace(
        rows=Rows(rows.hosts.ordered, queue, rows.servers.ordered, {"0": waiting[-1]}),
        kinds=Kinds({waiting[-1].id: "small"}),
        requests=[],
        allocations=[],
        unowned={},
    )
    pages.Writer(connection).compare(last_round.parts(facts)).write(connection)


def judged(hosts):
    """What nova-scheduler would say of 20 flavors, half of which suit only half of the hosts."""
    names = sorted(f"h{n}" for n in range(hosts))
    listed = [
        {"id": str(n), "name": f"c{n}", "specs": {}, "hardware": {}, "hosts": n % 2}
        | {"resources": {"VCPU": n, "MEMORY_MB": 2048 * n, "DISK_GB": 20}}
        for n in range(1, 21)
    ]
    return {"flavors": listed, "host_sets": [names, names[::2]]}


def fill(connection, keystone, hosts):
    """Each host runs ten servers with terms, and ten more wait for it. A project has 100."""
    count, now = 10 * hosts, time.time()
    projects = [keystone.add("projects", f"p{n}") for n in range(count // OWN)]
    users = [keystone.add("users", f"u{n}") for n in range(5 * len(projects))]

    def owner(number):
        return projects[number % len(projects)], users[number % len(users)]

    names = tuple(f"h{n}" for n in range(hosts))
    used = {name: 10 * amount for name, amount in SERVER.items()}
    running = [
        Allocation(
            server(-n),
            names[n // 10],
            *owner(n),
            SERVER,
            ends_at=now + 1e5 + n - 1,
            at_end="shelve",
        )
        for n in range(1, count)
    ]
    waiting = [
        Request(
            server(n), [server(n)], Need(*owner(n), SERVER, 6, 4096), now - count + n, now + 1e5
        )
        for n in range(count)
    ]
    ahead = defaultdict(dict)
    for n, each in enumerate(waiting):
        place = outlooks.Ahead(count - n, "default", round(now + n), "small")
        ahead[each.need.project][each.id] = list(place)
    policy = engine.Policy(engine.encode(POLICY))
    described = [
        {"id": it.consumer, "project": it.project, "host": it.host, "resources": SERVER}
        for it in running
    ]
    cloud = {"hosts": [{"name": name, "capacity": HOST} for name in names], "servers": described}
    plan = policy.plan(engine.encode({"version": 1, **cloud}))
    pool, holders = plan["pools"]["default"], plan["credits"]["groups"]

    records.insert(
        connection, Host, [Host(it, FIRST, it, [], True, HOST, {}, used) for it in names]
    )
    records.insert(connection, Allocation, running)
    on_course = {"stage": terms.TermStage.RUNNING, "next_at": now + 1e4}
    given = (
        terms.Term(
            it.consumer, "time_limit", it.project, "shelve", 60, ends_at=it.ends_at, **on_course
        )
        for it in running
    )
    insert(connection, tables.terms, list(map(terms._to_row, given)))
    records.insert(connection, Outlook, [Outlook(*each) for each in ahead.items()])
    figures = [GroupTotals("pools", "default", *each) for each in pool["groups"].items()]
    figures += (GroupTotals("groups", "", *each) for each in holders.items())
    records.insert(connection, GroupTotals, figures)
    rows = [requests._to_row(it) | {"reason": REASON, "sealed": b"x" * 1000} for it in waiting]
    insert(connection, tables.requests, rows)
    records.set_notes(
        connection,
        kinds=Kinds({}, {"small": Eligible(names, SERVER)}).to_json(),
        shares={"default": {name: [1 / len(projects), OWN, 0] for name in projects}},
        running={"groups": dict.fromkeys(projects, 10**6)},
    )
    records.set_control(
        connection,
        policy=policy.text,
        policy_digest=policy.digest,
        capacity={"default": pool["capacity"]},
        totals={"default": {key: pool[key] for key in ("hosts", "used", "held", "unlent")}},
        tallied_at=now,
    )

    store_pages(connection, running, waiting)

    def instance(number):
        return json.dumps({"nova_object.data": {"display_name": f"vm-{number}", "": "x" * 1000}})

    for definition in NOVA:
        connection.exec_driver_sql(f"CREATE TABLE {definition}")
    unbuilt = [
        {"instance_uuid": it.id, "project_id": it.need.project, "instance": instance(n)}
        for n, it in enumerate(waiting)
    ]
    insert_into_nova(connection, "build_requests", unbuilt)
    built = [
        {"uuid": it.consumer, "project_id": it.project, "display_name": "job", "deleted": 0}
        for it in running
    ]
    insert_into_nova(connection, "instances", built)
    connection.exec_driver_sql("INSERT instance_mappings SELECT uuid, project_id, 1 FROM instances")
    cell = {"id": 1, "database_connection": "{scheme}://{username}@/{path}?{query}"}
    insert_into_nova(connection, "cell_mappings", [cell])


def timed(work):
    """Up to five tries in a second."""
    times = []
    while len(times) < 5 and sum(times) < 1:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return times


def rows_read(connection):
    counters = connection.exec_driver_sql("SHOW GLOBAL STATUS LIKE 'Rows_read'")
    return int(counters.one()[1])


def measure(folder, url, keystone, hosts):
    with sa.create_engine(url).begin() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE hosts{hosts} CHARACTER SET utf8")
    url = url.replace("/test?", f"/hosts{hosts}?charset=utf8&")
    path = folder / "nova.conf"
    databases = "".join(f"[{it}]\nconnection = {url}\n" for it in ("api_database", "database"))
    path.write_text(databases + keystone.settings)
    conf = cfg.ConfigOpts()
    conf.register_opts(OPTIONS, "fairshare")
    conf([], default_config_files=[str(path)])
    db = database.Database(conf)
    db.write(schema.upgrade)
    with sa.create_engine(url).begin() as connection:
        fill(connection, keystone, hosts)
    said = judged(hosts)
    application, registry = app.make(conf), metrics.registry(db, "bench")

    hours = itertools.count(48)  # more each time, or an extension would have nothing to decide

    def run(line):
        line = line.replace("HOURS", f"{next(hours)}h") if "HOURS" in line else line
        pages._known = {}  # as in a new process
        with (
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()) as errors,
        ):
            status = command.run(["--config-file", str(path), *line.split()])
        assert (status, errors.getvalue()) == (0, ""), errors.getvalue()

    def call(token, line):
        method, address = line.split()
        request = webob.Request.blank(address, method=method, headers={"X-Auth-Token": token})
        answer = request.get_response(application)
        assert answer.status_code == 200, answer.text

    def cost(work):
        """In seconds, and in rows that MariaDB has read, which other load does not change."""
        before = db.read(rows_read)
        times = timed(work)
        return min(times), (db.read(rows_read) - before) // len(times)

    program = [Path(sys.executable).with_name("nova-fairshare"), "--config-file", path, "explain"]
    yield "(read every waiting request)", cost(lambda: db.read(requests.select_all))
    yield "explain ID, as a process", cost(lambda: subprocess.check_output([*program, FIRST]))
    for line in COMMANDS:
        yield line, cost(lambda line=line: run(line))
    scheduler = SimpleNamespace(of_project=lambda _: said)
    with (
        mock.patch.object(flavor_client, "FlavorClient", return_value=scheduler),
        mock.patch.object(costly, "MAX_SECONDS", 0),
        mock.patch.object(costly.Costly, "begin"),  # timed by itself, below
    ):
        for token, line in CALLS:
            yield f"{token}: {line}", cost(lambda token=token, line=line: call(token, line))
    question = db.read(lambda it: flavors.Question(it, said, id_of("p0"), "u"))
    yield "(the flavors' estimates)", cost(lambda: question.ask(with_estimates=True))
    yield "metrics", cost(lambda: prometheus_client.generate_latest(registry))


def main():
    gc.set_threshold(command.YOUNG_OBJECTS)
    sizes, costs = [int(each) for each in sys.argv[1:]] or [10, 1000, 10_000], defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        mariadb(Path(folder)) as url,
        Keystone().running() as keystone,
        fixture.AuthTokenFixture() as tokens,
    ):
        tokens.add_token_data("user", project_id=id_of("p0"), user_id="u", role_list=["member"])
        tokens.add_token_data("admin", project_id="admin", user_id="admin", role_list=["admin"])
        for hosts in sizes:
            for what, cost in measure(Path(folder), url, keystone, hosts):
                costs[re.sub("[-0-9a-f]{32,}", "ID", what)].append(cost)
    reference = next(iter(costs.values()))[-1][0]
    heads = "".join(f"{f'{hosts:,} hosts':>21}" for hosts in sizes)
    print(f"{'Seconds, and rows read':46}{heads}   of the reference")
    for what, row in costs.items():
        cells = "".join(f"{seconds:12.3f}{rows:9,}" for seconds, rows in row)
        print(f"{what:46}{cells}{row[-1][0] / reference:12.3f}")


if __name__ == "__main__":
    main()
