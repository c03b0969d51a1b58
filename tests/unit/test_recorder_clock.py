"""The record of runs goes on from the right place when a clock has been wrong."""

import time
from unittest import mock

import pytest

from nova_fairshare import engine
from nova_fairshare.db import clock, records, usage_cursor
from nova_fairshare.nova_compat import archive
from nova_fairshare.observe import recorder
from tests.testbed.usage import DAY, finish, new_database

NOW = int(time.time())


@pytest.fixture
def sweep(tmp_path):
    """Sweeps an empty cell by those two clocks. Gives from when it has read, and the cursor."""
    db, policy = new_database(tmp_path), engine.Policy(engine.EMPTY)
    db.write(lambda it: records.set_control(it, policy=policy.text, policy_digest=policy.digest))

    def run(own, databases):
        with (
            mock.patch.multiple(
                clock, passed=lambda: min(own, databases), latest=lambda: max(own, databases)
            ),
            mock.patch.object(archive, "changed_since", return_value={"c": set()}) as changed,
            mock.patch.object(archive, "living", return_value=[]),
        ):
            finish(recorder.Recorder(db))
        return changed.call_args.args[0].get("c"), db.read(usage_cursor.read)

    run(NOW - 9 * DAY, NOW - 9 * DAY)
    run(NOW, NOW)
    return run


def test_a_leader_whose_clock_is_ahead_skips_nothing(sweep):
    _, cursor = sweep(NOW + 3600, NOW + 30)
    assert cursor.recorded_until == NOW + 30
    assert sweep(NOW + 3630, NOW + 60)[0] == NOW + 30


def test_the_record_goes_on_once_clocks_that_had_leapt_are_set_right(sweep):
    sweep(NOW + 300 * DAY, NOW + 300 * DAY)
    since, cursor = sweep(NOW + 3600, NOW + 3600)
    assert NOW - DAY <= since <= NOW
    assert cursor.recorded_until == cursor.cells["c"]["until"] == NOW + 3600


def test_one_clock_that_is_behind_does_not_set_the_record_back(sweep):
    for clocks in [(NOW - 5 * DAY, NOW + 30), (NOW + 30, NOW - 5 * DAY)]:
        since, cursor = sweep(*clocks)
        assert since == cursor.recorded_until == NOW
