"""Which clock is believed, and for what."""

import time
from unittest import mock

import pytest

from nova_fairshare.db import clock
from tests.testbed import clocks

DAY = 86400


def leads():
    return [round((it() - time.time()) / DAY) for it in (clock.passed, clock.now, clock.latest)]


@pytest.mark.parametrize(
    ("host", "database", "expected"),
    [
        (8, 0, [0, 0, 8]),
        (-8, 0, [-8, 0, 0]),
        (0, 8, [0, 8, 8]),
        (0, -8, [-8, -8, 0]),
        (8, 8, [0, 8, 8]),
    ],
)
def test_no_clock_that_leaps_makes_a_time_pass(host, database, expected):
    with clocks.wrong(host * DAY, database * DAY):
        assert leads() == expected
    assert leads() == [0, 0, 0]


@pytest.mark.parametrize(("host", "expected"), [(8, [8, 8, 8]), (0, [0, 8, 8])])
def test_a_leap_that_lasts_is_believed_if_both_clocks_have_made_it(host, expected):
    with mock.patch.object(clock, "DOUBT_SECONDS", 0), clocks.wrong(host * DAY, 8 * DAY):
        assert leads() == expected
