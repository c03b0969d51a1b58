"""What a reader of the message bus gets, compared with the samples in the manual."""

import json
import re
import threading
import uuid
from pathlib import Path
from unittest import mock

import oslo_messaging
import pytest
from nova import exception
from nova import rpc as nova_rpc
from oslo_messaging._drivers import impl_fake

import nova_fairshare
from nova_fairshare.db import records, requests, tables
from nova_fairshare.nova_compat import notifications, rpc
from nova_fairshare.queue import wait_watch
from tests.functional import bookings, moves, terms
from tests.testbed.client import until
from tests.testbed.in_process import ledger, services

DOCS = Path(__file__).parents[2] / "docs"
HOUR = 3600
DATA = "fairshare_object.data"
ENVELOPE, *SECTIONS = (DOCS / "notifications.md").read_text().split("\n### `fairshare.")
SAMPLES = {text.partition("`")[0]: text for text in SECTIONS}


def sample(text):
    """Where there are several, a later one fills in what is null."""
    first, *more = map(json.loads, re.findall(r"```json\n(.*?)```", text, re.DOTALL))
    for each in more:
        assert each.keys() == first.keys()
        first = {key: each[key] if value is None else value for key, value in first.items()}
    return first


def shape(value):
    if isinstance(value, dict):
        return {key: shape(each) for key, each in value.items()}
    if isinstance(value, list):
        return [shape(each) for each in value]
    if isinstance(value, str):
        return "time" if re.fullmatch(r"[-\d]{10}T[:\d]{8}Z", value) else "text"
    return "number" if type(value) in (int, float) else type(value).__name__


def check(message):
    event, data = message["event_type"].removeprefix("fairshare."), message["payload"][DATA]
    bare = message | {"payload": message["payload"] | {DATA: {}}}
    assert shape(bare) == shape(sample(ENVELOPE))
    (version,) = re.findall(r"Its version is (\d\.\d)", SAMPLES[event]) or ["1.0"]
    assert bare["payload"]["fairshare_object.version"] == version
    shown = shape(sample(SAMPLES[event]))
    nullable = re.findall(r"`(\w+)`", SAMPLES[event].partition("Can be null:")[2].split("\n")[0])
    assert data.keys() == shown.keys(), event
    for key, sent in shape(data).items():
        if isinstance(sent, list):
            assert set(sent) <= set(shown[key]), (event, key)
        elif sent != "NoneType" or key not in nullable:
            assert sent == shown[key], (event, key)
    assert not re.search("token-of-|hunter2", json.dumps(message))


@pytest.fixture
def heard(cloud, override):
    """Gives the data of all that have been sent with an event. Each must be like its sample."""
    override("driver", ["messagingv2"], "oslo_messaging_notifications")
    send, messages = impl_fake.FakeDriver.send_notification, []

    def note(driver, target, context, message, *more, **options):
        send(driver, target, context, message, *more, **options)
        assert (target.topic, context) == ("notifications.info", {})
        messages.append(json.loads(json.dumps(message)))

    def of(event):
        return [m["payload"][DATA] for m in messages if m["event_type"] == f"fairshare.{event}"]

    def settled(event):
        mark = str(uuid.uuid4())
        notifications.send("mark", "1.0", mark=mark)
        until(lambda: {"mark": mark} in of("mark"), "the sender to catch up", interval=0.01)
        return of(event)

    with mock.patch.object(impl_fake.FakeDriver, "send_notification", note):
        settled("mark")
        messages.clear()
        yield settled
        settled("mark")
    for message in messages:
        if message["event_type"] != "fairshare.mark":
            check(message)


def one(heard, event):
    (data,) = until(lambda: heard(event), event)
    return data


def test_the_manual_has_a_sample_of_each_event_and_this_file_provokes_each():
    source = "".join(it.read_text() for it in Path(nova_fairshare.__file__).parent.rglob("*.py"))
    sent = re.findall(r'notifications\.send\(\s*f?"([^"]+)"', source)
    assert len(sent) == source.count("notifications.send(")
    patterns = [each.replace("{event}", r"\w+") for each in sent]
    assert [it for it in patterns if not any(re.fullmatch(it, name) for name in SAMPLES)] == []
    assert set(re.findall(r'one\(heard, "(.*?\w)"\)', Path(__file__).read_text())) == set(SAMPLES)
    assert [name for name in SAMPLES if f"[`{name}`]" not in ENVELOPE] == []


def test_a_request_is_announced_once_when_it_is_parked_and_once_when_it_runs(
    cloud, admin, alice, full, heard
):
    servers = alice.create_many("c4", 2, adminPass="hunter2")
    parked = one(heard, "request.parked")
    assert (parked["server_ids"], parked["kind"]) == (servers, "create")
    assert (parked["project_id"], parked["user_id"]) == ("a", "a-user")
    assert parked["expires_at"] > parked["submitted_at"]

    send = rpc.send
    with mock.patch.object(rpc, "send", lambda *message: [send(*message), send(*message)]):
        admin.delete(full["h1"])
        started = one(heard, "request.started")
    assert [alice.status(each) for each in started["server_ids"]] == ["ACTIVE"] * 2
    assert started["request_id"] == parked["request_id"]
    cloud.stop_queue()
    cloud.start_queue()
    assert (heard("request.parked"), heard("request.started")) == ([parked], [started])


