"""python -m tests.testbed.processes up [stock | galera] | down | restart NAME... | stop NAME..."""

import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.testbed.client import until
from tests.testbed.processes import api, galera, processes, settings
from tests.testbed.processes.processes import OTHERS, manage, run, start
from tests.testbed.processes.settings import STATE, URLS

KEY_OWNER = ["--keystone-user", os.getuid(), "--keystone-group", os.getgid()]
CATALOGUE = {
    "placement": URLS["placement"],
    "image": URLS["glance"],
    "network": URLS["neutron"],
    "compute": f"{URLS['nova-api']}/v2.1",
}


def start_databases():
    private = settings.PRIVATE_DATABASES
    statements = [f"CREATE DATABASE IF NOT EXISTS {name};" for name in settings.DATABASES + private]
    for user, scope in {"cloud": "*", **{name: name for name in private}}.items():
        account = f"{user}@'127.0.0.1'"
        statements.append(
            f"CREATE USER IF NOT EXISTS {account} IDENTIFIED BY '{settings.password()}';"
        )
        statements.append(f"GRANT ALL ON {scope}.* TO {account};")
    (STATE / "init.sql").write_text("\n".join(statements) + "\n")
    start("epmd")
    start("rabbitmq", wait=False)
    run("mariadb", "mariadb-install-db", *processes.MARIADB, "--skip-test-db")
    start("mariadb")


def set_up_keystone():
    manage("keystone-manage", "db_sync")
    manage("keystone-manage", "fernet_setup", *KEY_OWNER)
    manage("keystone-manage", "credential_setup", *KEY_OWNER)
    url = f"{URLS['keystone']}/v3"
    manage(
        "keystone-manage",
        "bootstrap",
        f"--bootstrap-password={settings.password()}",
        f"--bootstrap-public-url={url}",
        f"--bootstrap-internal-url={url}",
        f"--bootstrap-region-id={settings.REGION}",
    )
    start("keystone")
    api.add_user("service", ["service", "admin"])
    for name in settings.PROJECTS:
        api.add_user(name)
    for kind, url in CATALOGUE.items():
        api.add_service(kind, url)


def set_up_nova():
    manage("nova-manage", "api_db", "sync")
    cell0 = settings.database_url("nova_cell0")
    manage("nova-manage", "cell_v2", "map_cell0", "--database_connection", cell0)
    manage("nova-manage", "cell_v2", "create_cell", "--name", "cell1")
    manage("nova-manage", "db", "sync")
    start("rabbitmq")
    if settings.IN_CELL2 in settings.HOSTS:
        set_up_cell2()


def set_up_cell2():
    control = ["rabbitmqctl", "/usr/lib/rabbitmq/bin/rabbitmqctl"]
    run(*control, "await_startup")
    run(*control, "add_vhost", "cell2")
    run(*control, "set_permissions", "-p", "cell2", "cloud", ".*", ".*", ".*")
    in_cell2 = ["nova-manage", "--config-file", STATE / "cell2.conf"]
    manage(*in_cell2, "cell_v2", "create_cell", "--name", "cell2")
    manage(*in_cell2, "db", "sync", "--local_cell")


def start_fairshare():
    manage("nova-fairshare", "init", "--url", URLS["fairshare-api"])
    api.service.cache_clear()  # the catalogue has changed
    start(*processes.CONDUCTORS, *processes.QUEUES, "fairshare-api")


def set_up_the_rest():
    manage("neutron-db-manage", "upgrade", "heads")
    manage("glance-manage", "db", "sync")
    manage("placement-manage", "db", "sync")


def add_image(name, disk_format, data):
    glance = api.service("image")
    image = {
        "name": name,
        "visibility": "public",
        "disk_format": disk_format,
        "container_format": "bare",
    }
    path = f"/v2/images/{glance.post('/v2/images', json=image).json()['id']}/file"
    glance.put(path, data=data, headers={"Content-Type": "application/octet-stream"})


