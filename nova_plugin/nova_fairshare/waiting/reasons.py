"""Shows on a request's servers why they wait."""

from nova_fairshare.model import Request
from nova_fairshare.nova_compat import build_requests, shelving, text

WRONG_KEY = "key: a conductor cannot open the request, because its key_file lacks the right key"


def show(request: Request, reason: str) -> None:
    reason = text.for_nova(reason)
    if request.need.unshelve:
        shelving.mark(request.servers[0], {build_requests.REASON_KEY: reason})
    else:
        build_requests.show_reason(request.servers, reason)


def clear(server: str, notice: str | None = None) -> None:
    """For a shelved server that no longer waits. A create loses its reason when it is replayed."""
    notice = notice and text.for_nova(notice)
    shelving.mark(server, {build_requests.REASON_KEY: None, shelving.NOTICE_KEY: notice})
