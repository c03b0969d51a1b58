"""Creates and deletes on a full cloud while its processes are killed, stopped and restarted.

Nova itself loses messages and abandons builds under this treatment. The promises are about requests
from the moment that they are parked until a host takes them over, and about the limit throughout.
"""

import contextlib
import os
import random
import re
import signal
import threading
import time
from collections import Counter

import requests
import sqlalchemy as sa

from tests.testbed.client import until
from tests.testbed.processes import api, ledger, processes, settings

SEED = int(os.environ.get("CHAOS_SEED", 1))
CREATES = 200
LIMIT = 20
VICTIMS = ("scheduler", *processes.CONDUCTORS, *processes.QUEUES)
OUTAGES = (requests.RequestException, sa.exc.SQLAlchemyError)


def wreak_havoc(rng, stop):
    """Every victim gets both signals, and MariaDB and RabbitMQ restart once each."""
    blows = [(name, number) for name in VICTIMS for number in (signal.SIGKILL, signal.SIGSTOP)]
    blows += [("mariadb", signal.SIGTERM), ("rabbitmq", signal.SIGTERM)]
    for name, number in rng.sample(blows, len(blows)):
        if stop.wait(rng.uniform(3, 8)):
            return
        if number == signal.SIGSTOP:
            with processes.paused(name):
                stop.wait(rng.choice([3, 10, 35]))  # the last outlasts the leases
        else:
            processes.stop(name, number=number)
            processes.start(name)


# Nova also allocates, for a while, for servers that were deleted or failed on their way to a host.
MAY_RUN = " UNION ".join(
    [
        "SELECT instance_uuid FROM nova_api.build_requests",
        *(
            f"SELECT uuid FROM {cell}.instances WHERE NOT deleted AND vm_state != 'error'"
            for cell in ledger.CELLS
        ),
    ]
)


class Watcher:
    """Samples Placement's and the queue's tables, which are quicker to read than their APIs."""

    def __init__(self):
        self.peak, self.at_peak = 0, None
        self.parked = set()

    def run(self, stop):
        while not stop.wait(0.2):
            with contextlib.suppress(*OUTAGES):
                rows = ledger.execute("SELECT id FROM fairshare.fairshare_requests")
                self.parked |= {row["id"] for row in rows}
                for row in ledger.execute(
                    "SELECT SUM(used) AS cores, GROUP_CONCAT(consumer_id) AS servers"
                    " FROM placement.allocations JOIN placement.consumers ON consumer_id = uuid"
                    f" WHERE resource_class_id = 0 AND consumer_id IN ({MAY_RUN})"
                    " GROUP BY project_id"
                ):
                    if row["cores"] > self.peak:
                        self.peak, self.at_peak = int(row["cores"]), row["servers"]


@contextlib.contextmanager
def in_background(function):
    stop = threading.Event()
    thread = threading.Thread(target=function, args=[stop])
    thread.start()
    try:
        yield thread
    finally:
        stop.set()
        thread.join()


def servers_in(admin, state):
    return sorted(each["id"] for each in admin.list_all(f"vm_state={state}", detail=False))


def work(rng, admin, havoc):
    users = [api.nova(name) for name in settings.PROJECTS]
    created, deleted = [], set()
    deadline = time.monotonic() + 900
    while len(created) < CREATES or havoc.is_alive():
        assert time.monotonic() < deadline
        time.sleep(0.5 if len(created) < CREATES else 3)
        with contextlib.suppress(*OUTAGES):
            created.append(rng.choice(users).create(rng.choice(["c4", "c4", "c8"])))
            if len(created) > 25:
                running = servers_in(admin, "active") if len(created) % 4 == 0 else []
                recent = rng.sample(created[-20:], 1) if rng.random() < 0.5 else []
                for server in {*rng.sample(running, min(len(running), 3)), *recent} - deleted:
                    deleted.add(server)
                    admin.delete(server)
    return created, deleted


def force_delete(admin, server):
    """Nova ignores a second delete of a server whose first was lost, until its state is reset."""
    shown = admin.show(server)
    if shown and shown["OS-EXT-STS:task_state"] == "deleting":
        with contextlib.suppress(requests.HTTPError):
            admin.act(server, "os-resetState", {"state": "error"})
    admin.delete(server)


