"""An extension follows the dates of the grants in the books."""

import time

import pytest

from nova_fairshare import hints
from nova_fairshare.changes import extension
from nova_fairshare.views.columns import timestamp
from tests.functional import terms
from tests.testbed.in_process import ledger

HOUR, DAY = 3600, 86400


def test_an_extension_lasts_as_long_as_the_grants_do(cloud, admin, operator):
    pool = {"price": {"VCPU": 1}, "time_limit": {"default": "30m", "max": "7d"}}
    credits = {"groups": {"*": {"budget": {"amount": 0, "charge": "hour"}}}}
    ledger.publish(cloud, pools={"default": pool}, credits=credits)
    db, lapse = cloud.queue.db, int(time.time()) + HOUR
    grant = ("credit", "grant", "--group", "extended", "--new", "1000")
    operator(*grant, "--until", timestamp(lapse))
    try:
        server = admin.acting_as("extended").boot("c1")
        terms.wait_for_stage(cloud, server, "running")
        wish = extension.Wish(server, "me", seconds=6 * DAY)
        with pytest.raises(extension.Refused, match="budget would run out") as refusal:
            extension.extend(db.read, db.exclusively, wish)
        assert hints.moment(refusal.value.latest_end) == pytest.approx(lapse, abs=5)

        operator(*grant, "--from", timestamp(lapse))
        (granted,) = extension.extend(db.read, db.exclusively, wish)
        assert hints.moment(granted["ends_at"]) == pytest.approx(time.time() + 6 * DAY, abs=60)
    finally:
        terms.forget_all(cloud)
