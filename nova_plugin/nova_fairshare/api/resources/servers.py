"""The servers that have a term, are idle, or have been shelved by the queue service."""

from nova_fairshare.api import body
from nova_fairshare.api.call import Call
from nova_fairshare.api.errors import Refusal
from nova_fairshare.api.routing import MEMBER, PAGING, READER, Route, Rule
from nova_fairshare.api.throttle import Throttle
from nova_fairshare.changes import extension, keeping
from nova_fairshare.db import terms
from nova_fairshare.engine import Document
from nova_fairshare.views import terms as term_rows
from nova_fairshare.views import unresolved

SEE = Rule("server", READER, "See the terms of the project's servers.")
EXTEND = Rule("server:extend", MEMBER, "Give a server a later end.")
KEEP = Rule("server:keep", MEMBER, "Put off what idleness and a user's own hints do to a server.")
MAX_SERVERS = 100
EXTENSION_COST = 0.2  # less than other calls, since a script may extend every server in turn
_TEXT = {"type": "string", "maxLength": 64}
_TIMES = {"time_limit": _TEXT | {"type": ["string", "integer"]}, "until": _TEXT}
_NAME = {"type": "string", "maxLength": 255}
_SERVERS = {"type": "array", "items": _NAME, "minItems": 1, "maxItems": MAX_SERVERS}
WISH, WISHES = body.schema({}, _TIMES), body.schema({"servers": _SERVERS}, _TIMES)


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


def _extend(call: Call, servers: list[str]) -> list[Document]:
    given = call.body.get("time_limit"), call.body.get("until")
    found = {_find(call, each): each for each in servers}
    try:
        wishes = [extension.Wish.parse(each, call.user, *given) for each in found]
    except ValueError as error:
        raise Refusal(400, "invalid_body", f"In the body, {error}.") from None
    try:
        with call.kept(Throttle).turn(call.project, EXTENSION_COST * len(wishes)):
            rows = extension.extend(call.read, call.write, *wishes)
    except extension.Refused as refusal:
        more = {"reason": refusal.reason, "latest_end": refusal.latest_end}
        which = f"None is extended, because of {found[refusal.server]}. " if refusal.server else ""
        raise Refusal(409, "not_extended", f"{which}{refusal}", **more) from None
    for row in rows:
        call.record(f"extend {row['server']} from {row['previous_end']} to {row['ends_at']}")
    return call.names.add(rows)


def extend(call: Call, server: str) -> Document:
    return {"server": _extend(call, [server])[0]}


def extend_all(call: Call) -> Document:
    return {"servers": _extend(call, call.body["servers"])}


def keep(call: Call, server: str) -> Document:
    missing = Refusal(404, "not_found", "There is no such server.")
    try:
        found = call.names.server(server, call.scope())
    except unresolved.Unknown:
        raise missing from None
    project = call.read(lambda db: keeping.project_of(db, found))
    if not (project or call.names.names("servers", [found])):
        raise missing
    call.authorize(project or call.project, None, missing)
    try:
        with call.kept(Throttle).turn(call.project, EXTENSION_COST):
            row = call.write(lambda db: keeping.keep(db, found))
    except keeping.TooLate as refusal:
        raise Refusal(409, "too_late", str(refusal)) from None
    call.record(f"keep {found}")
    return {"server": call.named(row)}


ROUTES = [
    Route("GET", "/v1/servers", index, SEE, ("all_projects", "group", "project", *PAGING)),
    Route("POST", "/v1/servers/{server}/extend", extend, EXTEND, ("all_projects",), WISH),
    Route("POST", "/v1/servers/extend", extend_all, EXTEND, ("all_projects",), WISHES),
    Route("POST", "/v1/servers/{server}/keep", keep, KEEP, ("all_projects",)),
]
