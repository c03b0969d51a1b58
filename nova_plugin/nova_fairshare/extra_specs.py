"""The `fairshare:` extra specs, which an operator sets on flavors."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from oslo_utils import strutils

PRICE_FACTOR = "fairshare:price_factor"
PREEMPTIBLE = "fairshare:preemptible"
PREEMPT_ACTION = "fairshare:preempt_action"
MAX_PRICE_FACTOR = 1_000_000


class BadExtraSpec(ValueError):
    pass


class Terms(NamedTuple):
    price_factor: float = 1
    preemptible: bool = False
    deletes: bool = False


def _price_factor(specs: Mapping[str, str]) -> float | None:
    with contextlib.suppress(ValueError):
        if 0 <= (factor := float(specs.get(PRICE_FACTOR, 1))) <= MAX_PRICE_FACTOR:
            return factor
    return None


def check(specs: Mapping[str, str]) -> None:
    """Nova runs its validators only from API version 2.86."""
    if _price_factor(specs) is None:
        raise BadExtraSpec(
            f"The flavor's {PRICE_FACTOR} must be a number from 0 to {MAX_PRICE_FACTOR}."
        )


def terms(specs: Mapping[str, str]) -> Terms:
    """A bad value counts as absent, which never takes or deletes a server."""
    factor = _price_factor(specs)
    return Terms(
        1 if factor is None else factor,
        strutils.bool_from_string(specs.get(PREEMPTIBLE)),
        specs.get(PREEMPT_ACTION) == "delete",
    )