def seed_for_guests(nova):
    add_image("counter", "qcow2", (settings.GUEST_FILES / "counter.qcow2").read_bytes())
    for cores in (1, 2):
        nova.add_flavor(f"c{cores}", cores, 128)
    nova.add_flavor("spot1", 1, 128, {"fairshare:preemptible": "true"})


def seed_for_fake_hosts(nova, is_stock):
    for cores in (1, 2, 4, 8, 16):
        nova.add_flavor(f"c{cores}", cores, 1024 * cores)
    nova.add_flavor("spot16", 16, 16384, {"fairshare:preemptible": "true"})
    if not is_stock:  # Nova's default filters would not heed these
        nova.add_flavor("a100", 4, 4096, {"pci_passthrough:alias": "a100:1"})
        nova.add_flavor("pinned8", 8, 4096, {"hw:cpu_policy": "dedicated"})
        nova.add_flavor("annex16", 16, 16384, {"aggregate_instance_extra_specs:site": "annex"})


def seed(is_stock):
    add_image("tiny", "raw", bytes(4096))
    neutron = api.service("network")
    body = {"network": {"name": "shared", "shared": True}}
    network = neutron.post("/v2.0/networks", json=body).json()["network"]["id"]
    subnet = {"network_id": network, "cidr": "192.0.2.0/24", "ip_version": 4}
    neutron.post("/v2.0/subnets", json={"subnet": subnet})

    nova, placement = api.nova("admin"), api.placement()
    if settings.HAS_GUESTS:
        seed_for_guests(nova)
    else:
        seed_for_fake_hosts(nova, is_stock)

    def have_reported():
        found = placement.get("/resource_providers?resources=VCPU:1")["resource_providers"]
        return len(found) == len(settings.HOSTS)

    until(have_reported, "the compute nodes", timeout=300)
    manage("nova-manage", "cell_v2", "discover_hosts")
    for aggregate in set(settings.HOSTS.values()):
        hosts = [host for host, name in settings.HOSTS.items() if name == aggregate]
        nova.add_aggregate(aggregate, hosts, metadata={"site": aggregate})


def down():
    processes.stop(*processes.COMMANDS)


def restart(*names):
    processes.stop(*names, number=signal.SIGTERM)
    start(*names)


def up(kind=None):
    began, is_stock = time.monotonic(), kind == "stock"
    down()
    shutil.rmtree(STATE, ignore_errors=True)
    (STATE / "logs").mkdir(parents=True)
    STATE.chmod(0o700)
    settings.write_all(is_stock)
    print("Starting MariaDB and RabbitMQ, and creating the schemas", flush=True)
    start_databases()
    with ThreadPoolExecutor() as threads:
        for job in [
            threads.submit(each) for each in (set_up_keystone, set_up_nova, set_up_the_rest)
        ]:
            job.result()
    if kind == "galera":
        galera.replace_mariadb()
    print("Starting Placement, Glance, Neutron, Nova and nova-fairshare", flush=True)
    start("placement", "glance", "neutron", "nova-api")
    if is_stock:
        start("stock-conductor")
    else:
        start_fairshare()
    if settings.IN_CELL2 in settings.HOSTS:
        start("cell2-conductor")
    start("scheduler", *settings.HOSTS)
    if kind == "galera":
        start("scheduler-2")
    seed(is_stock)
    client, server = f"{OTHERS}/openstack", "--flavor c16 --image tiny --network shared"
    if settings.HAS_GUESTS:
        client = f"ip netns exec nova-fairshare {client}"
        server = "--flavor c1 --image counter --no-network"
    print(
        f"The cloud is up after {time.monotonic() - began:.0f} s. Its policy is in\n"
        f"{STATE}/fairshare.json. Try:\n\n"
        f"  export OS_CLIENT_CONFIG_FILE={STATE}/clouds.yaml OS_CLOUD=physics\n"
        f"  {client} server create {server} vm"
    )


if __name__ == "__main__":
    {"up": up, "down": down, "restart": restart, "stop": processes.stop}[sys.argv[1]](*sys.argv[2:])
