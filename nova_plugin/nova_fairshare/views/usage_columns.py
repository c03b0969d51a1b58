"""The columns of usage, for both the operator's command and the `openstack` client."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nova_fairshare.views import columns
from nova_fairshare.views.columns import Column

HOUR = 3600
FIELDS = ("group", "project", "user", "pool")

_FIELDS = {
    "period": Column("Period", "period"),
    "group": Column("Group", "group", name="group_name"),
    "project": Column("Project", "project", name="project_name"),
    "user": Column("User", "user", name="user_name"),
    "pool": Column("Pool", "pool"),
}
_USUAL = ("VCPU", "MEMORY_MB", "DISK_GB")
# Placement's classes, those that an operator has named so, and NVIDIA's and AMD's PCI devices.
_GPU = re.compile(r"[PV]GPU|CUSTOM_.*GPU.*|CUSTOM_PCI_(10DE|1002)_.*")
_TITLES = {"MEMORY_MB": "RAM GiB Hours", "DISK_GB": "Disk GB Hours"}

RUNS = [
    columns.named("Server", "server"),
    Column("Project", "project", name="project_name", long=True),
    _FIELDS["user"],
    Column("Group", "group", name="group_name", long=True),
    Column("Pool", "pool", long=True),
    Column("Resources", "resources", columns.amounts, long=True),
    Column("Wait", "wait", columns.duration, long=True),
    Column("Start", "start"),
    Column("End", "end"),
]


class BadQuestion(ValueError):
    pass


def parse_fields(text: str) -> list[str]:
    """A list such as "group,user"."""
    names = [name.strip().lower() for name in text.split(",") if name.strip()]
    if not set(names) <= set(FIELDS):
        raise BadQuestion(f"by must be one or more of {', '.join(FIELDS)}")
    return list(dict.fromkeys(names))


def _hours(value: float) -> str:
    return f"{value:.1f}"


def key_of(name: str) -> str:
    return "memory_gib_hours" if name == "MEMORY_MB" else f"{name.lower()}_hours"


def title_of(name: str) -> str:
    return _TITLES.get(name, f"{name} Hours")


def hours_of(resource_seconds: Mapping[str, float], name: str) -> float:
    return resource_seconds.get(name, 0) / (1024 * HOUR if name == "MEMORY_MB" else HOUR)


def gpu_hours(resource_seconds: Mapping[str, float]) -> float:
    return sum(
        hours_of(resource_seconds, name) for name in resource_seconds if _GPU.fullmatch(name)
    )


def in_order(classes: Iterable[str]) -> list[str]:
    present = set(classes)
    return [*(name for name in _USUAL if name in present), *sorted(present - {*_USUAL})]


def _column_of(name: str) -> Column:
    is_long = name == "DISK_GB" or bool(_GPU.fullmatch(name))
    return Column(title_of(name), key_of(name), _hours, long=is_long, if_any=True)


def _leading(fields: Iterable[str], period: str) -> list[Column]:
    return [_FIELDS[name] for name in (*(() if period == "all" else ("period",)), *fields)]


def preemptions(period: str) -> list[Column]:
    counts = (Column(key.capitalize(), key) for key in ("taken", "spared", "failed"))
    return [*_leading(["project"], period), *counts]


def in_hours(
    rows: Sequence[Mapping[str, Any]], fields: Iterable[str], period: str
) -> tuple[list[Column], list[dict[str, Any]]]:
    """The API's rows, which count in seconds, with a column for each class that they have, and one
    for all kinds of GPU together."""
    classes = in_order([*_USUAL, *(name for row in rows for name in row["resource_seconds"])])
    has_gpus = any(map(_GPU.fullmatch, classes))
    layout = [
        *_leading(fields, period),
        Column("Starts", "starts"),
        Column("Mean Wait", "mean_wait", columns.duration),
        Column("Server Hours", "server_hours", _hours),
        *map(_column_of, classes),
        *([Column("GPU Hours", "gpu_hours", _hours, if_any=True)] if has_gpus else []),
    ]

    def convert(row: Mapping[str, Any]) -> dict[str, Any]:
        used = row["resource_seconds"]
        hours = {"server_hours": row["server_seconds"] / HOUR, "gpu_hours": gpu_hours(used)}
        hours |= {key_of(name): hours_of(used, name) for name in classes}
        mean_wait = round(row["wait_seconds"] / row["starts"]) if row["starts"] else None
        return {**row, "mean_wait": mean_wait} | {k: round(v, 6) for k, v in hours.items()}

    return layout, [convert(row) for row in rows]
