"""How long requests may wait."""

import math

from nova_fairshare import engine, hints
from nova_fairshare.conf import CONF


def cap() -> float:
    """A max_wait that is set also binds those that wait already. The default does not."""
    return math.inf if CONF.fairshare.max_wait is None else int(CONF.fairshare.max_wait)


def allowed(policy: engine.Policy | None, given_hints: hints.Hints) -> int:
    """For a new request. `policy` is None until one has been published."""
    most = CONF.fairshare.max_wait
    if most is None:
        most = (policy or engine.load_policy(engine.EMPTY)).default_max_wait
    return min(wait for wait in (most, given_hints.max_wait) if wait is not None)
