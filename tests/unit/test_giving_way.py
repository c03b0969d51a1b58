"""Which live action gives way to a new one on the same server."""

from dataclasses import replace

import pytest
import sqlalchemy as sa

from nova_fairshare.db import actions, tables, terms
from nova_fairshare.model import DRAIN, MOVE, PREEMPTION, SHELVE, Action, ActionStage

PLANNED, NOTICE, ACTING = ActionStage.PLANNED, ActionStage.NOTICE, ActionStage.ACTING


@pytest.mark.parametrize(
    ("cause", "stage", "yields_to"),
    [
        (PREEMPTION, PLANNED, {*terms.CAUSES}),
        (MOVE, PLANNED, {*terms.CAUSES}),
        (PREEMPTION, NOTICE, set()),
        (DRAIN, PLANNED, {*terms.CAUSES, PREEMPTION}),
        (DRAIN, NOTICE, {*terms.CAUSES, PREEMPTION}),
        (DRAIN, ACTING, set()),
    ],
)
def test_an_action_is_withdrawn_only_for_one_that_it_gives_way_to(cause, stage, yields_to):
    with sa.create_engine("sqlite://").begin() as connection:
        tables.actions.create(connection)
        for other in (*terms.CAUSES, PREEMPTION, DRAIN, MOVE):
            old = Action(f"old {other}", other, "p", cause, SHELVE, "", 0, stage)
            old = replace(old, due_at=None if stage is PLANNED else 1)
            new = Action(f"new {other}", other, "p", other, SHELVE, "", 0)
            assert actions.insert(connection, old)
            assert actions.insert(connection, new) == (other in yields_to)
            assert actions.live_on(connection, other) == (new if other in yields_to else old)
