"""How long a request pauses after a replay has failed."""

import time
from typing import Any

from nova_fairshare.model import Request

MAX_PAUSE = 60


def after_failure(request: Request) -> dict[str, Any]:
    """The changes that keep a request out of the pool where it has just failed, for a while."""
    failures = request.failures + 1
    until = time.time() + min(2**failures, MAX_PAUSE)
    return {"failures": failures, "paused": {**request.paused, str(request.pool): until}}
