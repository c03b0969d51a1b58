"""The servers that have a term."""

from nova_fairshare.api import body
from nova_fairshare.api.call import Call
from nova_fairshare.api.errors import Refusal
from nova_fairshare.api.routing import MEMBER, PAGING, READER, Route, Rule
from nova_fairshare.api.throttle import Throttle
from nova_fairshare.changes import extension
from nova_fairshare.db import terms
from nova_fairshare.engine import Document
from nova_fairshare.views import terms as term_rows
from nova_fairshare.views import unresolved

SEE = Rule("server", READER, "See the terms of the project's servers.")
EXTEND = Rule("server:extend", MEMBER, "Give a server a later end.")
EXTENSION_COST = 0.2  # less than other calls, since a script may extend every server in turn
_TEXT = {"type": "string", "maxLength": 64}
WISH = body.schema({}, {"time_limit": _TEXT | {"type": ["string", "integer"]}, "until": _TEXT})


def index(call: Call) -> Document:
    wanted, marker, limit = call.filter(call.scope()), call.query.get("marker", ""), call.limit
    found = call.read(lambda db: term_rows.page(db, wanted, marker, limit + 1))
    return call.page("servers", found, lambda row: [row["server"]])


def _find(call: Call, text: str) -> str:
    """A name counts only for the project's servers that have a term."""
    missing = Refusal(404, "no_term", "No such server has a term.")
    try:
        server = call.names.server(text, call.scope(), lambda db, it: terms.of_servers(db, [it]))
    except unresolved.Unknown:
        raise missing from None
    if not (found := call.read(lambda db: terms.of_servers(db, [server]))):
        raise missing
    call.authorize(found[0].project, None, missing)
    return server


def extend(call: Call, server: str) -> Document:
    given = call.body.get("time_limit"), call.body.get("until")
    found = _find(call, server)
    try:
        wish = extension.Wish.parse(found, call.user, *given)
    except ValueError as error:
        raise Refusal(400, "invalid_body", f"In the body, {error}.") from None
    try:
        with call.kept(Throttle).turn(call.project, EXTENSION_COST):
            row = extension.extend(call.read, call.write, wish)
    except extension.Refused as refusal:
        more = {"reason": refusal.reason, "latest_end": refusal.latest_end}
        raise Refusal(409, "not_extended", str(refusal), **more) from None
    call.record(f"extend {found} from {row['previous_end']} to {row['ends_at']}")
    return {"server": call.named(row)}


ROUTES = [
    Route("GET", "/v1/servers", index, SEE, ("all_projects", "group", "project", *PAGING)),
    Route("POST", "/v1/servers/{server}/extend", extend, EXTEND, ("all_projects",), WISH),
]
