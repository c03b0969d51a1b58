"""Requests that outwait their tokens, and the secrets that they hold meanwhile."""

import base64
import os
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from keystoneauth1 import session
from keystoneauth1.identity import v3

from tests.testbed.client import until
from tests.testbed.processes import api, ledger, processes, settings

TOKEN_SECONDS = 60


def restart_keystone(token_seconds):
    settings.write_keystone(token_seconds)
    processes.stop("keystone")
    processes.start("keystone")


def application_credential(name):
    path = f"/users/{api.find('user', name)}/application_credentials"
    body = {"application_credential": {"name": uuid.uuid4().hex}}
    url = f"{settings.URLS['keystone']}/v3"
    made = api.log_in(name).post(url + path, json=body).json()["application_credential"]
    auth = v3.ApplicationCredential(
        url, application_credential_id=made["id"], application_credential_secret=made["secret"]
    )
    return session.Session(auth)


def networks():
    return api.service("network").get("/v2.0/networks").json()["networks"]


def create_with_a_port(nova, **fields):
    (network,) = networks()
    server = nova.create("c16", networks=[{"uuid": network["id"]}], **fields)
    nova.wait_for_reason(server, "capacity")
    return server


def assert_starts_with_a_port(admin, server):
    admin.wait_for(server, "ACTIVE")
    assert len(api.service("network").get(f"/v2.0/ports?device_id={server}").json()["ports"]) == 1


def trusts_in_keystone():
    return api.service("identity").get("/OS-TRUST/trusts").json()["trusts"]


def end_the_trust_of(server):
    """As when a federated user's group membership runs out: the user's own token is untouched."""
    (trust,) = (row["id"] for row in ledger.rows("trusts") if row["request"] == server)
    api.service("identity").delete(f"/OS-TRUST/trusts/{trust}")


def test_servers_start_after_their_tokens_have_expired(admin, full, operator):
    by_credential = application_credential("biology")
    restart_keystone(TOKEN_SECONDS)
    try:
        short = [api.nova("biology", by_credential.get_token()), api.nova("physics")]
        expired_at = time.monotonic() + TOKEN_SECONDS + 2
    finally:
        restart_keystone(3600)  # the services' own tokens should last
    first, second = (create_with_a_port(nova) for nova in short)
    assert [row["request"] for row in ledger.rows("trusts")] == [second]
    with_neither = short[1].create("c1")
    short[1].wait_for_reason(with_neither, "capacity")
    end_the_trust_of(with_neither)
    time.sleep(expired_at - time.monotonic())
    for nova in short:
        check = api.service("identity").get(
            "/auth/tokens", headers={"X-Subject-Token": nova.token}, raise_exc=False
        )
        assert check.status_code == 404

    operator("queue", "hold", second)
    operator("queue", "promote", with_neither)
    admin.delete(full[0])
    assert "no longer valid" in admin.wait_for_fault(with_neither)
    assert_starts_with_a_port(admin, first)
    operator("queue", "release", second)

    owner = ["--keystone-user", os.getuid(), "--keystone-group", os.getgid()]
    for _ in range(2):
        processes.manage("keystone-manage", "fernet_rotate", *owner)
    restart_keystone(3600)  # empties its cache of tokens
    admin = api.nova("admin")
    admin.delete(full[1])
    assert_starts_with_a_port(admin, second)
    ledger.wait_until_trusts_are_swept()
    assert api.service("identity").get("/OS-TRUST/trusts").json()["trusts"] == []


@pytest.mark.parametrize("kind", ["password", "application credential"])
def test_a_disabled_users_server_does_not_start(admin, full, kind):
    name = f"leaver-{uuid.uuid4().hex[:8]}"
    api.add_user(name)
    login = api.log_in(name) if kind == "password" else application_credential(name)
    leaver = api.nova(name, login.get_token())
    server = leaver.create("c1")
    leaver.wait_for_reason(server, "capacity")
    body = {"user": {"enabled": False}}
    api.service("identity").patch(f"/users/{api.find('user', name)}", json=body)

    admin.delete(full[0])

    assert "lost access" in admin.wait_for_fault(server)
    assert server not in (settings.STATE / "spawned").read_text()


def test_a_keystone_outage_is_not_mistaken_for_lost_access(physics):
    ledger.limit_everyone("0%")
    server = physics.create("c1")
    physics.wait_for_reason(server, "limit")
    with processes.paused(*processes.CONDUCTORS):
        ledger.publish()
        until(lambda: ledger.rows("requests")[0]["stage"] == "sent", "the replay")
        processes.stop("keystone")
    until(lambda: ledger.rows("requests")[0]["failures"], "the replay to fail")
    processes.start("keystone")
    physics.wait_for(server, "ACTIVE")


