"""The waiting servers."""

import functools

from oslo_utils import timeutils

from nova_fairshare.api.call import Call, bad_parameter
from nova_fairshare.api.errors import Refusal
from nova_fairshare.api.routing import ADMIN, FILTERS, MEMBER, PAGING, READER, Route, Rule
from nova_fairshare.changes import queue_changes
from nova_fairshare.engine import Document
from nova_fairshare.model import Request
from nova_fairshare.views import queue, unresolved

SEE = Rule("queue", READER, "See the project's waiting servers.")
CHANGES = {
    "cancel": Rule("queue:cancel", MEMBER, "Give up a waiting request."),
    "hold": Rule("queue:hold", ADMIN, "Keep a request from starting."),
    "release": Rule("queue:release", ADMIN, "Undo a hold or a promotion."),
    "promote": Rule("queue:promote", ADMIN, "Put a request at the head of the queue."),
}


def _find(call: Call, text: str) -> tuple[str, Request]:
    """A name counts only for the project's waiting servers."""
    missing, project = Refusal(404, "not_waiting", "No such server is waiting."), call.scope()
    try:
        server = call.names.server(
            text, project, lambda db, it: queue_changes.request_of(db, it, project)
        )
    except unresolved.Unknown:
        raise missing from None
    if not (request := call.read(lambda db: queue_changes.request_of(db, server, call.reach))):
        raise missing
    call.authorize(request.need.project, request.need.user, missing)
    return server, request


def index(call: Call) -> Document:
    wanted, limit = call.filter(call.scope()), call.limit
    try:
        marker = call.query.get("marker", "").partition("\t")[0]
        since = timeutils.parse_isotime(marker).timestamp() if marker else 0
    except ValueError:
        raise bad_parameter("marker must be the one in the link to the next page.") from None
    found = call.read(lambda db: queue.oldest(db, wanted, since, limit))
    return call.page("queue", found, lambda row: [row["submitted_at"], row["server"]])


def show(call: Call, server: str) -> Document:
    server, request = _find(call, server)
    return {"request": call.named(call.read(lambda db: queue.row_of(db, request, server)))}


def change(action: str, call: Call, server: str) -> Document:
    """A multi-create is one request, so the answer lists all the servers that have changed."""
    _, request = _find(call, server)
    fault = (
        queue_changes.BY_USER if request.need.project == call.project else queue_changes.BY_OPERATOR
    )
    try:
        call.write(lambda db: queue_changes.apply(db, request, action, fault))
    except queue_changes.TooLate:
        raise Refusal(409, "too_late", "The request is already being started or ended.") from None
    call.record(f"{action} the request of {', '.join(request.servers)}")
    return {"servers": call.names.add([{"server": each} for each in request.servers])}


ROUTES = [
    Route("GET", "/v1/queue", index, SEE, ("all_projects", *FILTERS, "reason", *PAGING)),
    Route("GET", "/v1/queue/{server}", show, SEE, ("all_projects",)),
    *(
        Route(
            "POST",
            f"/v1/queue/{{server}}/{action}",
            functools.partial(change, action),
            rule,
            ("all_projects",),
        )
        for action, rule in CHANGES.items()
    ),
]