def cores_by_server_and_host():
    """As Nova has them for its running servers, as Placement has them, and as the ledger has."""
    queries = [
        " UNION ".join(
            f"SELECT uuid, node, vcpus FROM {cell}.instances"
            " WHERE vm_state = 'active' AND task_state IS NULL AND NOT deleted"
            for cell in ledger.CELLS
        ),
        "SELECT consumer_id, name, used FROM placement.allocations"
        " JOIN placement.resource_providers AS providers ON providers.id = resource_provider_id"
        " WHERE resource_class_id = 0",
        "SELECT consumer, host, CAST(JSON_VALUE(resources, '$.VCPU') AS INTEGER)"
        " FROM fairshare.fairshare_claims",
    ]
    return [{tuple(row.values()) for row in ledger.execute(query)} for query in queries]


def all_agree():
    nova, placement, claims = cores_by_server_and_host()
    running = {server for server, _, _ in nova}
    # A build that was on its way to another host counts, although Nova has lost the message.
    stuck = {
        row["uuid"]
        for cell in ledger.CELLS
        for row in ledger.execute(
            f"SELECT uuid FROM {cell}.instances WHERE vm_state = 'building' AND NOT deleted"
        )
    }
    claims -= {row for row in claims - placement if row[0] in stuck}
    return claims == placement and nova == {row for row in placement if row[0] in running}


def remove_unmapped():
    """If a conductor dies during a new create, Nova keeps a copy that nobody can delete."""
    removed = set()
    for cell in ledger.CELLS:
        for row in ledger.execute(
            f"SELECT uuid FROM {cell}.instances JOIN nova_api.instance_mappings"
            " ON instance_uuid = uuid WHERE NOT deleted AND cell_id IS NULL AND queued_for_delete"
        ):
            ledger.execute(f"UPDATE {cell}.instances SET deleted = id WHERE uuid = '{row['uuid']}'")
            removed.add(row["uuid"])
    return removed


def drain(admin):
    """Delete whatever has left the queue until it is empty.

    Returns how each of those had ended, and those that could not be deleted.
    """
    ends, unmapped = {}, set()

    def is_drained():
        queued = {row["id"] for row in ledger.rows("requests")}
        if not queued:
            unmapped.update(remove_unmapped())
        listed = {each["id"] for each in admin.list_all(detail=False)}
        for server in listed - queued:
            ends.setdefault(server, admin.show(server))
            force_delete(admin, server)
        return not queued and not listed

    until(is_drained, "the queue to drain", timeout=600, interval=2)
    return ends, unmapped


def story_of(servers):
    """What every service has logged about the servers, in order."""
    lines = (
        f"{line} ({path.stem})"
        for path in settings.STATE.glob("logs/*.log")
        for line in path.read_text(errors="replace").splitlines()
        if " ERROR " not in line and '"GET ' not in line and any(map(line.__contains__, servers))
    )
    return "\n".join(sorted(re.sub(r"\[(None )?req-[^]]*\] ", "", line) for line in lines))


def test_chaos(admin):
    ledger.limit_everyone(LIMIT)
    watcher = Watcher()
    with in_background(watcher.run):
        with in_background(lambda stop: wreak_havoc(random.Random(SEED), stop)) as havoc:
            created, deleted = work(random.Random(SEED), admin, havoc)
        processes.start("mariadb", "rabbitmq", *VICTIMS)
        unreadable = [server for server in set(created) - deleted if not admin.show(server)]
        until(all_agree, "Nova, Placement and the ledger to agree", timeout=150, interval=1)
        ends, unmapped = drain(admin)

    logs = "".join(processes.log(name).read_text() for name in processes.CONDUCTORS)
    parked = (watcher.parked | set(re.findall(r"instance: (\S+)\] Parked", logs))) & set(created)
    spawned = Counter((settings.STATE / "spawned").read_text().split())

    def outcome(server):
        if spawned[server]:
            return "built"
        if server in deleted:
            return "cancelled"
        if ends[server].get("fault"):
            return "failed"
        return "lost" if ends[server]["OS-EXT-STS:task_state"] == "scheduling" else "left to a host"

    outcomes = Counter(map(outcome, parked))
    print(
        f"{len(created)} creates, {len(parked)} parked: {dict(outcomes)}; peak {watcher.peak} cores"
    )
    assert unreadable == []
    assert not unmapped & parked
    assert len(parked) > CREATES / 2
    assert outcomes["built"] > 20
    assert outcomes["lost"] == 0
    assert max(spawned.values()) == 1
    assert LIMIT - 8 < watcher.peak <= LIMIT, story_of(watcher.at_peak.split(","))
