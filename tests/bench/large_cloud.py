"""Nova's and Placement's real tables on a MariaDB of their own, filled with a large, full cloud.

Servers end and start by the writes that Nova would make, since no compute node exists.
"""

import contextlib
import datetime
import getpass
import json
import os
import random
import socket
import subprocess
import sys
import time
import uuid

import sqlalchemy as sa

from tests.bench import nova_objects
from tests.testbed import config
from tests.testbed.client import until

LONG_AGO = datetime.datetime(2020, 1, 1)
CLASSES = {"VCPU": 0, "MEMORY_MB": 1, "DISK_GB": 2}  # their ids in Placement
HOST = {"VCPU": 64, "MEMORY_MB": 262144, "DISK_GB": 4000}
SERVER = {"VCPU": 6, "MEMORY_MB": 4096, "DISK_GB": 20}
SIZES = [(cores, cores * each) for cores in (6, 7, 8, 10) for each in (1024, 2048, 4096)]
DATABASES = ("api", "cell0", "cell1", "placement", "old", "new")
SERVE_PLACEMENT = """
import sys, threading
from oslo_config import cfg
from placement import conf, db_api, deploy
from tests.testbed.in_process import plumbing
settings = cfg.ConfigOpts()
conf.register_opts(settings)
settings([], default_config_files=[sys.argv[1]])
db_api.configure(settings)
print(plumbing.serve(deploy.loadapp(settings)), flush=True)
threading.Event().wait()
"""


def name(kind, number):
    return str(uuid.UUID(int=kind << 64 | number, version=4))


