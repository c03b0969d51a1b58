"""The report of shares as a page, for readers who know nothing of the cloud."""

import itertools
from collections.abc import Iterator, Sequence
from html import escape

from nova_fairshare.cmd import html_page
from nova_fairshare.engine import Document
from nova_fairshare.views import columns, report_columns, report_words, usage_columns

WIDTH, HEIGHT = 300, 70  # of a chart
_STEPS = {3600: "hour", 86400: "day", 7 * 86400: "week"}

_STYLE = """
h2 { border-bottom: 2px solid #1c2430; margin-top: 2.5rem }
article { display: flex; flex-wrap: wrap; gap: 0 1.5rem; padding: .6rem 0; break-inside: avoid;
  border-top: 1px solid #dde2e8 }
article section { flex: 1 1 22rem }
h4, article p { margin: 0; overflow-wrap: anywhere }
small, .note { color: #4a5566 }
aside { background: #fff6dd; padding: .5rem .8rem }
svg { width: 21.5rem; max-width: 100%; font-size: 10px; fill: #4a5566 }
.got { fill: #9dc3e6 }
.due { fill: none; stroke: #1c2430; stroke-width: 1.5 }
.gap { fill: #eee }
td:first-child { white-space: pre }
"""
_LEGEND = (
    "A group is <b>due</b> its fair share: its part of the pool by the policy, but no more than it "
    "asked for and its limits allow. It <b>got</b> the room that its servers held, apart from "
    "booked room. In each chart the line is what it was due, the blue area is what it got, by the "
    "{step}, and grey is a time that is not in the record. Times are in UTC."
)


def _name(row: Document) -> str:
    return str(row.get("group_name") or row["group"])


def _outline(values: Sequence[float | None], top: float) -> Iterator[str]:
    """The corners of each unbroken run of steps."""
    width, at = WIDTH / len(values), 0
    for is_known, run in itertools.groupby(values, lambda value: value is not None):
        steps = list(run)
        if is_known:
            heights = (HEIGHT * (1 - (value or 0) / top) for value in steps)
            corners = (f"V{y:.1f}H{(at + n) * width:.1f}" for n, y in enumerate(heights, 1))
            yield f"{at * width:.1f} {HEIGHT * (1 - (steps[0] or 0) / top):.1f}{''.join(corners)}"
        at += len(steps)


def _chart(row: Document, steps: list[str]) -> str:
    due, got = row["due_over_time"], row["got_over_time"]
    if not (top := max((value or 0 for value in (*due, *got)), default=0)):
        return ""

    def area(values: Sequence[float | None], style: str) -> str:
        runs = (f"M{it}V{HEIGHT}H{it.partition(' ')[0]}Z" for it in _outline(values, top))
        return f'<path class="{style}" d="{"".join(runs)}"/>'

    line = "".join(f"M{each}" for each in _outline(due, top))
    first, last = (
        each[:10] if steps[0][:10] != steps[-1][:10] else each[11:16]
        for each in (steps[0], steps[-1])
    )
    return (
        f'<svg viewBox="-42 -6 {WIDTH + 44} {HEIGHT + 20}" role="img" '
        f'aria-label="Share due and got over time">'
        f"{area([top if it is None else None for it in got], 'gap')}{area(got, 'got')}"
        f'<path class="due" d="{line}"/>'
        f'<text x="-4" y="4" text-anchor="end">{top:.1%}</text>'
        f'<text x="-4" y="{HEIGHT}" text-anchor="end">0</text>'
        f'<text y="{HEIGHT + 12}">{first}</text>'
        f'<text x="{WIDTH}" y="{HEIGHT + 12}" text-anchor="end">{last}</text></svg>'
    )


def _waits(row: Document) -> str:
    waits = (
        f"{reason} {report_words.hours(it)}" for reason, it in row["waited"].items() if it >= 180
    )
    return ", ".join(waits)


