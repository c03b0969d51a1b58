"""The queue service and the filter on a large, full cloud with a long queue, on MariaDB.

Release 0.4.0 is built from the git history, and runs on the same cloud for comparison. Arguments
are the numbers of hosts.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from nova import objects
from oslo_config import cfg

from nova_fairshare.conductor import bounds
from nova_fairshare.conf import CONF
from nova_fairshare.db import database, requests, terms
from nova_fairshare.db.entries import DAY
from nova_fairshare.model import Need, Request
from nova_fairshare.queue import term_marks
from tests.bench import large_cloud
from tests.bench import round as rounds
from tests.testbed.client import until

OLD_RELEASE = "cfc23c3"
OLD_FOLDER = Path("build/release-0.4.0").absolute()
LOAD_SECONDS, PER_SECOND, IDLE_SECONDS = 60, 10, 100


def build_old_release():
    if not OLD_FOLDER.exists():
        source = f"git+file://{Path.cwd()}@{OLD_RELEASE}"
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        subprocess.run([*install, OLD_FOLDER, source], check=True)


def environment_of(release):
    return os.environ | ({"PYTHONPATH": str(OLD_FOLDER)} if release == "old" else {})


def time_estimates(release, hosts):
    """libcore alone, on full hosts with time limits."""
    code = f"from tests.bench import round; print(*round.time_with_limits({hosts})[:2])"
    answer = subprocess.check_output([sys.executable, "-c", code], env=environment_of(release))
    return dict(zip(("live round", "estimates"), map(float, answer.split()), strict=True))


@contextlib.contextmanager
def service_of(cloud, release):
    """Gives a function that has the service's process run a command."""
    command = (sys.executable, "-W", "ignore", "-m", "tests.bench.service_process")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment_of(release)}
    conf = cloud.folder / f"{release}.conf"
    with large_cloud.running(*command, "--config-file", conf, **pipes) as process:

        def ask(name):
            print(name, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        ask("take_figures")
        cloud.execute(release, "UPDATE fairshare_control SET lease_until = 0")
        yield ask


def settle(cloud, release, ask):
    while not ask("whole_pass") or cloud.build_sent(release):
        time.sleep(0.2)


def time_passes(cloud, release, ask):
    ends, arrivals = [], []
    for _ in range(7):
        cloud.end_a_server()
        ends.append(ask("woken_pass"))
        while cloud.build_sent(release):
            ask("woken_pass")
        ask("woken_pass")
        cloud.park(release, cloud.new_requests(1))
        arrivals.append(ask("woken_pass"))
    return {
        "pass after an end": statistics.median(it[0] for it in ends),
        "with its replay": statistics.median(it[1] for it in ends),
        "pass after an arrival": statistics.median(it[0] for it in arrivals),
        "longest hold of the lock": max(it[2] for it in ends + arrivals),
    }


def time_to_replay(cloud, ask):
    delays = []
    for _ in range(21):
        time.sleep(cloud.rng.uniform(1, 1.5))
        ask("take_figures")
        freed_at = cloud.end_a_server()
        with contextlib.suppress(TimeoutError):  # the room may be too little for the next in line
            sent = until(lambda: ask("take_figures")["sent"], "a replay", 3, interval=0.05)
            delays.append(sent[0] - freed_at)
        cloud.build_sent("new")
    median = statistics.median(delays)
    print(f"  From free room to the replay: {median:.2f} s, the median of {len(delays)}")


def under_load(cloud, ask):
    """Parks as the conductor does it, and a thread that takes the lock as the filter does."""
    db, waits, is_over = database.Database(CONF), [], threading.Event()

    def take_the_lock():
        while not is_over.wait(0.05):
            began = time.time()
            waits.append(db.exclusively(lambda _: time.time()) - began)

    def park(connection, request):
        bounds.check(connection, request)
        requests.insert(connection, request, b"")

    probe, began, started = threading.Thread(target=take_the_lock), time.time(), 0
    ask("take_figures")
    probe.start()
    for number in range(LOAD_SECONDS * PER_SECOND):
        time.sleep(max(began + number / PER_SECOND - time.time(), 0))
        (row,) = cloud.new_requests(1)
        need = Need(**json.loads(row["need"]))
        request = Request(row["id"], [row["id"]], need, row["submitted_at"], row["deadline"])
        db.exclusively(lambda connection, it=request: park(connection, it))
        cloud.end_a_server()
        started += cloud.build_sent("new")
    is_over.set()
    probe.join()
    print(
        f"  {LOAD_SECONDS * PER_SECOND} parks and ends in {time.time() - began:.0f} s, with "
        f"{started} starts: 99% of {len(waits)} calls waited less than "
        f"{statistics.quantiles(waits, n=100)[98]:.3f} s for the lock; the service held it for at "
        f"most {max(ask('take_figures')['locked']):.3f} s"
    )


def when_idle(cloud, ask):
    """Once the service has caught up, and has stayed quiet for a while."""

    def is_quiet():
        before = ask("take_figures")["cpu"]
        for _ in range(20):
            time.sleep(0.5)
            cloud.build_sent("new")
        return ask("take_figures")["cpu"] - before < 1 and not ask("owes_a_forecast")

    ask("skip_showing")
    until(lambda: is_quiet() and is_quiet(), "the service to catch up", 1800)
    before = ask("take_figures")["cpu"]
    time.sleep(IDLE_SECONDS)
    print(f"  Idle: {(ask('take_figures')['cpu'] - before) / IDLE_SECONDS:.1%} of a core")


def limit_times(cloud):
    running = {"stage": terms.TermStage.RUNNING, "since": time.time(), "pool": "default"}
    given = [
        terms.Term(
            server,
            terms.TIME_LIMIT,
            project,
            terms.SHELVE,
            DAY,
            ends_at=end,
            next_at=end - DAY - 30,
            **running,
        )
        for server, project, end in cloud.limit_times()
    ]
    shown = [
        {"instance_uuid": term.server, "key": key, "value": value, "deleted": 0}
        for term in given
        for key, value in term_marks.wanted([term]).items()
        if value
    ]
    cloud.execute("cell1", "DELETE FROM instance_metadata")
    cloud.insert("cell1", "instance_metadata", shown)  # or the service would write them one by one
    database.Database(CONF).exclusively(lambda connection: terms.put(connection, given))


def show(title, seconds):
    print(f"  {title}:", ", ".join(f"{key} {it:.3f} s" for key, it in seconds.items()), flush=True)


def measure(cloud, hosts, releases):
    cloud.grow_to(hosts, rounds.documents(hosts)[0].decode())
    waiting, found = cloud.new_requests(10 * hosts, waited=9999), {}
    print(f"{hosts:,} hosts, {10 * hosts:,} servers, {10 * hosts:,} waiting:", flush=True)
    for release in releases:
        with service_of(cloud, release) as ask:
            cloud.execute(release, "DELETE FROM fairshare_requests")
            ask("start")
            if hosts <= 1000 and release == "new":
                share, whole = ask("plugins_share")
                print(f"  With no queue, the plugins take {share:.1%} of a {whole:.2f} s request")
            cloud.park(release, waiting)
            settle(cloud, release, ask)
            found[release] = time_passes(cloud, release, ask) | time_estimates(release, hosts)
            show(release, found[release])
            timed = ask("filter_beside_stock") if hosts <= 1000 else ()
            for when, (ours, stock) in zip(
                ("between rounds", "after a round"), timed, strict=False
            ):
                ratio = f"{stock / ours:.1f} x as fast as the stock pair"
                print(f"  {release}: the filter {when} {ours * 1e3:.1f} ms, {ratio}")
            if release == "new":
                limit_times(cloud)
                settle(cloud, release, ask)
                show("new, with time limits from here on", time_passes(cloud, release, ask))
                ask("run")
                time_to_replay(cloud, ask)
                if hosts > 1000:
                    under_load(cloud, ask)
                    when_idle(cloud, ask)
    if len(found) > 1:
        ratios = (f"{key} {found['new'][key] / old:.2f}" for key, old in found["old"].items())
        print("  new / old:", ", ".join(ratios))


def main(folder, sizes):
    objects.register_all()
    releases = os.environ.get("RELEASES", "old new").split()
    if "old" in releases:
        build_old_release()
    with large_cloud.started(folder) as cloud:
        cfg.CONF(["--config-file", str(folder / "new.conf")])
        with service_of(cloud, "new") as ask:
            ask("create_schemas")
        for hosts in sizes:
            measure(cloud, hosts, releases)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), [int(each) for each in sys.argv[1:]] or [1000, 10_000])
