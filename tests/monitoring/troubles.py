"""For each alert, what the fairshare tables hold when it should fire."""

import time
from dataclasses import replace

from nova_fairshare.db import actions, mails, moves, records, snapshots, tables, troubles
from nova_fairshare.model import MIGRATE, MOVE, ActionStage, GroupTotals


def _change_round(db, **changes):
    records.set_notes(db, round=records.note(db, "round", {}) | changes)


def _shrink_guarantee(db):
    (row,) = records.select(db, GroupTotals, kind=["pools"], name=["lab"])
    records.put(db, GroupTotals, [replace(row, figures=row.figures | {"shortfall": {"VCPU": 2}})])


def _endanger_booking(db):
    (entry,) = records.note(db, "booked", [])
    records.set_notes(db, booked=[entry | {"at_risk": True, "missing": 1}])


def _update(table, *conditions, **values):
    def change(db):
        assert db.execute(table.update().where(*conditions).values(values)).rowcount

    return change


def _fail_moves(count, obstacle):
    def fail(db):
        for number in range(count):
            move = actions.at_once(f"moved-{number}", "a", MOVE, MIGRATE, "a test")
            over = {"stage": ActionStage.FAILED, "lease_until": time.time(), "obstacle": obstacle}
            actions.insert(db, replace(move, details={"from": "h1", "to": "h2"}, **over))

    return fail


def _lose_snapshot(db):
    snapshots.add(db, {"image": "server"})
    snapshots.set_state(db, "image", snapshots.LOST)


def _hold_up_mail(db):
    mails.add(db, "job.end", {"user_id": "alice"}, 0)
    mails.set_fault(db, "connection refused")


def _of(project):
    return tables.terms.c.project == project


TROUBLES = {
    "FairShareNoLeader": lambda db: records.set_control(db, lease_until=0),
    "FairShareRoundsStalled": lambda db: records.set_control(db, tallied_at=time.time() - 1000),
    "FairShareSlowRounds": lambda db: _change_round(db, seconds=6),
    "FairSharePolicyRefused": lambda db: records.set_notes(db, policy_fault="a comma is missing"),
    "FairShareUnknownName": lambda db: records.set_notes(db, unknown_names=[["projects", "fysik"]]),
    "FairShareGuaranteeShortfall": _shrink_guarantee,
    "FairShareServersEscapePreemption": _update(tables.allocations, obstacle="it is locked"),
    "FairShareServersOutstayTheirTerms": _update(tables.terms, _of("a"), stage="stopped"),
    "FairShareEndingsLate": _update(
        tables.terms, _of("b"), stage="notice", ends_at=time.time() - 2000
    ),
    "FairShareShelvingStopped": lambda db: troubles.set_shelves(db, troubles.Shelves(failures=2)),
    "FairShareServiceUnavailable": lambda db: troubles.set_outage(db, "Glance", "refused"),
    "FairShareSnapshotLost": _lose_snapshot,
    "FairShareMailFails": _hold_up_mail,
    "FairShareMovesStopped": _fail_moves(3, "No valid host was found"),
    "FairShareMoveUnsettled": _fail_moves(1, moves.IN_ERROR),
    "FairSharePaused": lambda db: records.set_notes(db, pause={"by": "an operator"}),
    "FairShareBookingAtRisk": _endanger_booking,
    "FairShareLongWaits": _update(tables.requests, submitted_at=time.time() - 7 * 3600),
    "FairShareBudgetLow": _update(tables.accounts, balance=1),
    "FairShareServersBypassTheFilter": lambda db: _change_round(db, corrections=20),
}
