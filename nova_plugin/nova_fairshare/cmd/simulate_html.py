"""A simulation as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Iterable
from html import escape
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.figure import Figure

from nova_fairshare.engine import Document
from nova_fairshare.views import columns

Results = dict[str, Document]

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto;
  padding: 0 1rem; color: #1c2430; background: #fff }
img { width: 100% }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #dde2e8;
  white-space: nowrap }
th:first-child, td:first-child { text-align: left }
"""


def _over_time(axes: Any, results: Results, key: str, title: str) -> None:
    length = next(iter(results.values()))["timeline"][-1]["time"]
    unit, seconds = ("days", 86400) if length > 2 * 86400 else ("hours", 3600)
    for rank, (label, result) in enumerate(results.items()):
        points = result["timeline"]
        times, values = [p["time"] / seconds for p in points], [p[key] for p in points]
        axes.plot(times, values, label=label, linewidth=1.2, zorder=len(results) + 2 - rank)
    axes.set(title=title, xlabel=unit, ylim=(0, None))


def _by_size(axes: Any, results: Results, title: str, value: Any) -> None:
    sizes = [str(size["cores"]) for size in next(iter(results.values()))["sizes"]]
    width = 0.8 / len(results)
    for rank, result in enumerate(results.values()):
        places = [n - 0.4 + (rank + 0.5) * width for n in range(len(sizes))]
        axes.bar(places, [value(size) for size in result["sizes"]], width)
    axes.set_xticks(range(len(sizes)), sizes)
    axes.set(title=title, xlabel="cores in the request, up to", ylim=(0, None))


def _shares(axes: Any, results: Results) -> None:
    for result in results.values():
        groups = [each for each in result["groups"].values() if each["share"] is not None]
        fair, had = [g["fair_share"] for g in groups], [g["share"] for g in groups]
        axes.scatter(fair, had, s=12, alpha=0.6, linewidths=0, rasterized=len(groups) > 2000)
    axes.axline((0, 0), slope=1, color="gray", linewidth=0.8)
    axes.set(
        title="Each group's share while it waited",
        xlabel="its fair share",
        xlim=(0, None),
        ylim=(0, None),
    )
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))


def _plots(results: Results) -> str:
    with matplotlib.rc_context(
        {
            "text.parse_math": False,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "svg.hashsalt": "fairshare",
        }
    ):
        figure = Figure(figsize=(12, 6.6), layout="constrained")
        (use, waiting, hosts), (waits, failed, shares) = figure.subplots(2, 3)
        _over_time(use, results, "utilisation", "Use of the scarcest resource")
        _over_time(waiting, results, "waiting", "Requests waiting")
        _over_time(hosts, results, "hosts", "Hosts in use")
        _by_size(
            waits,
            results,
            "95th percentile of the wait, in hours",
            lambda size: (size["wait"]["p95"] or 0) / 3600,
        )
        _by_size(
            failed,
            results,
            "Requests that never started",
            lambda size: size["failed"] / size["requests"],
        )
        _shares(shares, results)
        for axes in (use, failed, shares):
            axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        figure.legend(
            use.lines,
            list(results),
            loc="outside upper center",
            ncols=min(len(results), 6),
            frameon=False,
        )
        picture = io.BytesIO()
        figure.savefig(picture, format="svg", metadata={"Date": None})
    data = base64.b64encode(picture.getvalue()).decode()
    return f'<img alt="Plots of the figures in the tables" src="data:image/svg+xml;base64,{data}">'


def _table(title: str, layout: list[columns.Column], rows: list[Document]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    body = "".join(line("td", (each.show(row[each.key]) for each in layout)) for row in rows)
    head = line("th", (each.title for each in layout))
    return f"<h2>{escape(title)}</h2>\n<div><table>\n{head}{body}</table></div>\n"


def render(trace: str, results: Results, tables: Iterable[Any], notes: list[str]) -> str:
    title = escape(f"Simulation of {trace}")
    return (
        f'<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{title}</title>\n'
        f'<meta name="viewport" content="width=device-width">\n<style>{_STYLE}</style>\n'
        f"<h1>{title}</h1>\n"
        + "".join(f"<p>Note: {escape(note)}.</p>\n" for note in notes)
        + _plots(results)
        + "".join(_table(*each) for each in tables)
        + "</html>\n"
    )
