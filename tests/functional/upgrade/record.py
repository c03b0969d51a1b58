"""Runs a release's own test bed, leaves work under way in it, and stores what it has written."""

import datetime
import gzip
import json
import os
import sqlite3
import sys
import tempfile
import time
import traceback
from pathlib import Path

from oslo_utils import timeutils

# The recording must lie in the past of any machine that restores it. Nova binds these on import.
AGO, real_time, real_utcnow = time.time() - 1_735_689_600, time.time, timeutils.utcnow
time.time = lambda: real_time() - AGO
timeutils.utcnow = lambda *args, **kw: real_utcnow(*args, **kw) - datetime.timedelta(seconds=AGO)

try:
    from tests.testbed import client
    from tests.testbed.in_process import ledger, services
except ImportError:  # where commit fd93fd8 has them
    from tests.cloud import client, ledger, services

from nova import version  # noqa: E402

from nova_fairshare.conf import CONF  # noqa: E402

HOSTS = {name: {"VCPU": 8, "MEMORY_MB": 16384} for name in ("h1", "h2", "h3")}
POLICY = {
    "version": 1,
    "groups": {"lab": {"projects": ["lender"]}},
    "pools": {
        "default": {
            "price": {"VCPU": 1},
            "groups": {"lab": {"guarantee": {"VCPU": 8}, "lend": True}},
        }
    },
    "credits": {"groups": {"*": {"budget": {"amount": 100, "charge": "launch"}}}},
}
MAX_WAIT = 10**9
NOT_STORED = ("alembic_version", "cell_mappings")  # the cloud that restores it makes these


def leave_work(cloud):
    """Returns the servers, by their part in the story."""
    admin = client.Nova(cloud.url)
    admin.add_flavor("c8", 8, 512)
    admin.add_flavor("spot", 8, 512, {"fairshare:preemptible": "true"})
    lender, borrower, creator, shelver = map(
        admin.acting_as, ("lender", "borrower", "creator", "shelver")
    )
    shelved = shelver.boot("c8")
    shelver.act(shelved, "shelve")
    shelver.wait_for(shelved, "SHELVED_OFFLOADED")
    others = [borrower.boot("c8") for _ in range(2)]
    victim = borrower.boot("spot")  # on the room that is guaranteed to the lender
    owed = lender.create("c8")
    borrower.wait_for_notice(victim, "to be shelved")
    shelver.act(shelved, "unshelve")
    shelver.wait_for_reason(shelved, ("capacity", "guarantee"), "SHELVED_OFFLOADED")
    parked = creator.create("c8", metadata={"job": "42"}, adminPass="kept-secret")
    creator.wait_for_reason(parked, ("capacity", "guarantee"))
    ledger.wait_for_passes(cloud)
    return {"shelved": shelved, "parked": parked, "owed": owed, "victim": victim, "others": others}


def dump(path):
    """SQL that creates and fills our tables, and fills those of Nova and Placement."""
    db, lines = sqlite3.connect(path), []
    for kind, name, create in db.execute("SELECT type, tbl_name, sql FROM sqlite_master"):
        if name.startswith("fairshare_") and create:
            lines.append(create)
        if kind == "table" and name not in NOT_STORED:
            columns = [f'"{row[1]}"' for row in db.execute(f"PRAGMA table_info({name})")]
            columns = [each for each in columns if each != '"traceback"']  # it has local paths
            rows = db.execute(f"SELECT {', '.join(f'quote({c})' for c in columns)} FROM {name}")
            lines += (
                f"REPLACE INTO {name} ({', '.join(columns)}) VALUES ({', '.join(row)})"
                for row in rows
            )
    return lines


def main(target):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cloud = services.Cloud(folder, HOSTS, policy=POLICY)
        CONF.set_override("max_wait", MAX_WAIT, "fairshare")
        recorded = {
            "servers": leave_work(cloud),
            "nova": int(version.version_string().split(".")[0]),
            "hosts": HOSTS,
            "policy": POLICY,
            "max_wait": MAX_WAIT,
            "key": (folder / "fairshare.key").read_text(),
            "databases": {path.name: dump(path) for path in sorted(folder.glob("*.db"))},
        }
        cloud.stop_queue()
    Path(target).write_bytes(gzip.compress(json.dumps(recorded, indent=1).encode(), mtime=0))


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except Exception:
        traceback.print_exc()
    os._exit(0)  # Nova's threads would keep the process alive
