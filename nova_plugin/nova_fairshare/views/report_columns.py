"""A report's dates and rows in words, for the operator's command, the client and Horizon."""

from collections.abc import Iterable

from nova_fairshare.views.columns import Row


def _moment(text: str) -> str:
    return text.removesuffix("T00:00:00Z").replace("T", " ").removesuffix("Z")[:16]


def span(since: str, until: str) -> str:
    return f"from {_moment(since)} until {_moment(until)}"


def not_covered(gaps: Iterable[Row], most: int = 12) -> str:
    """A sentence, or nothing."""
    spans = [span(each["from"], each["until"]) for each in gaps]
    more = f", and {len(spans) - most} more times" if len(spans) > most else ""
    text = f"The record of shares lacks some or all of the time {', '.join(spans[:most])}{more}"
    return f"{text} (UTC). Shares are means over the rest." if spans else ""


def detail(row: Row) -> str:
    return str(row.get("detail_text") or row["detail"])


def sentence(row: Row) -> str:
    """With the group and the pool that it is about."""
    where = f" in {row['pool']}" if row["pool"] else ""
    return f"{row.get('group_name') or row['group']}{where}: {detail(row)}"
