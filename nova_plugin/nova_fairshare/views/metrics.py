"""Prometheus metrics. They are read from the database on each scrape, so any instance has them."""

from collections.abc import Iterable

import prometheus_client
import sqlalchemy as sa
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from nova_fairshare import topics
from nova_fairshare.db import clock, database, records
from nova_fairshare.views import collectors
from nova_fairshare.views.gauges import gauge


class _Collector(Collector):
    def __init__(self, db: database.Database, name: str) -> None:
        self._db, self._name = db, name
        self._topics = topics.modules(collectors)

    def collect(self) -> Iterable[Metric]:
        def read(connection: sa.Connection) -> list[Metric]:
            control = records.control(connection)
            leads = control.leader == self._name and control.lease_until > clock.now()
            return [
                gauge("leader", "Whether this instance leads.", [], [([], leads)]),
                *(metric for topic in self._topics for metric in topic.collect(connection)),
            ]

        return self._db.read(read)


def registry(db: database.Database, name: str) -> prometheus_client.CollectorRegistry:
    made = prometheus_client.CollectorRegistry()
    made.register(_Collector(db, name))
    return made
