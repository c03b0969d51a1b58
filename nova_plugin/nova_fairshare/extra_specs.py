"""The `fairshare:` extra specs, which an operator sets on flavors."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from oslo_utils import strutils

from nova_fairshare import engine

PRICE_FACTOR = "fairshare:price_factor"
PREEMPTIBLE = "fairshare:preemptible"
PREEMPT_ACTION = "fairshare:preempt_action"
MAX_TIME_LIMIT = "fairshare:max_time_limit"
MIGRATE = "fairshare:migrate"
MAX_PRICE_FACTOR = 1_000_000


class BadExtraSpec(ValueError):
    pass


class Terms(NamedTuple):
    price_factor: float = 1
    preemptible: bool = False
    deletes: bool = False
    max_time_limit: int | None = None
    has_capital_m: bool = False  # in that time, which is then read as minutes
    migrates: bool = True  # for more than a drain


def _price_factor(specs: Mapping[str, str]) -> float | None:
    with contextlib.suppress(ValueError):
        if 0 <= (factor := float(specs.get(PRICE_FACTOR, 1))) <= MAX_PRICE_FACTOR:
            return factor
    return None


def _max_time_limit(specs: Mapping[str, str]) -> int | None:
    with contextlib.suppress(KeyError, ValueError):
        return engine.duration(specs[MAX_TIME_LIMIT].strip().lower()) or None
    return None


def check(specs: Mapping[str, str]) -> None:
    """Nova runs its validators only from API version 2.86."""
    if _price_factor(specs) is None:
        raise BadExtraSpec(
            f"The flavor's {PRICE_FACTOR} must be a number from 0 to {MAX_PRICE_FACTOR}."
        )
    if MAX_TIME_LIMIT in specs and not _max_time_limit(specs):
        raise BadExtraSpec(f"The flavor's {MAX_TIME_LIMIT} must be a time above 0, such as 12h.")


def terms(specs: Mapping[str, str]) -> Terms:
    """A bad value never has a server taken, deleted or moved."""
    factor = _price_factor(specs)
    preemptible = strutils.bool_from_string(specs.get(PREEMPTIBLE))
    return Terms(
        1 if factor is None else factor,
        preemptible,
        preemptible and specs.get(PREEMPT_ACTION) == "delete",
        _max_time_limit(specs),
        "M" in specs.get(MAX_TIME_LIMIT, ""),
        strutils.bool_from_string(specs.get(MIGRATE, True)),
    )