def now():
    return datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None)


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def mariadb(folder):
    """Gives the URL of a database by its name."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--no-defaults", f"--datadir={folder}/mariadb", f"--user={getpass.getuser()}"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    quiet["env"] = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin"}
    subprocess.run(["mariadb-install-db", *options, "--skip-test-db"], check=True, **quiet)
    password = uuid.uuid4().hex
    (folder / "init.sql").write_text(
        f"CREATE USER bench@'127.0.0.1' IDENTIFIED BY '{password}';\n"
        "GRANT ALL ON *.* TO bench@'127.0.0.1';\n"
        + "".join(f"CREATE DATABASE {each} CHARACTER SET utf8;\n" for each in DATABASES)
    )
    options += [f"--port={port}", "--bind-address=127.0.0.1", "--socket=mariadb.sock"]
    options += ["--innodb-flush-log-at-trx-commit=2", "--innodb-buffer-pool-size=2G"]
    options += ["--skip-name-resolve", f"--init-file={folder}/init.sql"]

    def url(database):
        return f"mysql+pymysql://bench:{password}@127.0.0.1:{port}/{database}?charset=utf8"

    def is_up():
        with contextlib.suppress(sa.exc.OperationalError):
            return sa.create_engine(url("new")).connect().close() or True

    with running("mariadbd", *options, **quiet):
        until(is_up, "MariaDB")
        yield url


@contextlib.contextmanager
def started(folder):
    with mariadb(folder) as url:
        text = config.PLACEMENT.format(folder=folder)
        conf = folder / "placement.conf"
        conf.write_text(
            text.replace(f"sqlite:///{folder}/placement.db?timeout=60", url("placement"))
        )
        command = (sys.executable, "-W", "ignore", "-c", SERVE_PLACEMENT, conf)
        with running(*command, stdout=subprocess.PIPE) as placement:
            yield LargeCloud(folder, url, placement.stdout.readline().strip())


class LargeCloud:
    def __init__(self, folder, url, placement_url):
        self.folder, self.url, self.rng = folder, url, random.Random(2)
        self._engines = {each: sa.create_engine(url(each)) for each in DATABASES}
        self.hosts = self.parked = 0
        self._running = []
        config.write_nova_conf(folder, "queue", placement_url)
        text = (folder / "nova.conf").read_text().replace("poll_interval = 0.3", "")
        for database in ("api", "cell1"):
            text = text.replace(f"sqlite:///{folder}/{database}.db?timeout=60", url(database))
        text = text.replace("service_down_time = 600", "service_down_time = 1000000")
        text += "max_waiting = 200000\n[fairshare_database]\nconnection = "
        for release in ("old", "new"):
            (folder / f"{release}.conf").write_text(text + url(release))
        self._specs = {
            size: json.dumps(nova_objects.request_spec(*size).obj_to_primitive()) for size in SIZES
        }

    def execute(self, database, statement, values=None):
        with self._engines[database].begin() as connection:
            result = connection.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None

    def insert(self, database, table, rows, created_at=LONG_AGO):
        rows = [row | ({"created_at": created_at} if created_at else {}) for row in rows]
        columns = ", ".join(f"`{key}`" for key in rows[0])
        statement = f"INSERT INTO {table} ({columns}) VALUES (:{', :'.join(rows[0])})"
        self.execute(database, statement, rows)

    def grow_to(self, count, policy):
        """Each host runs ten servers. There is a project for every ten hosts."""
        hosts = [(n, f"h{n - 1}", name(1, n)) for n in range(self.hosts + 1, count + 1)]
        if not self.hosts:
            for table in ("projects", "users"):
                self.insert("placement", table, [{"id": 9, "external_id": "bench"}])
        self.hosts = count
        config.write_policy(self.folder, policy)
        node = {"vcpus": 64, "memory_mb": 262144, "local_gb": 4000, "vcpus_used": 60}
        node |= {"memory_mb_used": 40960, "local_gb_used": 200, "free_ram_mb": 221184}
        node |= {"free_disk_gb": 3800, "hypervisor_type": "fake", "hypervisor_version": 1}
        node |= {f"{kind}_allocation_ratio": 1 for kind in ("cpu", "ram", "disk")}
        node |= {"cpu_info": "{}", "deleted": 0, "mapped": 1, "metrics": "[]"}
        node |= {"stats": '{"num_instances": "10"}', "supported_instances": "[]"}
        service = {"binary": "nova-compute", "topic": "compute", "report_count": 1, "version": 99}
        service |= {"disabled": 0, "deleted": 0, "forced_down": 0, "last_seen_up": now()}
        inventory = {"reserved": 0, "min_unit": 1, "step_size": 1, "allocation_ratio": 1}
        ((trait,),) = self.execute("placement", "SELECT id FROM traits WHERE name = 'OWNER_NOVA'")
        tables = {
            "cell1 services": [service | {"host": h, "uuid": name(2, n)} for n, h, _ in hosts],
            "cell1 compute_nodes": [
                node | {"host": h, "hypervisor_hostname": h, "uuid": u} for _, h, u in hosts
            ],
            "api host_mappings": [{"host": h, "cell_id": 2} for _, h, _ in hosts],
            "placement resource_providers": [
                {"id": n, "root_provider_id": n, "name": h, "uuid": u, "generation": 1}
                for n, h, u in hosts
            ],
            "placement inventories": [
                inventory
                | {"resource_provider_id": n, "resource_class_id": CLASSES[each]}
                | {"total": size, "max_unit": size}
                for n, _, _ in hosts
                for each, size in HOST.items()
            ],
            "placement resource_provider_traits": [
                {"resource_provider_id": n, "trait_id": trait} for n, _, _ in hosts
            ],
        }
        for table, rows in tables.items():
            self.insert(*table.split(), rows)
        servers = [
            (name(3, 10 * n + k), host, *self._owner(), SERVER)
            for n, host, _ in hosts
            for k in range(10)
        ]
        self._add_servers(servers, LONG_AGO)
        self._running += (server for server, *_ in servers)
        self.rng.shuffle(self._running)
        for database in ("placement", "cell1"):  # as MariaDB would have done by itself in time
            names = ", ".join(row[0] for row in self.execute(database, "SHOW TABLES"))
            self.execute(database, f"ANALYZE TABLE {names}")

    def limit_times(self):
        """Gives each running server with its project, and an end two to seven days from now."""
        policy = json.loads((self.folder / "fairshare.json").read_text())
        policy["pools"]["default"]["time_limit"] = {"default": "7d", "max": "30d"}
        config.write_policy(self.folder, policy)
        self.execute("new", "DELETE FROM fairshare_terms")
        found = self.execute("cell1", "SELECT uuid, project_id FROM instances WHERE deleted = 0")
        return [(*row, int(time.time() + 86400 * self.rng.uniform(2, 7))) for row in found]

    def _owner(self):
        project = self.rng.randrange(self.hosts // 10)
        return f"p{project}", f"u{project}-{self.rng.randrange(5)}"

    def _add_servers(self, servers, at):
        consumer = {"project_id": 9, "user_id": 9, "generation": 1}
        self.insert("placement", "consumers", [consumer | {"uuid": it[0]} for it in servers])
        allocations = [
            {"resource_provider_id": int(host[1:]) + 1, "consumer_id": server}
            | {"resource_class_id": CLASSES[each], "used": used}
            for server, host, _, _, resources in servers
            for each, used in resources.items()
        ]
        self.insert("placement", "allocations", allocations)
        state = {"vm_state": "active", "deleted": 0, "instance_type_id": 1, "vcpus": 6}
        state |= {"memory_mb": 4096, "updated_at": at, "launched_at": at}
        instances = [
            state | {"uuid": it, "host": host, "node": host, "project_id": p, "user_id": user}
            for it, host, p, user, _ in servers
        ]
        self.insert("cell1", "instances", instances)
        mappings = [{"instance_uuid": it[0], "project_id": it[2], "cell_id": 2} for it in servers]
        self.insert("api", "instance_mappings", mappings)

    def new_requests(self, count, waited=0):
        """Gives their rows for the table of parked requests."""
        rows, specs = [], []
        for number in range(self.parked, self.parked + count):
            server, (cores, ram), (project, user) = (
                name(4, number),
                self.rng.choice(SIZES),
                self._owner(),
            )
            need = {"project": project, "user": user, "cores": cores, "ram": ram}
            need["resources"] = {"VCPU": cores, "MEMORY_MB": ram, "DISK_GB": 20}
            specs.append({"instance_uuid": server, "spec": self._specs[cores, ram]})
            submitted = time.time() - self.rng.uniform(0, waited)
            rows.append(
                {"id": server, "project": project, "servers": json.dumps([server])}
                | {"need": json.dumps(need), "submitted_at": submitted}
                | {"deadline": submitted + 86400, "stage": "waiting", "paused": "{}", "sealed": b""}
                | {"server_count": 1, "failures": 0, "over_quota": 0, "held": 0, "promoted": 0}
                | {"reason": "queued: no host has been found yet"}
            )
        self.parked += count
        self.insert("api", "request_specs", specs)
        unbuilt = [{"instance_uuid": each["id"], "project_id": each["project"]} for each in rows]
        self.insert("api", "build_requests", unbuilt)
        return rows

    def park(self, release, rows):
        self.insert(release, "fairshare_requests", rows, created_at=None)
        self._note_change(release, [each["id"] for each in rows])

    def _note_change(self, release, ids):
        self.insert(release, "fairshare_changes", [{"request": it} for it in ids], None)
        self.execute(release, "UPDATE fairshare_control SET writes = writes + 1")

    def end_a_server(self):
        """As a compute node does it. Gives the time at which the room is free."""
        values = {"uuid": self._running.pop(), "now": now()}
        self.execute(
            "cell1",
            "UPDATE instances SET vm_state = 'deleted', deleted = id, deleted_at = :now,"
            " updated_at = :now WHERE uuid = :uuid",
            values,
        )
        self.execute("placement", "DELETE FROM allocations WHERE consumer_id = :uuid", values)
        return time.time()

    def build_sent(self, release):
        """Start the servers whose replays have been sent. Gives how many there were."""
        sent = self.execute(
            release,
            "SELECT h.server, h.host, h.project, h.user, h.resources FROM fairshare_holds h"
            " JOIN fairshare_requests r ON r.id = h.request WHERE r.stage = 'sent'",
        )
        if sent:
            self._add_servers([(*row[:4], json.loads(row[4])) for row in sent], now())
            ids = [{"id": row[0], "host": row[1]} for row in sent]
            grow = "UPDATE resource_providers SET generation = generation + 1 WHERE name = :host"
            self.execute("placement", grow, ids)
            self.execute("api", "DELETE FROM build_requests WHERE instance_uuid = :id", ids)
            self.execute(
                release, "UPDATE fairshare_requests SET stage = 'started' WHERE id = :id", ids
            )
            self._note_change(release, [row[0] for row in sent])
        return len(sent)
