"""The waiting requests as packed rows, each rewritten only when its record changes."""

import itertools
import math
from collections.abc import Collection
from typing import Any

from nova_fairshare.ledger import packed, snapshot
from nova_fairshare.model import Request
from nova_fairshare.observe.eligibility import Eligibility
from nova_fairshare.waiting.parked import Parked, only_waits


class RequestRows:
    """The requests that only wait. Those that differ only in owner and age share a template."""

    def __init__(self, parked: Parked) -> None:
        self.rows = packed.Rows()
        self._parked, self._changed = parked, parked.watch()
        self._left_out: set[str] = set()
        self._names: dict[Any, str] = {}  # of the templates, by what their requests have in common
        self._members: dict[Any, set[str]] = {}
        self._likeness: dict[str, Any] = {}  # per request that has a row
        self._host_lists: dict[tuple[str, ...], int] = {}
        self._numbers = itertools.count()

    def templates(self) -> dict[str, Request]:
        """A request that stands for each."""
        members, by_id = self._members, self._parked.by_id
        return {name: by_id[next(iter(members[like]))] for like, name in self._names.items()}

    def update(self, eligibility: Eligibility, left_out: Collection[str]) -> None:
        ids = self._changed | eligibility.sorted | self._left_out.symmetric_difference(left_out)
        for kind in eligibility.changed:
            ids.update(eligibility.members.get(kind, ()))
        kinds, rows = eligibility.kinds, dict[str, bytes | None]()
        by_identity: dict[int, int] = {}  # hashing a list of hosts takes long
        for request_id in ids:
            self._drop(request_id)
            rows[request_id] = None
            request, eligible = self._parked.by_id.get(request_id), kinds.get(request_id)
            if not request or not eligible or not only_waits(request) or request_id in left_out:
                continue
            if not snapshot.contends(request, eligible):
                continue
            if id(eligible.hosts) not in by_identity:
                known = self._host_lists.setdefault(eligible.hosts, next(self._numbers))
                by_identity[id(eligible.hosts)] = known
            need = request.need
            shared = vars(need) | {"project": "", "user": "", "resources": eligible.resources}
            like = (
                by_identity[id(eligible.hosts)],
                eligible.is_confirmed,
                len(request.servers),
                snapshot.max_wait(request, math.inf),
                repr(tuple(shared.values())),
            )
            self._members.setdefault(like, set()).add(request_id)
            self._likeness[request_id] = like
            name = self._names.setdefault(like, str(next(self._numbers)))
            rows[request_id] = packed.request(
                request_id, need.project, need.user, name, request.submitted_at
            )
        self.rows.update(rows)
        if eligibility.changed:
            used = {like[0] for like in self._names}
            self._host_lists = {hosts: n for hosts, n in self._host_lists.items() if n in used}
        self._left_out = set(left_out)
        for done in (self._changed, eligibility.sorted, eligibility.changed):
            done.clear()

    def _drop(self, request_id: str) -> None:
        if like := self._likeness.pop(request_id, None):
            self._members[like].remove(request_id)
            if not self._members[like]:
                del self._members[like], self._names[like]
