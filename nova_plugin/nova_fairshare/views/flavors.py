"""For each flavor, how many servers could start now, or else when one would."""

from collections import defaultdict

import sqlalchemy as sa

from nova_fairshare import extra_specs
from nova_fairshare.db import records
from nova_fairshare.engine import Document
from nova_fairshare.ledger import hardware
from nova_fairshare.ledger.facts import Facts
from nova_fairshare.ledger.snapshot import present
from nova_fairshare.model import Amounts, Hardware, Host
from nova_fairshare.views import columns, rows, snapshot

MAX_SIZES = 1000  # that libcore takes at once
QUICK_RECORDS = 20_000  # the estimates for so many servers and requests take half a second

_NO_ANSWER: Document = dict.fromkeys(("fits", "pool", "reason", "detail", "expected_in"), None)
_OF_ESTIMATE = ("expected_at", "gives_up_first", "estimate_pending")
_NOT_JUDGED: Document = {
    "reason": "unknown",
    "detail": "Nova's scheduler cannot tell which hosts suit it",
}
_NO_HOST: Document = {"fits": 0, "reason": "capacity", "detail": "no host suits this flavor"}


def _size(flavor: Document, resources: Amounts) -> Document:
    terms = extra_specs.terms(flavor["specs"])
    return {
        "resources": resources,
        "price_factor": terms.price_factor,
        "preemptible": terms.preemptible,
    } | ({"max_time_limit": terms.max_time_limit} if terms.max_time_limit else {})


def _merit(answer: Document) -> tuple[int, bool, bool, float]:
    wait = answer.get("expected_in")
    return answer["fits"], not answer.get("hopeless"), wait is not None, -(wait or 0)


def _row(flavor: Document, answers: list[Document], facts: Facts, with_estimates: bool) -> Document:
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
        "expected_at": None if wait is None else columns.timestamp(facts.now + wait),
        "gives_up_first": (wait or 0) > facts.new_max_wait,
        "estimate_pending": not with_estimates
        and bool(answers)
        and not (best["fits"] or best["hopeless"]),
    }


class Question:
    """What libcore is to be asked for one user. `judged` is what nova-scheduler has said of the
    project's flavors."""

    def __init__(
        self, connection: sa.Connection, judged: Document, project: str, user: str | None
    ) -> None:
        holders = [*rows.policy(connection).lineage(project), *([user] if user else [])]
        self._facts, self._flavors = snapshot.facts(connection, holders), judged["flavors"]
        self._owner = {"project": project, "user": user}
        self._sizes: list[tuple[str, Document]] = []
        self._sets: dict[tuple[str, ...], str] = {}
        known = self._facts.host_names
        suited = [[name for name in names if name in known] for names in judged["host_sets"]]
        asked = [each for each in self._flavors if each["hosts"] is not None]
        by_hardware = {
            it["hosts"] for it in asked if hardware.depends_on_host(Hardware(**it["hardware"]))
        }
        special = {name for number in by_hardware for name in suited[number]}
        hosts = {each.name: each for each in records.select(connection, Host, name=special)}
        for flavor in asked:
            for resources, names in hardware.variants(flavor, suited[flavor["hosts"]], hosts):
                if names and resources:
                    size = _size(flavor, resources) | present(**self._owner)
                    if len(names) < len(known):
                        size["hosts"] = self._sets.setdefault(tuple(names), f"f{len(self._sets)}")
                    self._sizes.append((flavor["id"], size))

    @property
    def has_quick_estimates(self) -> bool:
        paged = self._facts.rows
        return not paged or len(paged.servers) + len(paged.requests) <= QUICK_RECORDS

    def ask(self, with_estimates: bool) -> list[Document]:
        facts, answers = self._facts, defaultdict(list)
        sets = facts.document["host_sets"] | {name: hosts for hosts, name in self._sets.items()}
        text = facts.encode(host_sets=sets, forecast=with_estimates)
        for at in range(0, len(self._sizes), MAX_SIZES):
            some = self._sizes[at : at + MAX_SIZES]
            asked = [size | {"id": str(number)} for number, (_, size) in enumerate(some)]
            for answer in facts.policy.fits(text, sizes=asked)["sizes"]:
                flavor_id, size = some[int(answer["id"])]
                answers[flavor_id].append(answer | {"resources": size["resources"]})
        return [
            _row(flavor, answers[flavor["id"]], facts, with_estimates) | self._owner
            for flavor in self._flavors
        ]


def with_estimates_of(found: list[Document], earlier: list[Document]) -> list[Document]:
    """Fills in those that are pending, from rows that have them."""
    estimates = {
        row["flavor"]: {key: row[key] for key in _OF_ESTIMATE} for row in earlier if not row["fits"]
    }
    return [
        row | estimates.get(row["flavor"], {}) if row["estimate_pending"] else row for row in found
    ]
