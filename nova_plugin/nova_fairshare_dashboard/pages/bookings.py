"""Bookings on a calendar, and the forms that make and change one."""

import datetime
from typing import Any

from django.core import paginator
from django.urls import path
from django.utils import timezone
from horizon import forms, messages, tables

from nova_fairshare.views import columns, flavor_columns
from nova_fairshare_dashboard import api, views, weeks, words
from nova_fairshare_dashboard.api import Row

WEEKS, WEEKS_PER_PAGE = 9, 3  # the API gives the windows of nine weeks
REPEATS = [("", "No"), ("daily", "Daily"), ("weekdays", "On weekdays"), ("weekly", "Weekly")]


def _title(row: Row) -> str:
    if not row["own"]:
        return "Booked by others"
    return str(row["description"] or ("Booking" if row["count"] else "Drain"))


def _room(row: Row) -> str:
    if not row["count"]:
        return ", ".join(row["hosts"] or ["whole hosts"])
    return f"{row['count']} \N{MULTIPLICATION SIGN} {words.size(row['resources'])}"


class Change(tables.LinkAction):
    name, verbose_name, url = "change", "Change Booking", "horizon:fairshare:bookings:change"
    classes = ("ajax-modal",)

    def allowed(self, request: Any, row: Row | None = None) -> bool:
        return bool(row and row["may_set"])


class Delete(views.Action):
    name, verbose_name, done = "delete", "Delete Booking", "Deleted"
    action_type = "danger"
    help_text = "All its windows are given up, and others may take the room."

    def allowed(self, request: Any, row: Row | None = None) -> bool:
        return not row or bool(row["may_delete"])

    def act(self, request: Any, its_id: str) -> str:
        api.call(request, "DELETE", "bookings", its_id)
        return "the booking"


def _when(row: Row) -> Any:
    repeat = {"weekdays": "on weekdays"}.get(row["repeat"], row["repeat"])
    length = f"for {columns.duration(row['duration'])}" + (f", {repeat}" if repeat else "")
    return views.with_note(words.time(row["from"]), length)


def _state(row: Row) -> Any:
    return views.with_note("at risk", row["risk"] or "") if row["at_risk"] else row["state"]


class Table(views.Table):
    empty = "There are no bookings of yours."
    for_all_projects = ("group",)

    title = views.column("Booking", _title, "fairshare-name")
    group = views.column("Group", words.name("group"), "fairshare-name")
    user = views.column("Booked By", words.name("user"), "fairshare-name")
    pool = views.column("Pool", "pool")
    room = views.column("Room", _room)
    when = views.column("Next Window", _when, "fairshare-short")
    state = views.column("State", _state)
    price = views.column("Price", lambda row: columns.credits(row["price"]))

    def get_object_display(self, row: Row) -> str:
        return _title(row)

    def get_empty_message(self) -> str:
        is_all = views.shows_all(self.request) and not self.request.GET.get("q")
        return "There are no bookings." if is_all else super().get_empty_message()

    class Meta:
        name = "bookings"
        row_actions = (Change, Delete)


class Index(views.Page):
    table_class, page_title = Table, "Bookings"
    template_name = "fairshare/bookings.html"
    intro = "A booking keeps room free for a set time. Launch your servers once its window opens."
    searched = ("description", "group", "user", "pool", "state")

    def fetch(self) -> list[Row]:
        found, today = self.rows("bookings"), timezone.localdate()
        windows = [
            weeks.Window(words.local(begin), words.local(end), shown)
            for row in found
            for shown in [row | {"title": _title(row), "room": _room(row)}]
            for begin, end in row["windows"]
        ]
        monday = today - today.weekday() * weeks.DAY
        pages = paginator.Paginator(weeks.lay_out(windows, monday, WEEKS), WEEKS_PER_PAGE)
        self.shown |= {"weeks": pages.get_page(self.request.GET.get("weeks")), "today": today}
        return sorted((row for row in found if row["own"]), key=lambda row: row["from"] or "")


def _day_field(label: str) -> Any:
    widget = forms.DateInput({"type": "date"}, "%Y-%m-%d")
    return forms.DateField(label=label, required=False, widget=widget)


