"""The job that mails users. News stays in the database until the mail server has taken it."""

import functools
import re
import smtplib
import time
from email import utils
from email.message import EmailMessage

from oslo_log import log

from nova_fairshare.actions import services
from nova_fairshare.conf import CONF
from nova_fairshare.db import mails
from nova_fairshare.db.database import Database
from nova_fairshare.identity import addresses
from nova_fairshare.nova_compat import server_names
from nova_fairshare.views import letters

LOG = log.getLogger(__name__)

USERS, ITEMS = 20, 2000  # per look, and per mail
SMTP_SECONDS = 30
RETRY_POLLS = 60
QUIET_POLLS = 5  # between two looks while nothing is due
QUIET_SECONDS = 3600  # after a mail, for which mere starts wait
_NO_SUCH_ADDRESS = re.compile(
    rb"(?i)\b5\.1\.([1236]|10)\b|unrouteable address|unknown user|user unknown|no such user"
)


def _message(address: str, letter: letters.Letter) -> EmailMessage:
    message, sender = EmailMessage(), CONF.fairshare.mail_from
    message["From"], message["To"], message["Subject"] = sender, address, letter.subject
    message["Date"], message["Auto-Submitted"] = utils.formatdate(), "auto-generated"
    message["Message-ID"] = utils.make_msgid(domain=utils.parseaddr(sender)[1].rpartition("@")[2])
    message.set_content(letter.body, cte="quoted-printable")
    return message


def _is_unknown(code: int, answer: bytes) -> bool:
    """Mail servers also refuse a recipient for the sender's sake, or because they do not relay."""
    return code >= 500 and bool(_NO_SUCH_ADDRESS.search(answer)) and b"sender" not in answer.lower()


def _deliver(message: EmailMessage) -> None:
    """Any refusal but that of the address may be the operator's to mend."""
    with smtplib.SMTP(CONF.fairshare.smtp_server, 0, CONF.host, SMTP_SECONDS) as smtp:
        try:
            smtp.send_message(message)
        except smtplib.SMTPRecipientsRefused as error:
            if not all(_is_unknown(*each) for each in error.recipients.values()):
                raise
            LOG.warning("The mail server knows no such address: %s", error)


class Mailer:
    def __init__(self, db: Database) -> None:
        self._db, self._addresses = db, addresses.Addresses(CONF)
        self._names = server_names.ServerNames(CONF)
        self._quiet_until: dict[str, float] = {}

    def run(self) -> float:
        """Return the seconds until the next look."""
        pause = float(CONF.fairshare.poll_interval)
        due = self._db.read(lambda connection: mails.users_due(connection, USERS))
        if due and not (CONF.fairshare.smtp_server and CONF.fairshare.mail_from):
            self._db.write(mails.delete_all)
            self._note_fault("")
            return pause
        for user in due:
            try:
                self._write_to(user)
            except Exception as error:  # whatever it is, other users' mail goes on
                LOG.warning("A mail is left for later: %r", error)
                self._note_fault(services.in_brief(error) or type(error).__name__)
                self._db.write(
                    functools.partial(mails.put_off, user=user, seconds=RETRY_POLLS * pause)
                )
                return RETRY_POLLS * pause / USERS
        if due:
            self._note_fault("")
        return pause if due else QUIET_POLLS * pause

    def _note_fault(self, fault: str) -> None:
        if self._db.read(mails.fault) != fault:
            self._db.write(lambda connection: mails.set_fault(connection, fault))

    def _write_to(self, user: str) -> None:
        items = self._db.read(lambda connection: mails.of_user(connection, user, ITEMS))
        rest = self._quiet_until.get(user, 0) - time.monotonic()
        if rest > 0 and all(each.event == "request.started" for each in items):
            self._db.write(lambda connection: mails.put_off(connection, user, rest))
            return
        if address := self._addresses.of(user):
            names = self._names.names({it for i in items for it in letters.servers_of(i)}, None)
            _deliver(_message(address, letters.write(items, names)))
            self._quiet_until[user] = time.monotonic() + QUIET_SECONDS
        else:
            LOG.warning("Keystone has no mail address for the user %s", user)
        self._db.write(lambda connection: mails.delete(connection, items))
