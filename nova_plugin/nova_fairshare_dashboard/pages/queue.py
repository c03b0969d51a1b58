"""The waiting servers."""

from typing import Any

from django.urls import path

from nova_fairshare.views import columns
from nova_fairshare_dashboard import api, views, words
from nova_fairshare_dashboard.api import Row

_IS_LEAVING = ("starting", "ending")


class _Change(views.Action):
    is_for_admins = True

    def allowed(self, request: Any, row: Row | None = None) -> bool:
        may = request.user.is_superuser or not self.is_for_admins
        return bool(may and not (row and row["reason"] in _IS_LEAVING))

    def act(self, request: Any, its_id: str) -> str:
        changed = api.call(request, "POST", "queue", its_id, self.name)["servers"]
        first, others = words.name("server")(changed[0]), len(changed) - 1
        return f"{first}, and {others} more of the same request" if others else first


class Hold(_Change):
    name, verbose_name, done = "hold", "Hold", "Held"

    def allowed(self, request: Any, row: Row | None = None) -> bool:
        return super().allowed(request, row) and not (row and row["reason"] == "held")


class Release(_Change):
    name, verbose_name, done = "release", "Release", "Released"


class Promote(_Change):
    name, verbose_name, done = "promote", "Promote", "Promoted"


class Cancel(_Change):
    name, verbose_name, done = "cancel", "Cancel Request", "Cancelled"
    is_for_admins = False
    action_type = "danger"
    help_text = (
        "It loses its place. A new server goes to Error, and a shelved one stays shelved. "
        "Servers that were launched together are cancelled together."
    )


def _position(row: Row) -> Any:
    if not row["position"]:
        return "-"
    pool = row.get("position_in")
    return views.with_note(row["position"], f"in {pool}" if pool else "")


def _expected(row: Row) -> Any:
    if moment := row.get("expected_at"):
        return views.with_note(columns.expected(row), words.time(moment))
    return "now" if row["reason"] == "starting" else "no estimate"


def _waited(row: Row) -> Any:
    """A preempted server waits for as long as it takes."""
    deadline = f"gives up {columns.from_now(row['expires_at'])}" if row["expires_at"] else ""
    return views.with_note(columns.duration(row["waited"]), deadline)


def _reason(row: Row) -> Any:
    return views.with_note(f"{row['reason']}: {words.detail(row)}", row.get("shown_advice", ""))


class Table(views.Table):
    key, empty = "server", "No server is waiting."

    position = views.column("Position", _position, "fairshare-short")
    server = views.column("Server", words.name("server"), "fairshare-name")
    project = views.column("Project", words.name("project"), "fairshare-name")
    user = views.column("User", words.name("user"), "fairshare-name")
    size = views.column("Size", lambda row: words.size(row["resources"]))
    waited = views.column("Waited", _waited, "fairshare-short")
    expected = views.column("Expected Start", _expected, "fairshare-short")
    reason = views.column("Reason", _reason)

    class Meta:
        name = "queue"
        row_actions = (Hold, Release, Promote, Cancel)


class Index(views.Page):
    table_class, page_title = Table, "Queue"
    intro = (
        "These servers start by themselves when their turn comes. A position is among all "
        "projects' requests for a pool. An estimate can move either way."
    )
    searched = ("server", "project", "user", "reason", "position_in")

    def fetch(self) -> list[Row]:
        """Advice is for the server's user, and is given once for each reason."""
        found = sorted(self.rows("queue"), key=columns.by_position)
        if not views.shows_all(self.request):
            for row in {each["reason"]: each for each in reversed(found)}.values():
                row["shown_advice"] = row["advice"]
        return found


urlpatterns = [path("", Index.as_view(), name="index")]
