"""Bookings. Of those of others, a project sees only that the room is taken."""

from nova_fairshare.api import body
from nova_fairshare.api.call import Call
from nova_fairshare.api.errors import Refusal
from nova_fairshare.api.routing import FILTERS, MEMBER, READER, Route, Rule
from nova_fairshare.api.throttle import Throttle
from nova_fairshare.changes import booking_changes
from nova_fairshare.engine import Document
from nova_fairshare.views import bookings, rows, unresolved
from nova_fairshare.views.filters import Filter

SEE = Rule("booking", READER, "See the project's bookings, and when room is booked by others.")
CREATE = Rule("booking:create", MEMBER, "Book room, as far as the policy's may_book allows.")
DELETE = Rule("booking:delete", MEMBER, "Delete one's own booking. An admin may delete any.")

_HOLDER = {"group", "project"}
_TEXT = {"type": ["string", "null"], "maxLength": 255}
_TIME = {"type": ["string", "integer"], "maxLength": 255}
_NEW = body.schema(
    {
        "count": {"type": "integer"},
        "resources": {"type": "object", "maxProperties": 32},
        "from": _TIME,
        "for": _TIME,
    },
    dict.fromkeys(("pool", "time_zone", "repeat", "until", "description"), _TEXT),
)


def _read(call: Call, project: str | None, with_windows: bool = True) -> list[Document]:
    """With "own" for those of the project, or for all."""
    found = call.read(lambda db: bookings.read(db, with_windows))
    lineage = call.read(rows.policy).lineage(project) if project and found else []
    return [
        row | {"own": not project or bookings.is_held_by(row, project, lineage)} for row in found
    ]


def _may_delete(call: Call, row: Document) -> bool:
    """Another user's booking counts as of no project, so that being a member is not enough."""
    is_own = row["user"] == call.user
    project = row["project"] if is_own else ""
    return bool(row["made_by"] and (is_own or call.is_admin)) and call.may(
        DELETE, project, row["user"]
    )


def _shown(call: Call, found: list[Document]) -> list[Document]:
    shown: list[Document] = [
        bookings.with_server_ids(row, call.reach) | {"may_delete": _may_delete(call, row)}
        if row["own"]
        else bookings.of_another(row) | {"own": False, "may_delete": False}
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


def create(call: Call) -> Document:
    asked = call.body | {"project": call.project, "user": call.user}
    try:
        with call.kept(Throttle).turn(call.project):
            made = booking_changes.make(call.read, call.write, asked, call.user)
    except booking_changes.Invalid as error:
        raise Refusal(400, "invalid_body", str(error)) from None
    except booking_changes.Refused as refusal:
        detail = f"{str(refusal)[:1].upper()}{str(refusal)[1:]}."
        detail = call.names.put_in([detail])[0]
        raise Refusal(409, refusal.reason, detail, earliest=refusal.earliest) from None
    call.record(f"made the booking {made['id']}")
    return show(call, made["id"])


def delete(call: Call, booking: str) -> None:
    row = _find(call, booking)
    if not row["made_by"]:
        raise Refusal(409, "in_policy", "This booking is in the policy, and is deleted there.")
    if not _may_delete(call, row):
        raise Refusal(403, "forbidden", "Only its booker or an admin may delete a booking.")
    if not call.write(lambda db: booking_changes.delete(db, row["id"])):
        raise _missing()
    call.record(f"deleted the booking {row['id']}")


_ONE = "/v1/bookings/{booking:.+}"  # the id of one in the policy has a slash
ROUTES = [
    Route("GET", "/v1/bookings", index, SEE, ("all_projects", *FILTERS)),
    Route("POST", "/v1/bookings", create, CREATE, body=_NEW, status=201),
    Route("GET", _ONE, show, SEE),
    Route("DELETE", _ONE, delete, DELETE),
]
