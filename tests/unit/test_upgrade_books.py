"""The books of earlier releases, through `db sync` and the folding of old entries."""

import contextlib
import gzip
import json
import sqlite3
from pathlib import Path
from unittest import mock

import pytest

from nova_fairshare.conf import CONF
from nova_fairshare.db import entries, records
from nova_fairshare.ledger import retention
from nova_fairshare.model import Account, Entry
from nova_fairshare.views import credits
from tests.testbed.usage import DAY, finish, new_database

FOLDER = Path(__file__).parents[1] / "functional" / "upgrade"
RECORDINGS = [FOLDER / f"{commit}.json.gz" for commit in ("cfc23c3", "fd93fd8")]  # with budgets


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name.split(".")[0])
def test_every_balance_stays_the_same(path, tmp_path):
    recorded = json.loads(gzip.decompress(path.read_bytes()))
    with contextlib.closing(sqlite3.connect(tmp_path / "usage.db")) as old, old:
        for statement in recorded["databases"]["api.db"]:
            if statement.split("(")[0].count("fairshare_"):
                old.execute(statement)
        accounts = {Account(*row) for row in old.execute("SELECT * FROM fairshare_accounts")}
        books = [Entry(*row[1:]) for row in old.execute("SELECT * FROM fairshare_entries")]
    assert accounts

    db = new_database(tmp_path)

    assert set(db.read(lambda it: records.select(it, Account))) == accounts
    assert db.read(lambda it: records.select(it, Entry)) == books
    shown = {row["name"]: row["balance"] for row in db.read(lambda it: credits.balances(it, None))}
    # A budget that is charged by the hour also shows what has run up since the recording.
    budgets = recorded["policy"]["credits"]["groups"].items()
    hourly = {name for name, it in budgets if it["budget"]["charge"] == "hour"}
    assert {it.name: it.balance / 1e6 for it in accounts if it.name not in hourly}.items() <= (
        shown.items()
    )

    sums = db.read(lambda it: list(entries.daily_sums(it)))
    later = max(it.at for it in books) + CONF.fairshare.keep_detail + 2 * DAY
    with (
        mock.patch.object(retention.clock, "passed", lambda: later),
    ):
        finish(retention.Retention(db))
    folded = db.read(lambda it: records.select(it, Entry))
    assert {it.note for it in folded if it.type == "charge"} == {entries.FOLDED}
    assert db.read(lambda it: list(entries.daily_sums(it))) == sums
    for account in accounts:
        assert sum(it.amount for it in folded if it.name == account.name) == account.balance
