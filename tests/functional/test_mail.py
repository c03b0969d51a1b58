"""What arrives at a real SMTP server."""

import smtplib
from unittest import mock

import pytest
from oslo_config import cfg

from nova_fairshare.cmd import doctor_mail
from nova_fairshare.db import mails
from nova_fairshare.identity import addresses, directory
from nova_fairshare.queue import mailer
from nova_fairshare.waiting import events
from tests.functional import terms as shared
from tests.functional.test_failed_actions import gauge, wait_for_warning
from tests.functional.test_names import ALICE, PHYSICS, named  # noqa: F401
from tests.testbed import mail
from tests.testbed.client import until
from tests.testbed.in_process import ledger

slow = pytest.mark.slow


@pytest.fixture
def smtp(cloud, named, override, tmp_path):  # noqa: F811
    """It is not running yet. Keystone has an address for Alice."""
    server, conf = mail.Server(tmp_path), cfg.ConfigOpts()
    conf([], default_config_files=[str(tmp_path / "keystone.conf")])
    client = mock.PropertyMock(return_value=directory.Directory(conf)._client)
    named.keystone.things["users"][ALICE]["email"] = "alice@example.org"
    cloud.queue.db.write(mails.delete_all)
    override("smtp_server", server.address)
    override("mail_from", "The Cloud <cloud@example.org>")
    with (
        mock.patch.object(addresses.Addresses, "_client", client),
        mock.patch.multiple(mailer, RETRY_POLLS=2, QUIET_SECONDS=0),
        mock.patch.object(directory, "RETRY_SECONDS", 0),
    ):
        yield server
    shared.forget_all(cloud)


@pytest.fixture
def physics(admin):
    return admin.acting_as(PHYSICS, ALICE)


def send_now(cloud, count):
    until(lambda: len(ledger.rows(cloud, "mails")) == count, f"{count} pieces of news")
    cloud.queue.db.write(lambda db: mails.put_off(db, ALICE, 0))


def end(cloud, operator, *servers):
    ledger.wait_for_passes(cloud)
    operator("end", *servers, "--in", "1d", "--reason", "the racks are moved")
    send_now(cloud, len(servers))


def wait_until_sent(cloud):
    until(lambda: not ledger.rows(cloud, "mails"), "the mail to be sent")
    until(lambda: not cloud.queue.db.read(mails.fault), "the warning to go")


def test_one_mail_tells_of_many_servers_once_the_mail_server_is_back(
    cloud, physics, smtp, operator
):
    servers = [physics.boot("c1", name=name) for name in ("Bcc: eve@example.org", "größe")]
    end(cloud, operator, *servers)
    wait_for_warning(operator, "2 notice(s) have yet to be mailed")
    assert gauge(cloud, "unsent_mails") == 2
    with smtp.running():
        wait_until_sent(cloud)
    (got,) = smtp.mails()
    assert (got["X-RcptTo"], got["Bcc"]) == ("alice@example.org", None)
    assert got["Subject"] == "Your cloud servers will be shelved"
    text = " ".join(got.get_content().split())
    for part in ("the racks are moved", f"größe ({servers[1]})", servers[0]):
        assert text.count(part) == 1, text


@slow
def test_no_notice_is_lost_while_keystone_is_down_or_the_server_does_not_relay(
    cloud,
    physics,
    smtp,
    named,  # noqa: F811
    operator,
):
    server, named.keystone.is_down = physics.boot("c1"), True
    with smtp.running(), mock.patch.object(smtplib.SMTP, "rcpt") as rcpt:
        rcpt.return_value = 550, b"relay not permitted"
        end(cloud, operator, server)
        wait_for_warning(operator, "have yet to be mailed: Keystone")
        named.keystone.is_down = False
        wait_for_warning(operator, "relay not permitted")
        rcpt.return_value = 550, b"5.1.0 Sender address rejected: User unknown"
        wait_for_warning(operator, "Sender address rejected")
        rcpt.return_value = 550, b"5.1.10 RESOLVER.ADR.RecipientNotFound"
        wait_until_sent(cloud)


@slow
def test_an_address_that_is_more_than_one_gets_nothing(cloud, physics, smtp, named, operator):  # noqa: F811
    named.keystone.things["users"][ALICE]["email"] = "alice@example.org\r\nBcc: eve@example.org"
    with smtp.running():
        end(cloud, operator, physics.boot("c1"))
        wait_until_sent(cloud)
    assert smtp.mails() == []


@slow
def test_only_a_long_wait_ends_with_a_mail(cloud, physics, smtp):
    for long_wait, count in ((900, 0), (0, 1)):
        ledger.limit_everyone(cloud, "0%")
        server = physics.create("c1", name="analysis")
        physics.wait_for_reason(server, "limit")
        with mock.patch.object(events, "LONG_WAIT", long_wait):
            ledger.publish(cloud)
            until(lambda: not ledger.rows(cloud, "requests"), "its start")
        assert len(ledger.rows(cloud, "mails")) == count
    with smtp.running():
        send_now(cloud, 1)
        wait_until_sent(cloud)
    (got,) = smtp.mails()
    assert (
        got.get_content() == f"These servers have waited, and now run.\n\n  analysis ({server})\n"
    )


@slow
@pytest.mark.parametrize(
    ("pool", "settings"),
    [
        ({"idle": {"after": "3d", "report_only": True}, "time_limit": {"max": "1d"}}, None),
        ({"idle": {"after": "3d"}, "keep_shelved": "90d"}, ["idle", "keep_shelved"]),
        ({"groups": {"*": {"time_limit": {"max": "1d", "at_end": "delete"}}}}, ["delete"]),
    ],
)
def test_doctor_warns_if_nobody_is_told(cloud, override, pool, settings):
    def codes():
        return [each.code for each in doctor_mail.check_mail()]

    override("driver", ["messagingv2"], "oslo_messaging_notifications")
    ledger.publish(cloud, pools={"default": pool})
    found = [each.fields["settings"] for each in doctor_mail.check_mail()]
    assert found == ([settings] if settings else [])
    override("smtp_server", "127.0.0.1:1")
    assert codes() == ["mail_incomplete"]
    override("mail_from", "cloud@example.org")
    assert codes() == []
