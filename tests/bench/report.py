"""Times `nova-fairshare report` on a year of 200 groups in 10 faculties, each in two pools.

usage: python -m tests.bench.report [sqlite] [mariadb]
"""

import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nova_fairshare import engine
from nova_fairshare.db import records, runs, share_tables, usage_cursor
from nova_fairshare.db.share_sums import Whose
from tests.bench.usage import END, SIZES, START, mariadb
from tests.testbed.usage import DAY, new_database

FACULTIES, LABS, USERS, RUNS = 10, 200, 2, 100_000
POOLS = ("default", "gpu")
GROUPS = {f"faculty{n}": {} for n in range(FACULTIES)} | {
    f"lab{n}": {"parent": f"faculty{n % FACULTIES}", "projects": [f"p{n}"]} for n in range(LABS)
}


def day_of_shares(rng, since):
    whole = {"recorded": DAY, "measured": DAY, "capacity:VCPU": 20_000 * DAY, "use": 0.9 * DAY}
    for pool in POOLS:
        found = {Whose(pool, ""): whole | {"idle:too_small": 0.1 * DAY, "excess": 0.1 * DAY}}
        for group, terms in GROUPS.items():
            part = DAY / (LABS if terms else FACULTIES)
            figures = {name: part * rng.uniform(0.5, 1.3) for name in ("fair_share", "due", "use")}
            figures |= {f"waited:{it}": DAY * rng.random() for it in ("capacity", "limit")}
            users = (f"u{n}" for n in range(USERS if terms else 0))
            found |= {Whose(pool, group, user): figures for user in ("", *users)}
        for whose, figures in found.items():
            yield whose._asdict() | {
                "span": DAY,
                "since": since,
                "key": whose.key,
                "figures": figures,
            }


def invent(rng, number):
    lab, start = rng.randrange(LABS), START + number * (END - START) // RUNS
    key = runs.Key(f"p{lab}", "u0", f"lab{lab}", rng.choice(POOLS), runs.encode(rng.choice(SIZES)))
    return runs.Run(f"{number:036}", key, 60, start, min(start + DAY, END), "h", 1, 1)


def fill(connection):
    rng, policy = random.Random(0), engine.Policy(engine.encode({"version": 1, "groups": GROUPS}))
    records.set_control(connection, policy=policy.text, policy_digest=policy.digest)
    for since in range(START, END, DAY):
        connection.execute(share_tables.sums.insert(), list(day_of_shares(rng, since)))
    runs.save(connection, [invent(rng, number) for number in range(RUNS)])
    times = {"recorded_from": START, "recorded_until": END}
    usage_cursor.advance(connection, usage_cursor.read(connection), **times)


def main():
    command = [Path(sys.executable).with_name("nova-fairshare"), "report"]
    for name in sys.argv[1:] or ["sqlite", "mariadb"]:
        with tempfile.TemporaryDirectory() as path, contextlib.ExitStack() as stack:
            url = stack.enter_context(mariadb(Path(path))) if name == "mariadb" else None
            new_database(Path(path), url).write(fill)
            asked = ["--since=2026-01-01", "--until=2027-01-01", f"--config-file={path}/usage.conf"]
            for form in ("html", "csv", "json"):
                began, before = time.perf_counter(), os.times().children_user
                size = len(subprocess.check_output([*command, *asked, "--format", form]))
                seconds, own = time.perf_counter() - began, os.times().children_user - before
                print(f"{name}, {form}: {seconds:.1f} s ({own:.1f} s of CPU), {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
