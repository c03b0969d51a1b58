"""Starts, signals and stops the cloud's processes. Each leads a process group of its own."""

import contextlib
import getpass
import os
import signal
import socket
import subprocess

import psutil

from tests.testbed.client import until
from tests.testbed.processes import settings
from tests.testbed.processes.settings import HOSTS, NOVA_VENV, OTHERS_VENV, PORTS, ROOT, STATE

NOVA, OTHERS = NOVA_VENV / "bin", OTHERS_VENV / "bin"
HORIZON = ROOT / "build" / "venv-dashboard" / "bin"
LIBVIRT_HOST = ROOT / "tests" / "testbed" / "processes" / "guests" / "host"
MARIADB = ["--no-defaults", f"--datadir={STATE}/mariadb", f"--user={getpass.getuser()}"]

ENVIRONMENT = {
    "PATH": f"{os.environ['PATH']}:/usr/sbin:{os.path.dirname(__file__)}",
    "HOME": STATE,
    "LANG": "C.UTF-8",
    "PYTHONPATH": f"{ROOT}:{ROOT}/nova_plugin:{STATE}/python",
    "PYTHONWARNINGS": "ignore",
    **{f"OS_{name}_CONFIG_DIR": STATE for name in ("KEYSTONE", "PLACEMENT", "GLANCE", "NOVA")},
    "OS_NEUTRON_CONFIG_DIR": STATE,
    "OS_NEUTRON_CONFIG_FILES": "neutron.conf",
    "ERL_EPMD_ADDRESS": "127.0.0.1",
    "ERL_EPMD_PORT": PORTS["epmd"],
    "RABBITMQ_NODENAME": "fairshare@localhost",
    "RABBITMQ_DIST_PORT": PORTS["erlang"],
    "RABBITMQ_CONF_ENV_FILE": STATE / "none",
    "RABBITMQ_CONFIG_FILE": STATE / "rabbitmq.conf",
    "RABBITMQ_ENABLED_PLUGINS_FILE": STATE / "rabbitmq-plugins",
    "RABBITMQ_MNESIA_BASE": STATE / "rabbitmq",
    "RABBITMQ_LOG_BASE": STATE / "rabbitmq",
    "RABBITMQ_CTL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
    "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none",
}


def _wsgi(venv, module, name):
    return [venv / "python", "-m", "tests.testbed.processes.wsgi", module, PORTS[name]]


def _nova(program):
    return [NOVA / program, "--config-file", STATE / "nova.conf"]


def _compute(host):
    conf = f"--config-file={STATE}/{host}.conf"
    if not settings.HAS_GUESTS:
        return [NOVA / "python", "-m", "tests.testbed.processes.compute", conf]
    with_libvirt = ["env", f"PYTHONPATH={settings.GUEST_FILES}/python", NOVA / "nova-compute"]
    return [LIBVIRT_HOST, host, settings.ADDRESSES[host], STATE, *with_libvirt, conf]


def _galera(number, datadir):
    group = f"127.0.0.1:{PORTS[f'group-{number}']}"
    return [
        "mariadbd",
        *MARIADB,
        f"--datadir={STATE}/{datadir}",
        *_SERVING,
        f"--port={PORTS[f'galera-{number}']}",
        "--binlog-format=ROW",
        "--innodb-autoinc-lock-mode=2",
        "--wsrep-on=ON",
        "--wsrep-provider=/usr/lib/galera/libgalera_smm.so",
        f"--wsrep-node-name=galera-{number}",
        f"--wsrep-node-address={group}",
        "--wsrep-cluster-address=gcomm://"
        + (f"127.0.0.1:{PORTS['group-1']}" if number > 1 else ""),
        f"--wsrep-provider-options=gmcast.listen_addr=tcp://{group};"
        f"ist.recv_addr=127.0.0.1:{PORTS[f'catch-up-{number}']}",
        "--wsrep-sst-method=copied",  # the script wsrep_sst_copied
    ]


_SERVING = [
    "--bind-address=127.0.0.1",
    "--socket=mariadb.sock",
    "--max-connections=500",
    "--innodb-flush-log-at-trx-commit=2",
]
_SECOND = ["--config-file", STATE / "second.conf"]  # on Galera, it names the second node
_SCHEDULER = [*_nova("nova-scheduler"), "--config-file", STATE / "scheduler.conf"]
_CINDER = ["--config-file", STATE / "cinder.conf"]

