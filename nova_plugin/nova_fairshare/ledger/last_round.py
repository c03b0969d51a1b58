"""What the last round was given, as the leader stores it in pages and other processes read it.

Beside the packed rows there is an index of what no row can hold, with a line of JSON for each.
"""

import json
from collections import defaultdict
from typing import Any, NamedTuple

import sqlalchemy as sa

from nova_fairshare.db import requests
from nova_fairshare.ledger import pages
from nova_fairshare.ledger.facts import Facts, Rows
from nova_fairshare.model import Amounts, Need, Request


class LastRound(NamedTuple):
    rows: Rows
    requests: list[Request]  # those that no row describes, as they are now
    kind_of: dict[str, str]  # of those and of the templates
    consumers: list[str]  # of the allocations that no row describes
    unowned: dict[str, Amounts]


def parts(facts: Facts) -> dict[str, list[bytes]]:
    assert facts.rows
    kind_of = facts.kinds.of_request
    lines: list[tuple[str, str, Any]] = [
        *(("requests", it.id, kind_of.get(it.id)) for it in facts.requests),
        *(("consumers", it.consumer, None) for it in facts.allocations),
        *(("unowned", *each) for each in facts.unowned.items()),
        *(
            (
                "templates",
                name,
                [kind_of[it.id], it.id, it.servers, vars(it.need), it.submitted_at, it.deadline],
            )
            for name, it in facts.rows.templates.items()
        ),
    ]
    return {
        "hosts": list(facts.rows.hosts),
        "requests": list(facts.rows.requests),
        "servers": list(facts.rows.servers),
        "index": sorted({f"{json.dumps(line)}\n".encode() for line in lines}),
    }


def read(connection: sa.Connection) -> LastRound | None:
    """None until a round has stored anything. A request that has changed since loses its row."""
    stored = pages.read(connection)
    if not stored:
        return None
    hosts, waiting, servers, lines = (
        stored.get(part, pages.Part(0, [])) for part in ("hosts", "requests", "servers", "index")
    )
    index: dict[str, dict[str, Any]] = defaultdict(dict)
    for section, name, value in map(json.loads, b"".join(lines).splitlines()):
        index[section][name] = value
    listed, templates, kind_of = index["requests"], {}, {}
    for name, (kind, example, its_servers, need, *times) in index["templates"].items():
        templates[name], kind_of[example] = (
            Request(example, its_servers, Need(**need), *times),
            kind,
        )
    for request_id in {request_id for _, request_id in requests.changes(connection)}:
        if template := waiting.pop_request(request_id):
            listed[request_id] = kind_of[templates[template].id]
    return LastRound(
        Rows(hosts, waiting, servers, templates),
        requests.select_some(connection, listed),
        kind_of | {request_id: kind for request_id, kind in listed.items() if kind},
        list(index["consumers"]),
        index["unowned"],
    )
