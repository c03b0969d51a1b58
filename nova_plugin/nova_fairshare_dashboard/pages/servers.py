"""The servers that have a term, are idle or are shelved, and what their users can do about it."""

from typing import Any

from django.urls import path
from horizon import forms, tables
from openstack_dashboard import exceptions as dashboard_errors
from openstack_dashboard.api import nova

from nova_fairshare.views import columns
from nova_fairshare_dashboard import api, views, words
from nova_fairshare_dashboard.api import Row

_AT_END = {"shelve": "shelved", "delete": "deleted", "yield": "becomes preemptible"}
_CAN_EXTEND = ("running", "notice", "preemptible", "overdue", "protected", "warned", "idle")
_FIXED_ENDS = ("booking", "budget", "operator", "idle")


class Extend(tables.LinkAction):
    name, verbose_name, url = "extend", "Extend", "horizon:fairshare:servers:extend"
    classes = ("ajax-modal",)

    def allowed(self, request: Any, row: Row | None = None) -> bool:
        return bool(row and row["state"] in _CAN_EXTEND and row["cause"] not in _FIXED_ENDS)


class Keep(views.Action):
    name, verbose_name, done = "keep", "Keep", "Kept"

    def allowed(self, request: Any, row: Row | None = None) -> bool:
        is_doomed = row and row["at_end"] == "delete" and row["left"] is not None
        return not row or bool(row["idle_for"] or row["delete_at"] or is_doomed)

    def act(self, request: Any, its_id: str) -> str:
        row = api.call(request, "POST", "servers", its_id, "keep")["server"]
        rest = ", but the policy still deletes it at its end" if row["at_end"] == "delete" else ""
        return words.name("server")(row) + rest


class Unshelve(views.Action):
    name, verbose_name, done = "unshelve", "Unshelve", "Asked to unshelve"

    def allowed(self, request: Any, row: Row | None = None) -> bool:
        return not row or row["state"] == "shelved"

    def act(self, request: Any, its_id: str) -> str:
        try:
            nova.server_unshelve(request, its_id)
            return str(nova.server_get(request, its_id).name)
        except (*dashboard_errors.RECOVERABLE, *dashboard_errors.NOT_FOUND) as error:
            raise api.Failure(f"Nova does not unshelve it: {error}") from None


def _notes(row: Row) -> str:
    notes = [words.detail(row)]
    if row["idle_for"]:
        notes.append(f"idle for {columns.duration(row['idle_for'])}")
    if row["snapshot_bytes"] is not None:
        notes.append(f"its snapshot has {row['snapshot_bytes'] / 2**30:.1f} GiB")
    if row["delete_at"]:
        notes.append(f"it will be deleted on {words.time(row['delete_at'])}")
    return "; ".join(filter(None, notes))


class Table(views.Table):
    key, empty = "server", "No server has a time limit."

    server = views.column("Server", words.name("server"), "fairshare-name")
    project = views.column("Project", words.name("project"), "fairshare-name")
    state = views.column("State", lambda row: views.with_note(row["state"], _notes(row)))
    end = views.column("Ends", lambda row: words.time(row["ends_at"]), "fairshare-short")
    left = views.column("Time Left", lambda row: columns.duration(row["left"]))
    at_end = views.column("At Its End", lambda row: _AT_END.get(row["at_end"], row["at_end"]))

    class Meta:
        name = "servers"
        row_actions = (Extend, Unshelve, Keep)


class Index(views.Page):
    table_class, page_title = Table, "Time Limits"
    intro = (
        "The servers that have an end, the soonest first, and those that are idle or shelved. A "
        "shelved server keeps its disk. Keep starts its idle or shelved time again."
    )
    searched = ("server", "project", "state")

    def fetch(self) -> list[Row]:
        found = self.rows("servers")
        return sorted(found, key=lambda row: (row["left"] is None, row["ends_at"] or ""))


class ExtendForm(views.Form):
    time_limit = forms.CharField(label="For, from now", required=False, max_length=40)
    until = views.time_field("Or until", required=False)

    def clean(self) -> Row:
        data: Row = super().clean()
        if data.get("time_limit") and data.get("until"):
            raise forms.ValidationError("Give a length or a time, but not both.")
        return data

    def send(self, data: Row) -> str:
        given = data | {"until": data["until"] and data["until"].isoformat()}
        body = {key: value for key, value in given.items() if value}
        server = str(self.initial["server"])
        row = api.call(self.request, "POST", "servers", server, "extend", body=body)["server"]
        return f"{words.name('server')(row)} now ends on {words.time(row['ends_at'])}."


class ExtendPage(views.FormPage):
    form_class, form_id, panel = ExtendForm, "extend", "servers"
    page_title = modal_header = "Extend Server"
    submit_label = "Extend"
    paragraphs = (
        "Give a length such as 12h or 3d, or a time. With neither, the server gets the latest "
        "end that it can have.",
        "An extension may be refused if others wait for the room, or have booked it.",
    )

    def get_initial(self) -> Row:
        return {"server": self.kwargs["server"]}


urlpatterns = [
    path("", Index.as_view(), name="index"),
    path("<uuid:server>/extend/", ExtendPage.as_view(), name="extend"),
]
