"""Shows on a request's servers why they wait."""

import functools

from nova_fairshare.conf import CONF
from nova_fairshare.identity import directory
from nova_fairshare.model import Request
from nova_fairshare.nova_compat import build_requests, shelving, text

WRONG_KEY = "key: a conductor cannot open the request, because its key_file lacks the right key"
_WAITING_KEYS = (
    build_requests.REASON_KEY,
    build_requests.ESTIMATE_KEY,
    build_requests.GIVES_UP_KEY,
)


@functools.cache
def _keystone() -> directory.Directory:
    return directory.Directory(CONF)


def with_names(request: Request, reason: str) -> str:
    return put_in_names(request.need.project, request.need.user, reason)


def put_in_names(project: str, user: str | None, reason: str) -> str:
    """Only those of this project and user, since that project will read it."""
    mentioned = set(directory.ID.findall(reason))
    names: dict[str, str] = {}
    for kind, own in (("projects", project), ("users", user)):
        names |= _keystone().names(kind, mentioned & {own})
    return text.for_nova(directory.put_in(reason, names))


def show(request: Request, reason: str) -> None:
    reason = with_names(request, reason)
    if request.need.unshelve:
        shelving.mark(request.servers[0], {build_requests.REASON_KEY: reason})
    else:
        build_requests.show_reason(request.servers, reason)


def show_estimate(
    request: Request, expected_at: str | None, gives_up_at: str | None = None
) -> None:
    values = {build_requests.ESTIMATE_KEY: expected_at, build_requests.GIVES_UP_KEY: gives_up_at}
    if request.need.unshelve:
        shelving.mark(request.servers[0], values)
    else:
        for key, value in values.items():
            build_requests.mark(request.servers, key, value)


def clear(server: str, notice: str | None = None) -> None:
    """For a shelved server that no longer waits. A create loses its reason when it is replayed."""
    values = dict.fromkeys(_WAITING_KEYS) | {shelving.NOTICE_KEY: notice and text.for_nova(notice)}
    if not notice and shelving.TERM_PHRASE in shelving.marks(server).get(shelving.NOTICE_KEY, ""):
        del values[shelving.NOTICE_KEY]  # the queue service keeps that one up to date
    shelving.mark(server, values)


def clear_for_launch(server: str) -> None:
    """Its host is about to copy the properties into a config drive, which is never rewritten."""
    shelving.mark(server, dict.fromkeys((*_WAITING_KEYS, *shelving.PASSING_KEYS)))
