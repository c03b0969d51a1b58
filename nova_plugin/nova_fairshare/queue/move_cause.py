"""The need for room as the cause of a live migration."""

from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.actions.cause import Cause, Verdict
from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, outbox, records, requests, terms
from nova_fairshare.ledger.bookings import BOOKED
from nova_fairshare.model import Action, ActionStage, Stage
from nova_fairshare.nova_compat import cells, shelving
from nova_fairshare.observe import mobility
from nova_fairshare.queue.preemption_check import VERDICT_SECONDS


def _notify(connection: sa.Connection, event: str, action: Action, user: str | None) -> None:
    outbox.add(
        connection,
        f"move.{event}",
        "1.0",
        server_id=action.server,
        project_id=action.project,
        user_id=user,
        why=action.why,
        source=action.detail("from"),
        destination=action.detail("to"),
        result=None if action.is_live else action.stage.value,
        obstacle=action.obstacle,
    )


class MoveCause(Cause):
    def judge(self, action: Action, is_held: bool) -> Verdict:
        """A move that has not begun soon after its check is left for a later round to plan."""
        is_stale = clock.now() > action.named_at + VERDICT_SECONDS
        is_off = is_held or not CONF.fairshare.enforce
        return Verdict.WITHDRAW if is_off or is_stale else Verdict.GO_ON

    def fit(self, action: Action, server: cells.Server) -> Action | None:
        is_ready = server.node == action.detail("from") and not mobility.by_state(server, None)
        return action if is_ready else replace(action, stage=ActionStage.WITHDRAWING)

    def confirm(self, connection: sa.Connection, action: Action) -> bool:
        if action.booking:
            return any(it["id"] == action.booking for it in records.note(connection, BOOKED, []))
        request = requests.get(connection, action.request)
        return bool(request and request.stage is Stage.WAITING and not request.on_hold)

    def announce(self, connection: sa.Connection, action: Action, user: str | None) -> None:
        _notify(connection, "start", action, user)

    def conclude(self, action: Action, remark: str | None) -> Callable[[sa.Connection], None]:
        user = shelving.user_of(action.server) if action.token else None

        def write(connection: sa.Connection) -> None:
            terms.look_again(connection, action.server)
            if action.token:
                _notify(connection, "end", action, user)

        return write