def age(cloud, server, seconds):
    def change(db):
        it = requests.get(db, server)
        earlier = {"submitted_at": it.submitted_at - seconds, "deadline": it.deadline - seconds}
        assert requests.advance(db, it, **earlier)

    cloud.queue.db.exclusively(change)


def test_a_user_is_warned_once_and_then_told_how_each_wait_has_ended(cloud, alice, heard, operator):
    ledger.limit_everyone(cloud, "0%")
    old, older, young = (alice.create("c1") for _ in range(3))
    brief = alice.create("c1", {"fairshare:max_wait": "50m"})
    for server in (old, older, young, brief):
        alice.wait_for_reason(server, "limit")
    cloud.stop_queue()
    cloud.queue.db.write(lambda db: records.put_notes(db, {wait_watch.WARNED_UNTIL: 0}))
    for server, hours in ((old, 18.1), (older, 23), (young, 17.9), (brief, 0.75)):
        age(cloud, server, hours * HOUR)
    found = cloud.queue.db.read(wait_watch._find)
    cloud.start_queue()
    wait_watch.WaitWatch(cloud.queue.db).run()
    warning = one(heard, "wait.expiring")
    assert (warning["server_ids"], warning["reason"]) == ([older, old], alice.reason(older))
    wait_watch.WaitWatch(cloud.queue.db).run()
    with mock.patch.object(wait_watch, "_find", lambda _: found):  # a leader that had stalled
        wait_watch.WaitWatch(cloud.queue.db).run()
    assert heard("wait.expiring") == [warning]

    alice.delete(young)
    age(cloud, older, HOUR)
    late = one(heard, "request.timed_out")
    assert (late["server_ids"], late["waited"] // HOUR) == ([older], 24)
    assert late["reason"] in alice.wait_for_fault(older)
    operator("queue", "cancel", old)
    failed = one(heard, "request.failed")
    assert (failed["server_ids"], "cancelled" in failed["reason"]) == ([old], True)
    assert heard("request.started") == []


@pytest.mark.slow
def test_a_dead_bus_holds_up_no_request_and_gets_the_news_afterwards(cloud, alice, heard):
    is_back, notifier = threading.Event(), oslo_messaging.Notifier

    def hanging(transport, publisher, **options):
        assert transport is nova_rpc.NOTIFICATION_TRANSPORT
        is_back.wait(120)
        return notifier(transport, publisher, **options)

    with mock.patch("oslo_messaging.Notifier", hanging):
        try:
            ledger.limit_everyone(cloud, "0%")
            server = alice.create("c1")
            alice.wait_for_reason(server, "limit")
            ledger.publish(cloud)
            alice.wait_for(server, "ACTIVE")
            until(lambda: not ledger.rows(cloud, "requests"), "the request to be erased")
        finally:
            is_back.set()
        assert one(heard, "request.started")["server_ids"] == [server]


@pytest.mark.slow
def test_a_job_an_idle_server_and_an_old_snapshot(cloud, alice, bob, guests, heard, override):
    override("preempt_notice", 0)
    job = alice.boot("c1", {"fairshare:on_poweroff": "delete"})
    guests.power_off(job)
    assert one(heard, "job.end")["action"] == "delete"

    groups = {"*": {"limit": {"VCPU": 1}}}
    pool = {"idle": {"after": "2s", "notice": "1s"}, "keep_shelved": "7d", "groups": groups}
    ledger.publish(cloud, pools={"default": pool})
    try:
        server = bob.boot("c1")
        assert one(heard, "idle.notice")["server_id"] == server
        bob.acting_as("b", "another").create("c1")
        assert one(heard, "shelved.notice")["server_id"] == server
    finally:
        bookings.forget_all(cloud)


@pytest.mark.slow
def test_a_server_that_fails_on_its_host_is_not_said_to_have_started(cloud, alice, heard):
    ledger.limit_everyone(cloud, "0%")
    good, bad = alice.create_many("c1", 2)
    alice.wait_for_reason(good, "limit")
    spawn = services.CloudDriver.spawn

    def fail_one(driver, context, instance, *more, **options):
        if instance.uuid == bad:
            raise exception.BuildAbortException(instance_uuid=bad, reason="a broken image")
        spawn(driver, context, instance, *more, **options)

    with mock.patch.object(services.CloudDriver, "spawn", fail_one):
        ledger.publish(cloud)
        assert one(heard, "request.failed")["server_ids"] == [bad]
    assert one(heard, "request.started")["server_ids"] == [good]


@pytest.mark.slow
def test_an_unshelve_that_is_asked_for_again_is_parked_once(cloud, alice, heard):
    server = alice.boot("c1")
    alice.act(server, "shelve")
    alice.wait_for(server, "SHELVED_OFFLOADED")
    ledger.limit_everyone(cloud, "0%")
    for count in (1, 2):
        alice.act(server, "unshelve")
        alice.wait_for(server, "SHELVED_OFFLOADED")
        alice.wait_for_reason(server, "limit", "SHELVED_OFFLOADED")
        assert alice.actions(server).count("unshelve") == count
    ledger.publish(cloud)
    assert one(heard, "request.started")["kind"] == "unshelve"
    assert one(heard, "request.parked")["server_ids"] == [server]


@pytest.mark.slow
def test_a_term_a_preemption_and_a_return_name_no_other_project(cloud, admin, heard, override):
    override("preempt_notice", 0)
    owner, borrower = admin.acting_as("owner"), admin.acting_as("borrower")
    for host in ("h2", "h3"):
        admin.set_service(host, status="disabled")
    pool = {
        "time_limit": {"max": "1d", "at_end": "yield"},
        "groups": {"lenders": {"guarantee": {"VCPU": 8}, "lend": True}},
    }
    ledger.publish(cloud, groups={"lenders": {"projects": ["owner"]}}, pools={"default": pool})
    try:
        victim = borrower.boot("c8", {"fairshare:time_limit": "2s"})
        told = [one(heard, "term.notice"), one(heard, "term.end")]
        owed = owner.create("c8")
        told += [one(heard, "preemption.notice"), one(heard, "preemption.end")]
        assert {(it["server_id"], it["project_id"]) for it in told} == {(victim, "borrower")}
        assert not re.search("owner|lenders", json.dumps(told))
        theirs = [one(heard, "request.parked"), one(heard, "request.started")]
        assert (theirs[1]["server_ids"], "borrower" in json.dumps(theirs)) == ([owed], False)

        owner.delete(owed)
        (back,) = until(lambda: heard("request.started")[1:], "the return")
        assert (back["kind"], back["server_ids"]) == ("return", [victim])
    finally:
        terms.forget_all(cloud)
        cloud.queue.db.write(lambda db: db.execute(tables.actions.delete()))


@pytest.mark.slow
def test_a_low_budget(cloud, admin, heard, operator):
    budget = {"amount": 1000, "charge": "hour", "refill": "monthly"}
    pools, credits = (
        {"default": {"price": {"VCPU": 1}}},
        {"groups": {"spenders": {"budget": budget}}},
    )
    ledger.publish(
        cloud, groups={"spenders": {"projects": ["spender"]}}, pools=pools, credits=credits
    )
    admin.acting_as("spender").boot("c1")
    operator("credit", "grant", "--group", "spenders", "-950")
    cloud.stop_queue()  # a new service looks at once
    cloud.start_queue()
    assert round(one(heard, "budget.low")["balance"]) == 50


@pytest.mark.slow
def test_a_booking_at_risk_names_no_other_projects_server_but_a_drain_does(
    cloud, admin, bob, heard, operator
):
    first, second = bob.boot("c8"), bob.boot("c8")
    pool = {"groups": bookings.MAY_BOOK}
    ledger.publish(cloud, pools={"default": pool})
    (free,) = {*cloud.computes} - {bob.host_of(first), bob.host_of(second)}
    try:
        with bookings.serving(cloud) as api:
            made = bookings.book(api, "a", description="a practical")
        admin.set_service(free, forced_down=True)
        told = one(heard, "booking.at_risk")
        assert (told["booking_id"], told["project_id"]) == (made["id"], "a")
        assert "will not end in time" in told["risk"]
        assert (told["in_the_way"], told["hosts"]) == ([], None)

        operator("drain", bob.host_of(first), "--from", bookings.in_seconds(HOUR), "--for", "1h")
        (drain,) = until(lambda: heard("booking.at_risk")[1:], "the drain's")
        assert (drain["hosts"], drain["in_the_way"]) == ([bob.host_of(first)], [first])
    finally:
        bookings.forget_all(cloud)


@pytest.mark.slow
def test_a_drain_moves_one_server_and_tells_of_one_that_stays(cloud, admin, bob, heard):
    moving = moves.boot_on(admin, bob, "h1", "c2")
    staying = moves.boot_on(admin, bob, "h1", "c1", config_drive=True)
    drain = {"hosts": ["h1"], "from": bookings.in_seconds(HOUR), "for": "1h", "clear": "migrate"}
    try:
        ledger.publish(cloud, pools={"default": {"bookings": {"firmware": drain}}})
        start, end = one(heard, "move.start"), one(heard, "move.end")
        assert (start["server_id"], start["source"], end["result"]) == (moving, "h1", "done")
        told = one(heard, "drain.notice")
        assert (told["server_id"], told["due_at"]) == (staying, drain["from"])
    finally:
        moves.forget_all(cloud)