def _article(row: Document, names: dict[str, str], steps: list[str]) -> str:
    title = " / ".join(names.get(each, each) for each in row["path"])
    waits = _waits(row)
    return (
        f"<article><section><h4>{escape(title)}</h4>"
        f"<p>{escape(report_columns.detail(row))}</p>"
        + (f"<small>Hours waited, by reason: {escape(waits)}</small>" if waits else "")
        + f"</section>{_chart(row, steps)}</article>\n"
    )


def _figures(pool: Document, groups: list[Document]) -> str:
    classes = usage_columns.in_order(pool["resource_seconds"])

    def cells(label: str, row: Document, *shares: float | None) -> list[str]:
        hours = (usage_columns.hours_of(row["resource_seconds"], name) for name in classes)
        return [
            label,
            *map(columns.percent, (*shares, row["part_of_capacity"])),
            *(f"{each:,.1f}" for each in hours),
            report_words.hours(sum(row["waited"].values())),
            str(row["gave_up"]),
        ]

    titles = ["Group", "Due", "Got", "Part of Capacity", *map(usage_columns.title_of, classes)]
    rows = [
        cells("    " * (len(row["path"]) - 1) + _name(row), row, row["due"], row["got"])
        for row in groups
    ]
    total = cells("All groups", pool, None, pool["use"])
    return html_page.table([*titles, "Hours Waited", "Gave Up"], [*rows, total])


def _idle(pool: Document) -> str:
    if pool["use"] is None:
        return '<p class="note">Its capacity and its idle room are not in the record.</p>\n'
    capacity = columns.amounts({name: round(it) for name, it in pool["capacity"].items()})
    is_partial = pool["measured_seconds"] < 0.99 * pool["recorded_seconds"]
    hours = report_words.hours(pool["measured_seconds"])
    measured = f"In the {hours} hours for which that is recorded, its"
    text = (
        f"{measured if is_partial else 'Its'} mean capacity was {capacity}. "
        f"Of its scarcest resource, {pool['use']:.1%} was in use."
    )
    rows = [
        (report_words.IDLE[why], columns.percent(part))
        for why, part in pool["idle"].items()
        if part >= 0.0005
    ]
    table = html_page.table(("Why room stood idle", "Part of the pool"), rows) if rows else ""
    return f"<p>{escape(text)}</p>\n{table}"


def _credits(rows: list[Document]) -> str:
    keys = ("charged", "granted", "expired")
    cells = ([_name(row), *(f"{row[key]:,.2f}" for key in keys)] for row in rows)
    table = html_page.table(("Group", *map(str.capitalize, keys)), cells)
    return f"<h2>Credits, in all pools</h2>\n{table}" if rows else ""


def render(report: Document) -> str:
    names = {row["group"]: _name(row) for row in report["groups"]}
    gaps = report_columns.not_covered(report["not_covered"], most=len(report["not_covered"]))
    parts = [
        f"<aside>{escape(gaps)}</aside>\n" if gaps else "",
        f'<p class="note">{_LEGEND.format(step=_STEPS[report["step_seconds"]])}</p>\n',
    ]
    for pool in (*report["pools"], None):
        own = [row for row in report["groups"] if row["pool"] == (pool["pool"] if pool else "")]
        own.sort(key=lambda row: [names.get(each, each).casefold() for each in row["path"]])
        if pool:
            parts += [f"<h2>Pool {escape(pool['pool'])}</h2>\n", _idle(pool)]
            parts += ["<h3>Figures</h3>\n", _figures(pool, own), "<h3>Group by group</h3>\n"]
        elif own:
            parts.append("<h2>Requests that were in no pool's line</h2>\n")
        parts += (_article(row, names, report["steps"]) for row in own)
    title = f"Fair shares {report_columns.span(report['since'], report['until'])}"
    return html_page.page(title, _STYLE, "".join([*parts, _credits(report["credits"])]))
