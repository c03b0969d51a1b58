"""Keeps a request that libcore rejects as input from stopping the round."""

from collections.abc import Collection
from dataclasses import replace

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import engine
from nova_fairshare.db import requests
from nova_fairshare.ledger import snapshot
from nova_fairshare.model import Request, Stage

LOG = log.getLogger(__name__)


def plan(
    connection: sa.Connection, facts: snapshot.Facts
) -> tuple[engine.Document, dict[str, str]]:
    """The plan, and the reasons of the requests that had to be left out of it.

    One that is bad by itself can never start, and is ended. One that is bad only together with
    older ones, or with the cloud as it is, keeps waiting.
    """
    try:
        return _plan_without(facts, ()), {}
    except ValueError:
        _plan_without(facts, facts.contenders)  # raises if no request is to blame
    ended = {each.id for each in facts.contenders.values() if _end_if_bad(connection, facts, each)}
    left_out, reasons = set(facts.contenders), {}

    def let_in(some: list[str]) -> None:
        try:
            _plan_without(facts, left_out.difference(some))
            left_out.difference_update(some)
        except ValueError as error:
            if len(some) == 1:
                reasons[some[0]] = _reason(error)
            else:
                let_in(some[: len(some) // 2])
                let_in(some[len(some) // 2 :])

    let_in([each for each in facts.contenders if each not in ended])
    return _plan_without(facts, left_out), reasons


def _reason(error: ValueError) -> str:
    return f"invalid: the request cannot be planned ({error})"


def _plan_without(facts: snapshot.Facts, ids: Collection[str]) -> engine.Document:
    if ids:
        facts = replace(facts, requests=[each for each in facts.requests if each.id not in ids])
    return facts.policy.plan(engine.encode(facts.document()))


def _end_if_bad(connection: sa.Connection, facts: snapshot.Facts, request: Request) -> bool:
    alone = snapshot.request(request.id, request.need, len(request.servers))
    try:
        facts.policy.plan(engine.encode({"version": 1, "waiting": [alone]}))
    except ValueError as error:
        fault = f"The request can never start. {_reason(error)}"
        LOG.warning("%s", fault, instance_uuid=request.servers[0])
        requests.advance(connection, request, stage=Stage.PLANNED, fault=fault)
        return True
    return False
