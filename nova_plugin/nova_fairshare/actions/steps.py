"""The changes of an action that are made both before and after the call to Nova."""

from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from nova_fairshare.actions import lock, outcome, services, shelve
from nova_fairshare.actions.cause import Cause
from nova_fairshare.actions.confirm import Confirm
from nova_fairshare.actions.delete import Delete
from nova_fairshare.actions.discard import Discard
from nova_fairshare.actions.outcome import Write
from nova_fairshare.actions.stop import Stop
from nova_fairshare.actions.verb import Verb
from nova_fairshare.db import actions, database
from nova_fairshare.model import CONFIRM, DELETE, DISCARD, SHELVE, STOP, Action, ActionStage
from nova_fairshare.nova_compat.victim import Victim

VERBS: dict[str, Verb] = {
    SHELVE: shelve.Shelve(),
    DELETE: Delete(),
    STOP: Stop(),
    CONFIRM: Confirm(),
    DISCARD: Discard(),
}


class Steps:
    def __init__(self, db: database.Database, causes: Mapping[str, Cause]) -> None:
        self._db, self.causes, self._services = db, causes, services.Services(db)

    def advance(self, action: Action, **changes: Any) -> Action | None:
        return self._db.write(lambda connection: actions.advance(connection, action, **changes))

    def close(self, action: Action, stage: ActionStage, **more: Any) -> None:
        outcome.close(self._db, self.causes[action.cause], action, stage, **more)

    def withdraw(self, action: Action) -> None:
        if withdrawing := self.advance(action, stage=ActionStage.WITHDRAWING):
            self.close(withdrawing, ActionStage.WITHDRAWN)

    def unlock(self, action: Action) -> None:
        """While the action has to wait."""
        if action.prior_lock is not None:
            lock.put_back(action)
            self.advance(
                action, prior_lock=None, lease_until=action.lease_until if action.token else None
            )

    def change(self, action: Action, wanted: Action, also: Write | None = None) -> None:
        """Together with the record of its cause, and with what `also` writes."""
        changes = {key: it for key, it in vars(wanted).items() if it != getattr(action, key)}

        def record(connection: sa.Connection) -> None:
            if changed := actions.advance(connection, action, **changes):
                self.causes[action.cause].confirm(connection, changed)
                if also:
                    also(connection)

        if wanted.is_live:
            self._db.exclusively(record)
        else:
            self.close(action, **changes)

    def reach(self, server: str, verb: str) -> Victim | None:
        """None if a service that the verb needs does not answer."""
        return self.reach_with(server, VERBS[verb].needs)

    def reach_with(self, server: str, needed: Collection[str]) -> Victim | None:
        try:
            return self._services.reach(server, needed)
        except services.Unavailable:
            return None