COMMANDS = {
    "mariadb": [
        "mariadbd",
        *MARIADB,
        *_SERVING,
        f"--port={PORTS['mariadb']}",
        f"--init-file={STATE}/init.sql",
    ],
    "galera-1": _galera(1, "mariadb"),
    "galera-2": _galera(2, "galera-2"),
    "epmd": ["epmd"],
    "rabbitmq": ["/usr/lib/rabbitmq/bin/rabbitmq-server"],
    "keystone": _wsgi(OTHERS, "keystone.wsgi.api", "keystone"),
    "glance": _wsgi(OTHERS, "glance.wsgi.api", "glance"),
    "neutron": _wsgi(OTHERS, "neutron.wsgi.api", "neutron"),
    "cinder": [*_wsgi(OTHERS, "cinder.wsgi.api", "cinder"), *_CINDER],
    "cinder-scheduler": [OTHERS / "cinder-scheduler", *_CINDER],
    "cinder-volume": [OTHERS / "cinder-volume", *_CINDER],
    "placement": _wsgi(NOVA, "placement.wsgi.api", "placement"),
    "nova-api": _wsgi(NOVA, "nova.wsgi.osapi_compute", "nova-api"),
    "fairshare-api": _wsgi(NOVA, "nova_fairshare.api.wsgi", "fairshare-api"),
    "horizon": _wsgi(HORIZON, "tests.testbed.processes.dashboard", "horizon"),  # on request
    "scheduler": _SCHEDULER,
    "scheduler-2": [*_SCHEDULER, *_SECOND],
    "conductor-1": _nova("fairshare-nova-conductor"),
    "conductor-2": [*_nova("fairshare-nova-conductor"), *_SECOND],
    "stock-conductor": _nova("nova-conductor"),
    "cell2-conductor": [*_nova("nova-conductor"), "--config-file", STATE / "cell2.conf"],
    "queue-1": [*_nova("nova-fairshare-queue"), "--config-file", STATE / "metrics.conf"],
    "queue-2": [*_nova("nova-fairshare-queue"), *_SECOND],
    **{host: _compute(host) for host in HOSTS},
}
# Guests need the processor more than standbys do.
CONDUCTORS = ("conductor-1",) if settings.HAS_GUESTS else ("conductor-1", "conductor-2")
QUEUES = ("queue-1",) if settings.HAS_GUESTS else ("queue-1", "queue-2")
CINDER = ("cinder", "cinder-scheduler", "cinder-volume")  # only the tests start these


def log(name):
    return STATE / "logs" / f"{name}.log"


def _spawn(name, command):
    with log(name).open("a") as output:
        return subprocess.Popen(
            [str(word) for word in command],
            env={key: str(value) for key, value in ENVIRONMENT.items()},
            cwd=STATE,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def run(name, *command):
    if _spawn(name, command).wait():
        raise RuntimeError(f"{command[0]} failed; see {log(name)}")


def manage(program, *arguments):
    """Run one of the services' own management commands."""
    project = program.split("-")[0]
    folder = NOVA if project in ("nova", "placement") else OTHERS
    conf = "glance-api.conf" if project == "glance" else f"{project}.conf"
    run(f"set-up-{project}", folder / program, "--config-file", STATE / conf, *arguments)


def _find(name):
    """The process that we started under this name, and not a later one with the same id."""
    with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
        pid, created = (STATE / f"{name}.pid").read_text().split()
        process = psutil.Process(int(pid))
        if abs(process.create_time() - float(created)) < 5 and process.status() != "zombie":
            return process
    return None


def descendants(name):
    return _find(name).children(recursive=True)


def _is_listening(name):
    with socket.socket() as probe:
        return name in PORTS and probe.connect_ex(("127.0.0.1", PORTS[name])) == 0


def _has_started(name):
    if not _find(name):
        raise RuntimeError(f"{name} has stopped; see {log(name)}")
    return _is_listening(name)


def start(*names, wait=True):
    for name in names:
        if not _find(name):
            if _is_listening(name):
                raise RuntimeError(f"port {PORTS[name]}, for {name}, is in use by something else")
            pid = _spawn(name, COMMANDS[name]).pid
            (STATE / f"{name}.pid").write_text(f"{pid} {psutil.Process(pid).create_time()}")
    for name in names:
        if wait and name in PORTS:
            until(lambda name=name: _has_started(name), name, timeout=180)


def send(name, number):
    if process := _find(name):
        os.killpg(process.pid, number)


@contextlib.contextmanager
def paused(*names):
    for name in names:
        send(name, signal.SIGSTOP)
    try:
        yield
    finally:
        for name in names:
            send(name, signal.SIGCONT)


def stop(*names, number=signal.SIGKILL):
    running = [name for name in names if _find(name)]
    for name in running:
        send(name, number)
    until(lambda: not any(_find(n) or _is_listening(n) for n in running), "a stop", timeout=120)


@contextlib.contextmanager
def stopped(*names):
    stop(*names, number=signal.SIGTERM)
    try:
        yield
    finally:
        start(*names)
