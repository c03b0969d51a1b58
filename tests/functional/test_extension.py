"""Extending a term, through the client, the API and the operator's command."""

import json
import time
from unittest import mock

import pytest

from nova_fairshare import hints
from nova_fairshare.api import throttle
from nova_fairshare.changes import extension
from nova_fairshare.db import terms
from nova_fairshare.osc import base
from tests.functional import bookings
from tests.functional import terms as shared
from tests.functional.terms import move_end, shown, term_of, wait_for_stage
from tests.functional.test_names import ALICE, PHYSICS, named  # noqa: F401
from tests.functional.test_victims import set_task
from tests.testbed.client import until
from tests.testbed.in_process import ledger

HOUR, DAY = 3600, 86400


@pytest.fixture
def physics(cloud, admin):
    ledger.publish(cloud, pools={"default": {"time_limit": {"default": "4h", "max": "7d"}}})
    yield admin.acting_as(PHYSICS, ALICE)
    shared.forget_all(cloud)


def test_a_member_extends_a_server_under_notice_and_nobody_else_does(cloud, physics, named):  # noqa: F811
    def extend(words, token="physics"):
        return json.loads(named.openstack(token, f"server extend {words} -f json"))

    def refusal(words, token="physics"):
        with pytest.raises(base.Refused) as refused:
            extend(words, token)
        return refused.value.error

    server = physics.boot("c1", name="job")
    wait_for_stage(cloud, server, "running")
    move_end(cloud, server, 0)
    physics.wait_for_notice(server, "to be shelved")

    assert refusal(server, "biology")["status"] == 404
    assert refusal("job --for soon")["status"] == 400
    too_long = refusal("job --for 8d")
    assert (too_long["status"], too_long["reason"]) == (409, "time_limit")
    assert hints.moment(too_long["latest_end"]) == pytest.approx(time.time() + 7 * DAY, abs=60)
    assert too_long["latest_end"] in too_long["detail"]

    end = hints.as_text(time.time() + 2 * DAY)
    assert [extend(f"job --until {end}")["ends_at"] for _ in range(2)] == [end, end]
    assert extend("job --for 1h")["ends_at"] == end
    until(lambda: physics.show(server)["metadata"] == {shared.ENDS_AT: end}, "the new end")
    assert len(ledger.rows(cloud, "extensions")) == 1
    (row,) = json.loads(named.openstack("physics", "server list -f json"))
    assert (row["State"], row["Ends At"], row["Extended By"]) == ("running", end, ALICE)
    for token, words, count in (
        ("biology", "", 0),
        ("admin", "--project physics", 1),
        ("admin", "--group physics", 1),
        ("admin", "--group biology", 0),
    ):
        assert len(json.loads(named.openstack(token, f"server list {words} -f json"))) == count
    with pytest.raises(base.Refused, match="No project within your reach"):
        named.openstack("biology", f"server list --project {PHYSICS}")

    with mock.patch.object(throttle, "MAX_DEBT", -1):
        assert refusal("job --for 3d")["status"] == 429

    assert "7d" in named.operator("extend job --for 30d", status=2)
    named.operator("extend job --for 30d --force")
    until(lambda: shown(physics, server) > time.time() + 29 * DAY, "the forced end")


@pytest.mark.slow
def test_an_extension_gives_no_second_notice_and_loses_to_an_ending_that_has_begun(cloud, physics):
    db, server = cloud.queue.db, physics.boot("c1")
    wait_for_stage(cloud, server, "running")
    move_end(cloud, server, 0)
    wait_for_stage(cloud, server, "notice")
    move_end(cloud, server, 60)
    extension.extend(db.read, db.exclusively, extension.Wish(server, "me", seconds=600))
    assert wait_for_stage(cloud, server, "notice").ends_at == pytest.approx(
        time.time() + 600, abs=30
    )

    def write_after_the_end(work):
        move_end(cloud, server, 0)
        until(lambda: term_of(cloud, server).stage is terms.TermStage.TAKING, "the ending")
        return db.exclusively(work)

    set_task(server, "image_uploading")
    with (
        mock.patch.object(extension, "LOCK_SECONDS", 0),
        pytest.raises(extension.Refused, match="being ended"),
    ):
        extension.extend(db.read, write_after_the_end, extension.Wish(server, "me", seconds=DAY))
    set_task(server, None)
    wait_for_stage(cloud, server, "ended")


@pytest.mark.slow
def test_a_booked_hosts_spare_room_is_given_only_while_rounds_run(cloud, physics, operator):
    db, server = cloud.queue.db, physics.boot("c1")
    wait_for_stage(cloud, server, "running")
    wish = extension.Wish(server, "me", seconds=2 * DAY)
    room = ("--group", PHYSICS, "--resources", "VCPU=5", "--count", "3")
    operator("booking", "create", *room, "--from", bookings.in_seconds(DAY), "--for", "1h")
    try:
        cloud.stop_queue()
        with pytest.raises(extension.Refused, match="queue service is down"):
            extension.extend(db.read, db.exclusively, wish)
        cloud.start_queue()
        ledger.wait_for_passes(cloud)
        (granted,) = extension.extend(db.read, db.exclusively, wish)
        assert hints.moment(granted["ends_at"]) == pytest.approx(time.time() + 2 * DAY, abs=60)
    finally:
        bookings.forget_all(cloud)
