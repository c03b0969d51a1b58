"""An operator gives running servers an earlier end, at which they are shelved."""

import math
from collections.abc import Collection

import sqlalchemy as sa

from nova_fairshare.db import clock, records, terms
from nova_fairshare.db.terms import TermStage
from nova_fairshare.model import Allocation
from nova_fairshare.views.columns import timestamp

MAX_REASON = 120  # characters; a server's property has 255, with the rest of the notice
LEAD_SECONDS = 30  # for the notice to reach the server


class Refused(Exception):
    pass


def _check_is_earlier(connection: sa.Connection, server: str, ends_at: float) -> None:
    for term in terms.of_servers(connection, [server]):
        if term.stage is TermStage.TAKING:
            raise Refused(f"{server} is being ended")
        is_sure = term.stage in terms.ON_COURSE and term.sure_at_end != terms.YIELD
        if is_sure and term.ends_at and term.ends_at <= ends_at:
            raise Refused(f"{server} ends at {timestamp(term.ends_at)} already")


def end(connection: sa.Connection, servers: Collection[str], seconds: int, reason: str) -> None:
    """Under the ledger's lock, for all or none. The notice is given at once."""
    if len(reason) > MAX_REASON or not reason.isprintable():
        raise Refused(f"the reason must be one line of at most {MAX_REASON} characters")
    found = records.select(connection, Allocation, consumer=servers)
    projects = {each.consumer: each.project for each in found if each.project}
    ends_at = math.ceil(clock.latest()) + seconds
    for server in servers:
        if server not in projects:
            raise Refused(f"{server} is on no host")
        _check_is_earlier(connection, server, ends_at)
    terms.call_off(connection, servers, terms.OPERATOR)
    why = f"by an operator: {reason}" if reason else "by an operator"
    notice = seconds - min(seconds // 3, LEAD_SECONDS)
    terms.set_end(connection, projects, terms.OPERATOR, ends_at, notice, why)


def cancel(connection: sa.Connection, servers: Collection[str]) -> None:
    ending = terms.servers_with(connection, terms.OPERATOR)
    if missing := [each for each in servers if each not in ending]:
        raise Refused(f"no operator has given {missing[0]} an end")
    terms.call_off(connection, servers, terms.OPERATOR)
