"""Checks that users are told before the policy takes their servers."""

import contextlib
from collections.abc import Iterator

from nova_fairshare.cmd.findings import Finding
from nova_fairshare.conf import CONF
from nova_fairshare.engine import Document
from nova_fairshare.nova_compat import notifications
from nova_fairshare.policy import file as policy_file


def _harsh_settings(policy: Document) -> Iterator[str]:
    for pool in policy.get("pools", {}).values():
        for each in (pool, *pool.get("groups", {}).values(), *pool.get("bookings", {}).values()):
            if each.get("idle") and not each["idle"].get("report_only"):
                yield "idle"
            if each.get("keep_shelved"):
                yield "keep_shelved"
            if str((each.get("time_limit") or each).get("at_end")).lower() == "delete":
                yield "delete"


def check_mail() -> Iterator[Finding]:
    options, settings = CONF.fairshare, list[str]()
    fix = "Set [fairshare] smtp_server and mail_from for the queue services."
    if bool(options.smtp_server) != bool(options.mail_from):
        yield Finding("mail", "mail_incomplete", "Mail needs both a server and a sender.", fix)
        return
    with contextlib.suppress(ValueError):  # check_policy says so
        settings = sorted(set(_harsh_settings(policy_file.read_file().document)))
    if settings and not options.smtp_server:
        problem = f"The policy has {' and '.join(settings)}, but no user is told by mail."
        if notifications.are_sent():
            problem += " Ignore this if a program of your own passes the notifications on to them."
        yield Finding("mail", "nobody_is_told", problem, fix, {"settings": settings})
