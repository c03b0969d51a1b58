"""For each flavor, how many servers could start now, or else when one would."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from nova_fairshare import engine, extra_specs
from nova_fairshare.db import clock, records
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import hardware
from nova_fairshare.model import Hardware, Host
from nova_fairshare.views import columns, rows, snapshot

MAX_SIZES = 1000  # that libcore takes at once

_NO_ANSWER: Document = dict.fromkeys(("fits", "pool", "reason", "detail", "expected_in"), None)
_NOT_JUDGED: Document = {
    "reason": "unknown",
    "detail": "Nova's scheduler cannot tell which hosts suit it",
}
_NO_HOST: Document = {"fits": 0, "reason": "capacity", "detail": "no host suits this flavor"}

Cloud = tuple[Policy, Document, dict[str, Host]]


def read_cloud(connection: sa.Connection) -> Cloud:
    hosts = {each.name: each for each in records.select(connection, Host)}
    return rows.policy(connection), snapshot.read(connection), hosts


def _sizes(flavor: Document, names: list[str], hosts: Mapping[str, Host]) -> Iterator[Document]:
    """One for each way in which hosts would give it, such as two models of GPU."""
    terms = extra_specs.terms(flavor["specs"])
    offered = [(it, hosts[it], hardware.has_no_pcpu(hosts[it])) for it in names if it in hosts]
    wanted = Hardware(**flavor["hardware"])
    for resources, those in hardware.group_hosts(offered, flavor["resources"], wanted):
        if those and resources:
            yield {
                "resources": resources,
                "hosts": those,
                "price_factor": terms.price_factor,
                "preemptible": terms.preemptible,
            } | ({"max_time_limit": terms.max_time_limit} if terms.max_time_limit else {})


def _merit(answer: Document) -> tuple[int, bool, bool, float]:
    wait = answer.get("expected_in")
    return answer["fits"], not answer.get("hopeless"), wait is not None, -(wait or 0)


def _row(flavor: Document, answers: list[Document], now: float) -> Document:
    unasked = _NOT_JUDGED if flavor["hosts"] is None else _NO_HOST
    best = _NO_ANSWER | max(answers, key=_merit, default=unasked)
    wait = best["expected_in"]
    asked = flavor["resources"] and hardware.given_on(
        None, flavor["resources"], Hardware(**flavor["hardware"])
    )
    return {
        "flavor": flavor["id"],
        "flavor_name": flavor["name"],
        "resources": best.get("resources", asked),
        "preemptible": extra_specs.terms(flavor["specs"]).preemptible,
        **{key: best[key] for key in ("fits", "pool", "reason", "detail")},
        "at_most": flavor.get("is_divided", False),
        "hopeless": best.get("hopeless", False),
        "expected_at": None if wait is None else columns.timestamp(now + wait),
    }


def outlook(cloud: Cloud, judged: Document, project: str, user: str | None) -> list[Document]:
    """`judged` is what nova-scheduler has said of the project's flavors."""
    (policy, document, hosts), now = cloud, clock.now()
    owner = {"project": project} | ({"user": user} if user else {})
    sizes = [
        (flavor["id"], size)
        for flavor in judged["flavors"]
        if flavor["hosts"] is not None
        for size in _sizes(flavor, judged["host_sets"][flavor["hosts"]], hosts)
    ]
    answers, text = defaultdict(list), engine.encode(document)
    for at in range(0, len(sizes), MAX_SIZES):
        some = sizes[at : at + MAX_SIZES]
        asked = [size | owner | {"id": str(number)} for number, (_, size) in enumerate(some)]
        for answer in policy.fits(text, sizes=asked)["sizes"]:
            flavor_id, size = some[int(answer["id"])]
            answers[flavor_id].append(answer | {"resources": size["resources"]})
    return [
        _row(flavor, answers[flavor["id"]], now) | {"project": project, "user": user}
        for flavor in judged["flavors"]
    ]
