"""Each group's share of each pool, against its fair share."""

from typing import Any

from django.urls import path
from django.utils import html

from nova_fairshare.views import columns
from nova_fairshare_dashboard import api, views, words
from nova_fairshare_dashboard.api import Row

_RESOURCES = {"MEMORY_MB": "memory", "DISK_GB": "disk"}


def _group(row: Row) -> Any:
    return html.format_html(
        '<span style="padding-left: {}em">{}</span>{}',
        len(row["path"]) - 1,
        row["group_name"].strip(),
        " (yours)" if row["is_own"] else "",
    )


def _share(row: Row) -> str:
    resource = row.get("share_of")
    of = f" of {_RESOURCES.get(resource, resource)}" if resource else ""
    return columns.percent(row["share"]) + of


def _meter(row: Row) -> Any:
    """The columns beside it say the same in words."""
    return html.format_html(
        '<div class="fairshare-meter" aria-hidden="true">'
        '<span style="width: {}"></span><i style="left: {}"></i></div>',
        *(f"{min(row[key] or 0, 1):.1%}" for key in ("share", "fair_share")),
    )


def _guarantee(row: Row) -> Any:
    short = f"short of {columns.amounts(row['shortfall'])}" if row["shortfall"] else ""
    return views.with_note(columns.amounts(row["guarantee"]), short)


class Table(views.Table):
    empty = "There is no group to show. A project appears once it has a server."

    pool = views.column("Pool", "pool")
    group = views.column("Group", _group, "fairshare-name")
    used = views.column("Uses", lambda row: words.size(row["used"]))
    share = views.column("Share", _share, "fairshare-short")
    meter = views.column("Against Its Fair Share", _meter)
    fair_share = views.column("Fair Share", lambda row: columns.percent(row["fair_share"]))
    deficit = views.column("Deficit", columns.deficit, "fairshare-short")
    guarantee = views.column("Guarantee", _guarantee)
    limit = views.column("Limit", lambda row: columns.amounts(row["limit"]))
    waiting = views.column("Requests Waiting", lambda row: columns.plain(row["waiting"]))

    class Meta:
        name = "shares"


class Index(views.Page):
    table_class, page_title = Table, "Shares"
    intro = (
        "The bar is what a group uses of a pool, and the mark is its fair share. The group that "
        "is furthest below its fair share is served first. A group that has lately had less is "
        "owed a deficit, and room is saved up for it."
    )
    searched = ("pool", "group")

    def fetch(self) -> list[Row]:
        """The API tells a member how many wait only in their own groups."""
        is_admin = self.request.user.is_superuser
        is_narrowed = is_admin and not views.shows_all(self.request)
        project = self.request.user.project_id if is_narrowed else None
        found = columns.as_tree(api.rows(self.request, "shares", project=project))
        return [
            row | {"id": number, "is_own": not is_admin and row["waiting"] is not None}
            for number, row in enumerate(found)
        ]


urlpatterns = [path("", Index.as_view(), name="index")]
