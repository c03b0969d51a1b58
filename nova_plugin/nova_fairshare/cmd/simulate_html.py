"""A simulation as one HTML page that needs no other file."""

import base64
from html import escape

from nova_fairshare.cmd import html_page, simulate_charts, simulate_tables
from nova_fairshare.cmd.simulate_tables import Results, Table

_STYLE = """
ul { display: flex; flex-wrap: wrap; gap: .3rem 1.5rem; list-style: none; padding: 0 }
li span { display: inline-block; width: .9em; height: .9em; margin-right: .4em }
section { display: grid; grid-template-columns: repeat(auto-fill, minmax(19rem, 1fr)); gap: 1.2rem }
figure { margin: 0 }
figure h2 { font-size: 1rem; margin: 0 }
figcaption { font-size: .87rem; color: #4a5566 }
img { width: 100% }
"""


def _legend(results: Results) -> str:
    items = (
        f'<li><span style="background: {simulate_charts.colour(rank)}"></span>{escape(label)}</li>'
        for rank, label in enumerate(results)
    )
    return f"<ul>{''.join(items)}</ul>\n"


def _figure(chart: simulate_charts.Chart, results: Results) -> str:
    data = base64.b64encode(simulate_charts.svg(chart, results)).decode()
    return (
        f"<figure><h2>{escape(chart.title)}</h2>\n"
        f'<img alt="Chart: {escape(chart.title)}" src="data:image/svg+xml;base64,{data}">\n'
        f"<figcaption>{escape(chart.sentence)}</figcaption></figure>\n"
    )


def _table(table: Table) -> str:
    rows = ((each.show(row[each.key]) for each in table.layout) for row in table.rows)
    titles = (each.title for each in table.layout)
    return f"<h2>{escape(table.title)}</h2>\n{html_page.table(titles, rows)}"


def render(trace: str, results: Results) -> str:
    notes = "".join(f"<p>Note: {escape(note)}.</p>\n" for note in simulate_tables.notes(results))
    figures = "".join(_figure(chart, results) for chart in simulate_charts.charts(results))
    tables = "".join(
        map(_table, [simulate_tables.summary(results), *simulate_tables.details(results)])
    )
    body = f"{notes}{_legend(results)}<section>\n{figures}</section>\n{tables}"
    return html_page.page(f"Simulation of {trace}", _STYLE, body)