def test_a_trust_whose_conductor_died_before_recording_it_is_still_deleted(physics):
    ledger.limit_everyone("0%")
    server = physics.create("c1")
    physics.wait_for_reason(server, "limit")
    ledger.execute("UPDATE fairshare.fairshare_trusts SET id = NULL")
    assert len(api.service("identity").get("/OS-TRUST/trusts").json()["trusts"]) == 1
    physics.delete(server)
    ledger.wait_until_trusts_are_swept()
    assert api.service("identity").get("/OS-TRUST/trusts").json()["trusts"] == []


def test_planted_secrets_are_in_no_log_and_no_fairshare_table(admin, physics, full):
    password, text = uuid.uuid4().hex, uuid.uuid4().hex
    user_data = base64.b64encode(text.encode()).decode()
    server = create_with_a_port(physics, adminPass=password, user_data=user_data)
    tables = [next(iter(row.values())) for row in ledger.execute("SHOW TABLES FROM fairshare")]
    dump = repr([ledger.execute(f"SELECT * FROM fairshare.{table}") for table in tables])
    admin.delete(full[0])
    physics.wait_for(server, "ACTIVE")

    logs = "".join(path.read_text(errors="replace") for path in settings.STATE.glob("logs/*"))
    assert server in dump
    assert server in logs
    for secret in (physics.token, password, text, user_data):
        assert secret not in dump
        assert secret not in logs


def test_an_unshelve_keeps_the_trust_that_is_made_before_it_is_parked(physics):
    server = physics.boot("c1")
    physics.act(server, "shelve")
    physics.wait_for(server, "SHELVED_OFFLOADED")
    ledger.limit_everyone("0%")
    # The reason is written between those two steps.
    with ledger.slow_inserts("instance_metadata", seconds=3):
        physics.act(server, "unshelve")
        until(lambda: ledger.rows("requests"), "the unshelve to be parked")
    assert len(api.service("identity").get("/OS-TRUST/trusts").json()["trusts"]) == 1
    ledger.publish()
    physics.wait_for(server, "ACTIVE")


def test_a_server_starts_with_its_own_token_if_its_trust_has_died(admin, physics, full):
    server = create_with_a_port(physics)
    end_the_trust_of(server)
    admin.delete(full[0])
    assert_starts_with_a_port(admin, server)


def test_a_token_that_has_lost_a_role_does_not_stand_in_for_the_trust(admin, full):
    name, keystone = f"demoted-{uuid.uuid4().hex[:8]}", api.service("identity")
    api.add_user(name, ["member", "reader"])
    demoted = api.nova(name)
    server = demoted.create("c1")
    demoted.wait_for_reason(server, "capacity")
    roles = f"/projects/{api.find('project', name)}/users/{api.find('user', name)}/roles"
    keystone.delete(f"{roles}/{api.find('role', 'member')}")
    keystone.get("/auth/tokens", headers={"X-Subject-Token": demoted.token})  # is still valid

    admin.delete(full[0])

    assert "lost access" in admin.wait_for_fault(server)


def test_creates_sent_at_once_all_get_a_trust_and_lose_it_together(physics):
    ledger.limit_everyone("0%")
    with ThreadPoolExecutor(30) as threads:
        sent = threads.map(lambda _: api.nova("physics", physics.token).create("c1"), range(30))
        first, *others = sent
    until(lambda: len(ledger.rows("requests")) == 30, "the servers to be parked")
    waits = {round(row["deadline"] - row["submitted_at"]) for row in ledger.rows("requests")}
    assert waits == {24 * 3600}
    assert len(trusts_in_keystone()) == 30

    ledger.execute("DELETE FROM fairshare.fairshare_notes WHERE name = 'next_trust_sweep'")
    physics.delete(first)
    until(lambda: len(trusts_in_keystone()) == 29, "a sweep")
    for server in others:
        physics.delete(server)
    until(lambda: not ledger.rows("requests"), "the requests to be cancelled")
    processes.stop(*processes.QUEUES, number=signal.SIGTERM)  # a new leader keeps the rhythm
    epoch = ledger.rows("control")[0]["epoch"]
    processes.start(*processes.QUEUES)
    until(lambda: ledger.rows("control")[0]["epoch"] > epoch + 3, "more passes")
    assert len(trusts_in_keystone()) == 29

    ledger.execute("DELETE FROM fairshare.fairshare_notes WHERE name = 'next_trust_sweep'")
    until(lambda: not trusts_in_keystone(), "one sweep to delete them all")


def test_a_server_whose_port_was_deleted_ends_with_a_fault_that_names_it(admin, full):
    neutron, (network,) = api.service("network"), networks()
    body = {"port": {"network_id": network["id"]}}
    deleted, kept = (neutron.post("/v2.0/ports", json=body).json()["port"]["id"] for _ in "ab")
    servers = [admin.create("c1", networks=[{"port": port}]) for port in (deleted, kept)]
    admin.wait_for_reason(servers[0], "capacity")
    neutron.delete(f"/v2.0/ports/{deleted}")

    admin.delete(full[0])

    assert deleted in admin.wait_for_fault(servers[0])
    assert admin.status(servers[0]) == "ERROR"
    assert_starts_with_a_port(admin, servers[1])
