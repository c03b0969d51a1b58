"""Each group in each pool."""

from collections.abc import Iterator

import sqlalchemy as sa
from prometheus_client.core import Metric

from nova_fairshare.views import rows
from nova_fairshare.views.gauges import gauge


def collect(connection: sa.Connection) -> Iterator[Metric]:
    found = rows.shares(connection)
    for key, meaning in (
        ("used", "What the group uses."),
        ("guarantee", "The group's guarantee, after any shrinking."),
        ("shortfall", "How far the group's guarantee has shrunk."),
        ("limit", "The group's limit."),
    ):
        samples = (([r["pool"], r["group"], name], n) for r in found for name, n in r[key].items())
        yield gauge(f"group_{key}", meaning, ["pool", "group", "resource"], samples)
    for key, meaning in (
        ("share", "The group's largest fraction of the pool in any resource."),
        ("fair_share", "The fraction that it would have if the shares had balanced."),
        ("deficit_hours", "The core-hours that the group is owed. Below 0, it is ahead."),
        ("waiting", "The group's requests that could use the pool."),
    ):
        yield gauge(
            f"group_{key}",
            meaning,
            ["pool", "group"],
            (([r["pool"], r["group"]], r[key]) for r in found),
        )
