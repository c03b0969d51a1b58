"""What has been used: a chart, the totals of each user or project, and the group's share."""

import datetime
from typing import Any

from django.urls import path

from nova_fairshare.views import columns, report_columns, usage_columns
from nova_fairshare_dashboard import api, chart, views, words
from nova_fairshare_dashboard.api import Row

SPANS = {"day": "The last 30 days", "month": "The last 12 months"}
_UNITS = {"MEMORY_MB": "GiB hours of memory", "DISK_GB": "GiB hours of disk"}


def _unit(resource: str) -> str:
    return _UNITS.get(resource, f"{resource} hours")


def _hours(row: Row, resource: str) -> float:
    return usage_columns.hours_of(row["resource_seconds"], resource)


def _gpu_hours(row: Row) -> float:
    return usage_columns.gpu_hours(row["resource_seconds"])


def periods(period: str, today: datetime.date) -> list[str]:
    """As the API names them, oldest first."""
    if period == "day":
        return [str(today - datetime.timedelta(days=back)) for back in range(29, -1, -1)]
    last = 12 * today.year + today.month - 1
    return [f"{month // 12}-{month % 12 + 1:02}" for month in range(last - 11, last + 1)]


def _mean_wait(row: Row) -> str:
    return columns.duration(row["wait_seconds"] / row["starts"] if row["starts"] else None)


class Table(views.Table):
    empty = "Nothing has been used in this time."

    who = views.column("User", "who", "fairshare-name")
    hours = views.column("Hours", lambda row: f"{row['hours']:,.1f}")
    gpus = views.column("GPU hours", lambda row: f"{_gpu_hours(row):,.1f}")
    servers = views.column("Server hours", lambda row: f"{row['server_seconds'] / 3600:,.1f}")
    starts = views.column("Starts", lambda row: str(row["starts"]))
    wait = views.column("Mean Wait", _mean_wait)

    class Meta:
        name = "totals"


class Index(views.Page):
    table_class, page_title = Table, "Usage"
    template_name = "fairshare/usage.html"
    intro = "What servers have held, whether or not they were busy. Days and months are in UTC."
    searched = ("who",)

    def _shares(self, since: str) -> Row:
        """The part of the report that is about the project's own group."""
        found = api.call(self.request, "GET", "report", since=since)["report"]
        return {
            "sentences": [report_columns.sentence(row) for row in found["groups"]],
            "gaps": report_columns.not_covered(found["not_covered"], most=3),
        }

    def fetch(self) -> list[Row]:
        asked = self.request.GET
        period = asked["period"] if asked.get("period") in SPANS else "day"
        names = periods(period, datetime.datetime.now(datetime.timezone.utc).date())
        since = f"{names[0]}-01"[:10]
        by = "project" if views.shows_all(self.request) else "user"
        over_time = self.rows("usage", since=since, by="", period=period)
        totals = self.rows("usage", since=since, by=by)
        used = sorted({"VCPU"}.union(*(row["resource_seconds"] for row in totals)))
        resource = asked["resource"] if asked.get("resource") in used else "VCPU"
        hours = {row["period"]: _hours(row, resource) for row in over_time}
        self.shown |= {
            "chart": chart.bars({name: hours.get(name, 0) for name in names}),
            "spans": SPANS,
            "period": period,
            "units": {each: _unit(each) for each in used},
            "resource": resource,
            "unit": _unit(resource),
            "by": by,
            "has_gpus": any(map(_gpu_hours, totals)),
            "shares": None if views.shows_all(self.request) else self._shares(since),
        }
        found = [
            row | {"id": number, "who": words.name(by)(row), "hours": _hours(row, resource)}
            for number, row in enumerate(totals)
        ]
        return sorted(found, key=lambda row: -row["hours"])

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        if "by" in self.shown:
            self.table.columns["who"].verbose_name = self.shown["by"].capitalize()
            self.table.columns["hours"].verbose_name = self.shown["unit"]
        if not self.shown.get("has_gpus"):
            del self.table.columns["gpus"]
        return super().get_context_data(**kwargs)


urlpatterns = [path("", Index.as_view(), name="index")]
