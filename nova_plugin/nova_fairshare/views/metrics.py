"""Prometheus metrics. They are read from the database on each scrape, so any instance has them."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator

import prometheus_client
import sqlalchemy as sa
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nova_fairshare.db import database, preemptions, records
from nova_fairshare.engine import Document
from nova_fairshare.views import rows

Samples = Iterable[tuple[list[str], float | None]]


def _gauge(name: str, meaning: str, labels: list[str], samples: Samples) -> Metric:
    family = GaugeMetricFamily(f"fairshare_{name}", meaning, labels=labels)
    for values, number in samples:
        if number is not None:
            family.add_metric(values, number)
    return family


def _queue(found: list[Document]) -> Iterator[Metric]:
    depth = Counter(dict.fromkeys(rows.ADVICE, 0))
    depth.update(row["reason"] for row in found)
    yield _gauge(
        "waiting_servers",
        "Servers in the queue.",
        ["reason"],
        (([reason], n) for reason, n in depth.items()),
    )
    waits = sorted(row["waited"] for row in found) or [0]
    yield _gauge(
        "wait_seconds",
        "How long the servers in the queue have waited.",
        ["quantile"],
        (([str(q)], waits[round(q * (len(waits) - 1))]) for q in (0.5, 0.95, 1)),
    )


def _groups(found: list[Document]) -> Iterator[Metric]:
    for key, meaning in (
        ("used", "What the group uses."),
        ("guarantee", "The group's guarantee, after any shrinking."),
        ("shortfall", "How far the group's guarantee has shrunk."),
        ("limit", "The group's limit."),
    ):
        samples = (([r["pool"], r["group"], name], n) for r in found for name, n in r[key].items())
        yield _gauge(f"group_{key}", meaning, ["pool", "group", "resource"], samples)
    for key, meaning in (
        ("share", "The group's largest fraction of the pool in any resource."),
        ("fair_share", "The fraction that it would have if the shares had balanced."),
        ("waiting", "The group's requests that could use the pool."),
    ):
        yield _gauge(
            f"group_{key}",
            meaning,
            ["pool", "group"],
            (([r["pool"], r["group"]], r[key]) for r in found),
        )


def _credits(found: list[Document]) -> Iterator[Metric]:
    for key, meaning in (
        ("in_use", "The cost of the running servers."),
        ("cap", "The cap on credits in use."),
        ("balance", "What is left of the budget."),
        ("budget", "The budget per period."),
    ):
        yield _gauge(
            f"credits_{key}",
            meaning,
            ["kind", "name"],
            (([r["kind"], r["name"]], r[key]) for r in found),
        )


def _service(connection: sa.Connection, name: str) -> Iterator[Metric]:
    control, now = records.control(connection), time.time()
    last = records.note(connection, "round", {"seconds": None, "corrections": 0})
    for metric, meaning, value in (
        (
            "leader",
            "Whether this instance leads.",
            control.leader == name and control.lease_until > now,
        ),
        ("round_seconds", "How long the last round took.", last["seconds"]),
        (
            "round_timestamp_seconds",
            "When the last round ran.",
            control.tallied_at if control.policy_digest else None,
        ),
        (
            "policy_valid",
            "Whether the policy file is in force.",
            not records.note(connection, "policy_fault", ""),
        ),
    ):
        yield _gauge(metric, meaning, [], [([], value)])
    yield _gauge(
        "unknown_names",
        "1 for each project or user in the policy that Keystone does not know.",
        ["kind", "name"],
        (([kind[:-1], text], 1) for kind, text in records.note(connection, "unknown_names", [])),
    )
    left = Counter(row["project"] for row in rows.unshelvable(connection))
    yield _gauge(
        "unshelvable_servers",
        "Servers of preemptible flavors that a preemption has to leave.",
        ["project"],
        (([project], n) for project, n in left.items()),
    )
    stages = Counter(each.stage.value for each in preemptions.recent(connection, now))
    yield _gauge(
        "recent_preemptions",
        "Servers named in the last hour.",
        ["stage"],
        (([s], n) for s, n in stages.items()),
    )
    yield CounterMetricFamily(
        "fairshare_ledger_corrections",
        "Servers found running that the filter had not admitted.",
        last["corrections"],
    )


class _Collector(Collector):
    def __init__(self, db: database.Database, name: str) -> None:
        self._db, self._name = db, name

    def collect(self) -> Iterable[Metric]:
        def read(connection: sa.Connection) -> list[Metric]:
            is_published = records.control(connection).policy_digest
            return [
                *_queue(rows.queue(connection, None)),
                *_groups(rows.shares(connection)),
                *_credits(rows.credits(connection, None) if is_published else []),
                *_service(connection, self._name),
            ]

        return self._db.read(read)


def registry(db: database.Database, name: str) -> prometheus_client.CollectorRegistry:
    made = prometheus_client.CollectorRegistry()
    made.register(_Collector(db, name))
    return made
