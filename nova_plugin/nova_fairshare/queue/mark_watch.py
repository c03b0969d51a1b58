"""The job that finds servers whose properties no longer show their terms.

Ansible and Terraform replace all of a server's properties, and Nova leaves no sign of that on the
server's row. So this goes through all servers that have a term, a page at a time.
"""

import functools
from collections import defaultdict

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import terms
from nova_fairshare.db.database import Database
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.nova_compat import properties, shelving
from nova_fairshare.queue import term_marks

_WITH_NOTICE = (TermStage.NOTICE, TermStage.YIELDED, *terms.OVERDUE)


def _is_shown(its_terms: list[Term], present: dict[str, str]) -> bool:
    has_notice = any(term.stage in _WITH_NOTICE and not term.is_away for term in its_terms)
    if has_notice and shelving.NOTICE_KEY not in present:
        return False
    return all(present.get(key) == value for key, value in term_marks.wanted(its_terms).items())


class MarkWatch:
    def __init__(self, db: Database) -> None:
        self._db, self._after = db, ""

    def run(self) -> float:
        page = self._db.read(self._read_page)
        self._after = max(page) if len(page) == terms.BATCH else ""
        for server, present in properties.of_idle_servers(page).items():
            if not _is_shown(page[server], present):
                self._db.write(functools.partial(terms.look_again, server=server))
        return max(float(CONF.fairshare.poll_interval), 1)

    def _read_page(self, connection: sa.Connection) -> dict[str, list[Term]]:
        servers = terms.next_servers(connection, None, self._after, terms.BATCH)
        page = defaultdict(list)
        for term in terms.of_servers(connection, servers):
            if term.cause != terms.SIBLINGS:
                page[term.server].append(term)
        return page
