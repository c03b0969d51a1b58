"""Works out what is only shown: each request's reason, position and estimate, and the fair shares.

libcore plans the latest round again, in full. That runs beside the passes, and the rest is done in
small steps between them. The longer it takes, the less often it is done.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from nova_fairshare.db import clock, outlooks, records
from nova_fairshare.db.database import Database
from nova_fairshare.ledger import deficits, plans, share_record
from nova_fairshare.ledger.facts import Facts
from nova_fairshare.model import Outlook, Stage
from nova_fairshare.nova_compat import threads
from nova_fairshare.observe import beside
from nova_fairshare.waiting.parked import Parked

QUICK_BYTES = 100_000  # a smaller snapshot is not worth a thread
REQUESTS_PER_STEP = 1000
REST = 5  # times as long as the last one took, after a change
IDLE_REST = 1000  # and without one


class Forecaster:
    def __init__(
        self,
        db: Database,
        parked: Parked,
        show: Callable[[str, str], None],
        expect: Callable[[str, float | None], None],
        wake: Callable[[], None],
    ) -> None:
        self._db, self._parked, self._show, self._wake = db, parked, show, wake
        self._expect = expect
        self._outlooks = {it.project: it for it in db.read(lambda db: records.select(db, Outlook))}
        self._notes: dict[str, Any] = {}
        self._facts: Facts | None = None
        self._steps: Iterator[bool] = iter(())
        self._ended_at = self._seconds = 0.0
        self._has_changed = False

    def note(self, facts: Facts, has_changed: bool) -> None:
        self._facts, self._has_changed = facts, self._has_changed or has_changed

    @property
    def due_at(self) -> float:
        rest = REST if self._has_changed else IDLE_REST
        return self._ended_at + rest * self._seconds if self._facts else float("inf")

    def step(self) -> bool:
        """Return whether there is more to do right now."""
        if (has_more := next(self._steps, None)) is not None:
            return has_more
        if not self._facts or clock.now() < self.due_at:
            return False
        self._steps, self._facts, self._has_changed = self._run(self._facts), None, False
        return True

    def _run(self, facts: Facts) -> Iterator[bool]:
        text, began = facts.encode(), time.monotonic()
        self._ended_at, self._seconds = float("inf"), 0
        try:
            if len(text) < QUICK_BYTES:
                answer = facts.policy.plan_text(text)
                began = float("inf")
            else:
                call = beside.start(
                    lambda: threads.run_natively(facts.policy.plan_text, text), self._wake
                )
                while not call.done():
                    yield False
                answer = call.result()
            yield from self._record(facts, plans.parse(answer))
        finally:
            self._ended_at, self._seconds = clock.now(), max(time.monotonic() - began, 0)

    def _record(self, facts: Facts, plan: plans.Plan) -> Iterator[bool]:
        waits, refusals = (
            {it["id"]: it for it in plan["wait"]},
            {it["id"]: it for it in plan["refuse"]},
        )
        found: dict[str, dict[str, list[Any]]] = defaultdict(dict)
        waiting = Counter[tuple[str, str, str | None, str]]()
        for number, request in enumerate(list(self._parked.by_id.values()), 1):
            answer = waits.get(request.id)
            if reason := facts.reason(request, answer or refusals.get(request.id)):
                self._show(request.id, reason)
            wait = answer.get("expected_in") if answer else None
            eligible = facts.kinds.get(request.id)
            given = eligible.resources if eligible else None
            ahead = outlooks.Ahead(
                (answer["position"] or None) if answer else None,
                answer.get("position_in") if answer else None,
                None if wait is None else round(facts.now + wait),
                facts.kinds.of_request.get(request.id),
                None if given == request.need.resources else given,
            )
            found[request.need.project][request.id] = list(ahead)
            self._expect(request.id, ahead.expected_at)
            if request.stage is Stage.WAITING:
                need, why = request.need, (reason or request.reason).partition(":")[0]
                waiting[ahead.position_in or need.pool or "", need.project, need.user, why] += 1
            if not number % REQUESTS_PER_STEP:
                yield True
        shares = {
            name: {
                group: [it["fair_share"], it["waiting"], it.get("deficit", 0)]
                for group, it in pool["groups"].items()
            }
            for name, pool in plan["pools"].items()
        }
        notes = {
            "shares": shares,
            "kinds": facts.kinds.to_json(),
            deficits.NOTE: facts.deficits.after(plan, facts.passed),
            share_record.WAITS: [[*key, count] for key, count in waiting.items()],
        }
        if changed := {name: it for name, it in notes.items() if self._notes.get(name) != it}:
            self._db.write(lambda connection: records.put_notes(connection, changed))
            self._notes = notes
        for project in {*self._outlooks, *found}:
            self._write(project, Outlook(project, found[project]) if found[project] else None)
            yield True

    def _write(self, project: str, outlook: Outlook | None) -> None:
        if outlook == self._outlooks.get(project):
            return
        if outlook:
            self._db.write(lambda connection: records.put(connection, Outlook, [outlook]))
            self._outlooks[project] = outlook
        else:
            self._db.write(
                lambda connection: records.delete(connection, Outlook, [Outlook(project, {})])
            )
            del self._outlooks[project]