class _BookingForm(views.Form):
    def call(self, method: str, *path: str, body: Row) -> Row:
        answer = api.call(self.request, method, "bookings", *path, body=body)
        for warning in answer["warnings"]:
            messages.warning(self.request, f"For your operator: {warning}.")
        return dict(answer["booking"])

    def advice(self, error: Row) -> str:
        earliest = error.get("earliest")
        return f"The earliest start with room is {words.time(earliest)}." if earliest else ""


class CreateForm(_BookingForm):
    description = forms.CharField(label="Description", required=False, max_length=255)
    flavor = forms.ChoiceField(label="Flavor")
    count = forms.IntegerField(label="Servers", min_value=1, initial=1)
    begin = views.time_field("From")
    length = forms.CharField(label="For", max_length=40, initial="3h")
    repeat = forms.ChoiceField(label="Repeat", choices=REPEATS, required=False)
    last_day = _day_field("Repeat until")
    pool = forms.CharField(label="Pool", required=False, max_length=255)

    def __init__(self, request: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(request, *args, **kwargs)
        try:
            flavors = flavor_columns.by_size(api.rows(request, "flavors"))
        except api.Failure as failure:
            flavors = []
            self.set_warning(str(failure))
        self.fields["flavor"].choices = [
            (row["flavor"], f"{row['flavor_name']} ({words.size(row['resources'])})")
            for row in flavors
            if row["resources"]
        ]

    def clean(self) -> Row:
        data: Row = super().clean()
        if data.get("last_day") and not data.get("repeat"):
            self.add_error("last_day", "This is only for a booking that repeats.")
        return data

    def send(self, data: Row) -> str:
        last_day = data["last_day"]
        body = {
            "count": data["count"],
            "from": f"{data['begin']:%Y-%m-%dT%H:%M}",
            "time_zone": timezone.get_current_timezone_name(),
            "for": data["length"],
            "until": last_day and datetime.date.isoformat(last_day),
            **{key: data[key] for key in ("flavor", "repeat", "pool", "description")},
        }
        given = {key: value for key, value in body.items() if value}
        row = self.call("POST", body=given)
        return f"Booked {_room(row)} from {words.time(row['from'])}."


class CreatePage(views.FormPage):
    form_class, form_id, panel = CreateForm, "book", "bookings"
    page_title = modal_header = "Create Booking"
    submit_label = "Book"
    paragraphs = (
        "Room of the flavor's size is kept for you. Give the length as 90m, 3h or 2d.",
        "Booked room costs its price whether or not you use it, and is released after 30 minutes "
        "unused. Servers that run in it end with the window.",
        "Without a pool, it is booked in the first that has room for the flavor.",
    )


class ChangeForm(_BookingForm):
    count = forms.IntegerField(label="Servers", min_value=1, required=False)
    begin = views.time_field("From", required=False)
    length = forms.CharField(label="For", max_length=40, required=False)
    last_day = _day_field("Repeat until")
    skip = _day_field("Skip the window on")

    def clean(self) -> Row:
        data: Row = super().clean()
        if not self.errors and not any(data.values()):
            raise forms.ValidationError("Fill in what is to change.")
        return data

    def send(self, data: Row) -> str:
        body = {
            "from": data["begin"] and data["begin"].isoformat(),  # so the booking keeps its zone
            "count": data["count"],
            "for": data["length"],
            "until": data["last_day"] and data["last_day"].isoformat(),
            "skip": data["skip"] and [data["skip"].isoformat()],
        }
        given = {key: value for key, value in body.items() if value}
        row = self.call("PATCH", str(self.initial["booking"]), body=given)
        return (
            f"Changed: {_room(row)} from {words.time(row['from'])} to {words.time(row['until'])}."
        )


class ChangePage(views.FormPage):
    form_class, form_id, panel = ChangeForm, "change", "bookings"
    page_title = modal_header = "Change Booking"
    submit_label = "Change"
    paragraphs = (
        "Fill in only what is to change. If the change is refused, the booking stays as it is.",
        "Servers in its room follow an open window's new end, and always get their whole notice.",
    )

    def get_initial(self) -> Row:
        return {"booking": self.kwargs["booking"]}


urlpatterns = [
    path("", Index.as_view(), name="index"),
    path("create/", CreatePage.as_view(), name="create"),
    path("<uuid:booking>/change/", ChangePage.as_view(), name="change"),
]
