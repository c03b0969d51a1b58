"""Shows on a request's servers why they wait."""

from nova_fairshare.model import Request
from nova_fairshare.nova_compat import shelving, unbuilt


def show(request: Request, reason: str) -> None:
    if request.need.unshelve:
        shelving.mark(request.servers[0], {unbuilt.REASON_KEY: reason})
    else:
        unbuilt.show_reason(request.servers, reason)


def clear(server: str, notice: str | None = None) -> None:
    """For a shelved server that no longer waits. A create loses its reason when it is replayed."""
    shelving.mark(server, {unbuilt.REASON_KEY: None, shelving.NOTICE_KEY: notice})
