"""Runs a release's own test bed, leaves work under way in it, and stores what it has written."""

import gzip
import importlib
import json
import os
import sqlite3
import sys
import tempfile
import time
import traceback
from pathlib import Path

import clocks

clocks.set_to(1_735_689_600)  # in the past of any machine that restores the recording

try:
    from tests.testbed.in_process import services
except ImportError:  # where commit fd93fd8 has it
    from tests.cloud import services

import commands  # noqa: E402
from nova import version  # noqa: E402
from nova.image import glance  # noqa: E402

from nova_fairshare.conf import CONF  # noqa: E402

MAX_WAIT = 10**9
TRACEBACKS = ('"traceback"', '"details"')  # columns with local paths
NOT_STORED = ("alembic_version", "cell_mappings")  # the cloud that restores it makes these


def dump(path):
    """SQL that creates and fills our tables, and fills those of Nova and Placement."""
    db, lines = sqlite3.connect(path), []
    for kind, name, create in db.execute("SELECT type, tbl_name, sql FROM sqlite_master"):
        if name.startswith("fairshare_") and create:
            lines.append(create)
        if kind == "table" and name not in NOT_STORED:
            columns = [f'"{row[1]}"' for row in db.execute(f"PRAGMA table_info({name})")]
            columns = [each for each in columns if each not in TRACEBACKS]
            rows = db.execute(f"SELECT {', '.join(f'quote({c})' for c in columns)} FROM {name}")
            lines += (
                f"REPLACE INTO {name} ({', '.join(columns)}) VALUES ({', '.join(row)})"
                for row in rows
            )
    return lines


def snapshots():
    """The fake Glance keeps them only in memory."""
    made = (it for it in glance.API().get_all(None) if it["properties"].get("instance_uuid"))
    return [{key: it[key] for key in it if not key.endswith("_at")} for it in made]


def main(story, target):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cloud = services.Cloud(folder, story.HOSTS, policy=story.POLICY)
        CONF.set_override("max_wait", MAX_WAIT, "fairshare")
        servers = story.leave_work(cloud)
        cloud.stop_queue()
        recorded = {
            "servers": servers,
            "at": time.time(),
            "snapshots": snapshots(),
            "shown": {line: commands.run(cloud, line) for line in story.SHOWN},
            "nova": int(version.version_string().split(".")[0]),
            "hosts": story.HOSTS,
            "policy": story.POLICY,
            "max_wait": MAX_WAIT,
            "key": (folder / "fairshare.key").read_text(),
            "databases": {path.name: dump(path) for path in sorted(folder.glob("*.db"))},
        }
    Path(target).write_bytes(gzip.compress(json.dumps(recorded, indent=1).encode(), mtime=0))


if __name__ == "__main__":
    try:
        main(importlib.import_module(sys.argv[1]), sys.argv[2])
    except Exception:
        traceback.print_exc()
    os._exit(0)  # Nova's threads would keep the process alive
