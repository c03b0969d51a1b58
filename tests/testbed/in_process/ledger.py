"""Reads a cloud's fairshare tables from outside."""

import contextlib
import json
import sqlite3

from nova_fairshare.db.preemptions import STAGE_NAMES
from tests.testbed import config
from tests.testbed.client import Placement, until

SERVER_TABLES = ("claims", "holds", "usage", "requests")


def query(cloud, sql, database="api"):
    with contextlib.closing(
        sqlite3.connect(cloud.folder / f"{database}.db", timeout=60)
    ) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(sql)]


def rows(cloud, table):
    return query(cloud, f"SELECT * FROM fairshare_{table}")


def preemptions(cloud):
    """With the stages that operators see."""
    found = (row for row in rows(cloud, "actions") if row["cause"] == "preemption")
    return [row | {"stage": STAGE_NAMES[row["stage"]]} for row in found]


def wait_until_empty(cloud):
    until(lambda: not Placement(cloud.placement_url).consumers(), "Placement to be empty")
    for table in SERVER_TABLES:
        until(lambda table=table: not rows(cloud, table), f"the {table} table to be empty")


def wait_for_passes(cloud, count=2):
    """After two more sweeps, the queue service has seen whatever happened before this call."""
    sweeps = cloud.folder / "sweeps"  # a byte for each
    first = sweeps.stat().st_size
    until(lambda: sweeps.stat().st_size >= first + count, "the queue service")


def publish(cloud, **policy):
    text = json.dumps({"version": 1, **policy})
    config.write_policy(cloud.folder, text)
    until(lambda: rows(cloud, "control")[0]["policy"] == text.encode(), "the policy")
    wait_for_passes(cloud)


def limit_everyone(cloud, cores):
    publish(cloud, pools={"default": {"groups": {"*": {"limit": {"VCPU": cores}}}}})
