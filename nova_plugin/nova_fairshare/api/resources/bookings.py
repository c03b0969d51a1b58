"""Bookings. Of those of others, a project sees only that the room is taken."""

import contextlib
from collections.abc import Iterator

from oslo_log import log

from nova_fairshare.api import body
from nova_fairshare.api.call import Call
from nova_fairshare.api.errors import Refusal
from nova_fairshare.api.routing import FILTERS, MEMBER, READER, Route, Rule
from nova_fairshare.api.throttle import Throttle
from nova_fairshare.changes import booking_changes
from nova_fairshare.engine import Document
from nova_fairshare.nova_compat import flavor_client
from nova_fairshare.views import bookings, rows, unresolved
from nova_fairshare.views.filters import Filter

LOG = log.getLogger(__name__)

SEE = Rule("booking", READER, "See the project's bookings, and when room is booked by others.")
CREATE = Rule("booking:create", MEMBER, "Book room, as far as the policy's may_book allows.")
SET = Rule("booking:set", MEMBER, "Change one's own booking. An admin may change any.")
DELETE = Rule("booking:delete", MEMBER, "Delete one's own booking. An admin may delete any.")

_HOLDER = {"group", "project"}
_TEXT = {"type": ["string", "null"], "maxLength": 255}
_TIME = {"type": ["string", "integer"], "maxLength": 255}
_DAYS = {"type": "array", "items": {"type": "string", "maxLength": 10}, "maxItems": 366}
_WINDOWS = {"count": {"type": "integer"}, "from": _TIME, "for": _TIME}
_OPTIONAL = dict.fromkeys(("time_zone", "repeat", "until", "description"), _TEXT) | {"skip": _DAYS}
_SIZE = {"resources": {"type": "object", "maxProperties": 32}, "flavor": _TEXT}
_NEW = body.schema(_WINDOWS, _OPTIONAL | _SIZE | {"pool": _TEXT})
_CHANGE = body.schema({}, _WINDOWS | _OPTIONAL | {"unskip": _DAYS}) | {"minProperties": 1}


def _read(call: Call, project: str | None, with_windows: bool = True) -> list[Document]:
    """With "own" for those of the project, or for all."""
    found = call.read(lambda db: bookings.read(db, with_windows))
    lineage = call.read(rows.policy).lineage(project) if project and found else []
    return [
        row | {"own": not project or bookings.is_held_by(row, project, lineage)} for row in found
    ]


def _may(call: Call, rule: Rule, row: Document) -> bool:
    """Another user's booking counts as of no project, so that being a member is not enough."""
    is_own = row["user"] == call.user
    project = row["project"] if is_own else ""
    return bool(row["made_by"] and (is_own or call.is_admin)) and call.may(
        rule, project, row["user"]
    )


def _shown(call: Call, found: list[Document]) -> list[Document]:
    shown: list[Document] = [
        bookings.with_server_ids(row, call.reach)
        | {"may_set": _may(call, SET, row), "may_delete": _may(call, DELETE, row)}
        if row["own"]
        else bookings.of_another(row) | {"own": False, "may_set": False, "may_delete": False}
        for row in found
    ]
    names = call.names.names("servers", {it for row in shown for it in row["in_the_way"] or ()})
    for row in shown:
        ids = row["in_the_way"]
        row["in_the_way_name"] = ids and [names.get(each, each) for each in ids]
    return call.names.add(shown)


def _missing() -> Refusal:
    return Refusal(404, "no_booking", "There is no such booking.")


def _find(call: Call, text: str) -> Document:
    try:
        return bookings.find((row for row in _read(call, call.reach, False) if row["own"]), text)
    except unresolved.Unknown:
        raise _missing() from None


def index(call: Call) -> Document:
    """Of another's booking, no filter tells more than its pool."""
    wanted = call.filter(call.scope())
    found = _read(call, None if call.query.keys() & _HOLDER and call.is_admin else call.scope())
    if call.query.keys() & _HOLDER:
        found = bookings.among([row for row in found if row["own"]], wanted)
    return {"bookings": _shown(call, bookings.among(found, Filter(wanted.pool)))}


def show(call: Call, booking: str) -> Document:
    row = _find(call, booking)
    windows = call.read(lambda db: bookings.windows_of(db, row["id"]))
    return {"booking": _shown(call, [row | {"windows": windows}])[0]}


@contextlib.contextmanager
def _deciding(call: Call) -> Iterator[None]:
    try:
        with call.kept(Throttle).turn(call.project):
            yield
    except booking_changes.Missing:
        raise _missing() from None
    except booking_changes.Invalid as error:
        raise Refusal(400, "invalid_body", str(error)) from None
    except booking_changes.Refused as refusal:
        detail = f"{str(refusal)[:1].upper()}{str(refusal)[1:]}."
        detail = call.names.put_in([detail])[0]
        raise Refusal(409, refusal.reason, detail, earliest=refusal.earliest) from None
    except flavor_client.NoAnswer as error:
        LOG.warning("nova-scheduler cannot be asked about a flavor: %s", error)
        raise Refusal(503, "scheduler_unavailable", "Nova's scheduler does not answer.") from None


def create(call: Call) -> Document:
    def ask(wanted: list[list[str]]) -> Document:
        return call.kept(flavor_client.FlavorClient).of_named(wanted)

    asked = call.body | {"project": call.project, "user": call.user}
    with _deciding(call):
        made = booking_changes.make(call.read, call.write, asked, call.user, ask)
    call.record(f"made the booking {made['id']}")
    return show(call, made["id"]) | {"warnings": made["warnings"]}


def _find_own(call: Call, text: str, rule: Rule, verb: str) -> Document:
    row = _find(call, text)
    if not row["made_by"]:
        raise Refusal(409, "in_policy", f"This booking is in the policy, and is {verb}d there.")
    if not _may(call, rule, row):
        raise Refusal(403, "forbidden", f"Only its booker or an admin may {verb} a booking.")
    return row


def change(call: Call, booking: str) -> Document:
    row = _find_own(call, booking, SET, "change")
    with _deciding(call):
        made = booking_changes.change(call.read, call.write, row["id"], call.body, call.user)
    call.record(f"changed the booking {row['id']}")
    return show(call, row["id"]) | {"warnings": made["warnings"]}


def delete(call: Call, booking: str) -> None:
    row = _find_own(call, booking, DELETE, "delete")
    if not call.write(lambda db: booking_changes.delete(db, row["id"])):
        raise _missing()
    call.record(f"deleted the booking {row['id']}")


_ONE = "/v1/bookings/{booking:.+}"  # the id of one in the policy has a slash
ROUTES = [
    Route("GET", "/v1/bookings", index, SEE, ("all_projects", *FILTERS)),
    Route("POST", "/v1/bookings", create, CREATE, body=_NEW, status=201),
    Route("GET", _ONE, show, SEE),
    Route("PATCH", _ONE, change, SET, body=_CHANGE),
    Route("DELETE", _ONE, delete, DELETE),
]
