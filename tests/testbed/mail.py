"""A real SMTP server on loopback, which keeps what it gets in a folder."""

import contextlib
import email.policy
import socket
import subprocess
import sys

from tests.testbed.client import until


class Server:
    def __init__(self, folder, port=0):
        with socket.create_server(("127.0.0.1", port)) as probe:
            self.port = probe.getsockname()[1]
        self.address, self._folder = f"127.0.0.1:{self.port}", folder / "mail"

    def _is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @contextlib.contextmanager
    def running(self):
        command = [sys.executable, "-m", "aiosmtpd", "--nosetuid", "--listen", self.address]
        with subprocess.Popen([*command, "-c", "aiosmtpd.handlers.Mailbox", self._folder]) as child:
            try:
                until(self._is_up, "the mail server")
                yield self
            finally:
                child.kill()

    def mails(self):
        """The oldest first. The header X-RcptTo has all to whom each was delivered."""
        paths = sorted(self._folder.glob("new/*"), key=lambda path: path.stat().st_mtime)
        return [
            email.message_from_bytes(p.read_bytes(), policy=email.policy.default) for p in paths
        ]
