"""Release 0.4.0 has stored bookings that today's bounds refuse. See upgrade/bookings_story.py."""

import pytest

from tests.functional.upgrade import recordings
from tests.testbed.client import until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow


def test_they_are_kept_and_charged(tmp_path):
    with recordings.restored("cfc23c3-bookings", tmp_path) as cloud:
        before = {row["description"]: row for row in cloud.recorded["shown"]["booking list"]}
        until(lambda: len(ledger.rows(cloud, "bookings")) == 5, "the deleted one to be dropped")
        ledger.wait_for_passes(cloud)
        after = {row["description"]: row for row in cloud.ask("booking list")}

        assert after.keys() == before.keys() == {"offset", *(f"second-h{n}" for n in range(1, 5))}
        for name, row in after.items():
            for key in ("id", "user", "count", "resources", "duration", "repeat_until", "at_risk"):
                assert row[key] == before[name][key]
            if name != "offset":  # its first window has passed during the upgrade
                assert row["windows"] == before[name]["windows"][1:]
                assert (row["hosts"], row["at_risk"]) == ([name.removeprefix("second-")], False)
        (account,) = cloud.ask("credit show")
        assert (
            account["balance"] == 1000 - 4 * 8
        )  # the other was deleted in the second of its making

        def days(row):
            return [int(start[8:10]) for start, _ in row["windows"]]

        # In UTC. Monday the 6th at 09:00+10:00 is on the 5th there.
        assert (days(before["offset"]), days(after["offset"])) == (
            [6, 7, 8, 9, 10],
            [5, 6, 7, 8, 9],
        )
