"""Idleness as libvirt measures it."""

import base64

import pytest

from tests.guests.guest import Guest, snapshots, wait
from tests.testbed import mail
from tests.testbed.processes import api, ledger, processes, settings

pytestmark = pytest.mark.slow
WORK = b"while sleep 1; do timeout 1 sh -c 'while :; do :; done'; done"


@pytest.fixture
def smtp(tmp_path):
    """The queue services send through it, and Keystone has an address for biology's user."""
    path, user = settings.STATE / "nova.conf", f"/users/{api.find('user', 'biology')}"
    usual = path.read_text()
    api.service("identity").patch(user, json={"user": {"email": "bio@example.org"}})
    with mail.Server(tmp_path).running() as server:
        with processes.stopped(*processes.QUEUES):
            options = f"smtp_server = {server.address}\nmail_from = cloud@example.org\n"
            path.write_text(f"{usual}[fairshare]\n{options}")
        yield server
        with processes.stopped(*processes.QUEUES):
            path.write_text(usual)


def test_an_idle_guest_is_shelved_for_a_request_and_comes_back_with_its_data(
    admin, physics, smtp, operator
):
    def idle():
        return {row["server"] for row in operator("servers", "--state", "idle", "--format", "json")}

    busy = Guest("biology", "c1", name="busy", user_data=base64.b64encode(WORK).decode())
    quiet = [Guest("biology", "c1", name=f"quiet-{number}") for number in (1, 2)]
    filler = admin.boot("c1")
    admin.act(filler, "lock")
    for guest in (busy, *quiet):
        guest.wait_for_boot(1)
    counted = {guest: guest.count() for guest in quiet}

    # An emulated guest uses more than a real one does when it sleeps.
    setting = {"after": "60s", "notice": "20s", "cpu": "8%"}
    groups = {"admin": {"projects": ["admin"], "exempt": True}}
    ledger.publish(groups=groups, pools={"default": {"idle": setting}})
    wait(lambda: idle() == {guest.id for guest in quiet}, "the quiet guests to be idle")
    warned = " ".join(each.get_content() for each in wait(smtp.mails, "the warning"))
    assert "do next to nothing" in warned

    needy = physics.create("c1")
    wait(lambda: physics.status(needy) == "ACTIVE", "the waiting server")
    (taken,) = (guest for guest in quiet if "shelve" in guest.nova.actions(guest.id))
    taken.wait_for("SHELVED_OFFLOADED")
    taken.assert_snapshot_is_safe()
    for guest in {busy, *quiet} - {taken}:
        assert (guest.show()["status"], guest.nova.actions(guest.id)) == ("ACTIVE", ["create"])
    mails = smtp.mails()
    assert {each["X-RcptTo"] for each in mails} == {"bio@example.org"}
    assert "will be shelved" in mails[-1]["Subject"]
    assert taken.id in mails[-1].get_content()
    assert not any(busy.id in each.get_content() for each in mails)

    physics.delete(needy)
    taken.nova.act(taken.id, "unshelve")
    found = taken.wait_for_boot(2)
    assert (found["stop"], found["count"] >= counted[taken]) == ("clean", True)
    wait(lambda: not snapshots(), "the snapshot to be deleted")
