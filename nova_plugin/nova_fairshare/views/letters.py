"""The words of a mail. No text of a user's goes into its subject."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nova_fairshare.db.mails import Item
from nova_fairshare.views import tables

_SUBJECTS = {  # the most urgent first
    "delete": "Your cloud servers will be deleted",
    "shelve": "Your cloud servers will be shelved",
    "stop": "Your cloud servers will be stopped",
    "drain.notice": "Maintenance will interrupt your cloud servers",
    "idle.notice": "Your cloud servers are idle",
    "request.failed": "Your cloud servers have not started",
    "wait.expiring": "Your cloud servers are still waiting",
    "request.started": "Your cloud servers have started",
    "": "News of your cloud servers",
}
_ACTIONS = {
    "shelve": "will be shelved. Their disks are kept, but not what is only in their memory",
    "delete": "will be deleted, with their disks",
    "stop": "will be stopped",
    "yield": "will run on, but may then be shelved to make room for others",
}
_KEEP = "'openstack fairshare server keep SERVER'"
_TEXTS = {
    "idle.notice": "These servers do next to nothing. From the time shown, each may be shelved if "
    f"another user needs its room. Its disk is then kept. Any work on it, or {_KEEP}, starts the "
    "count again.",
    "shelved.notice": "These servers have been shelved for a long time. At the time shown, each is "
    f"deleted with its disk. Its volumes are kept. To prevent that, unshelve it or run {_KEEP}.",
    "drain.notice": "The host of these servers goes down for maintenance at the time shown. Unless "
    "they can be moved before, they stop then. Save your work.",
    "job.end": "These servers have powered off and may have crashed, since the line "
    "'fairshare: done' was not seen. They have been shelved and not deleted. A job must wait a "
    "minute between that line and its power-off.",
    "request.started": "These servers have waited, and now run.",
    "wait.expiring": "These servers are still waiting, and give up at the time shown. "
    "'openstack fairshare queue show SERVER' says why, and what you can do.",
}


class Letter(NamedTuple):
    subject: str
    body: str


def servers_of(item: Item) -> list[str]:
    return list(item.data.get("server_ids") or [item.data["server_id"]])


def _paragraph(event: str, data: Mapping[str, Any]) -> str:
    if event in _TEXTS:
        return _TEXTS[event]
    if event == "request.failed":
        return f"These servers will not start. {data['reason']}"
    text = f"At the time shown, these servers {_ACTIONS[data['action']]}."
    if event == "preemption.notice":
        if data.get("cause") == "drain":
            return f"{text} Their host needs maintenance. They return by themselves."
        return f"{text} Their room is needed for others."
    text += f" The reason: {data['why']}."
    if data.get("cause") == "time_limit":
        text += " To ask for more time, run 'openstack fairshare server extend SERVER'."
    if data["action"] == "delete":
        text += f" If you chose the delete with a hint, {_KEEP} takes it back."
    return text


def _line(item: Item, server: str, name: str | None) -> str:
    label = f"{tables.escape(name)} ({server})" if name else server
    when = item.data.get("due_at") or item.data.get("ends_at")
    when = item.data["expires_at"] if item.event == "wait.expiring" else when
    return f"  {label}: {when[:10]} {when[11:16]} UTC" if when else f"  {label}"


def _topic(item: Item) -> str:
    action = item.data.get("action") if item.event.endswith(".notice") else ""
    return next(each for each in (item.event, action, "") if each in _SUBJECTS)


def write(items: Sequence[Item], names: Mapping[str, str]) -> Letter:
    """One paragraph for all the servers with the same news."""
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    ordered = sorted(items, key=lambda item: list(_SUBJECTS).index(_topic(item)))
    for item in ordered:
        text = textwrap.fill(tables.escape(_paragraph(item.event, item.data)), 76)
        parts[text] |= {each: _line(item, each, names.get(each)) for each in servers_of(item)}
    blocks = ("\n".join([text, "", *sorted(lines.values())]) for text, lines in parts.items())
    return Letter(_SUBJECTS[_topic(ordered[0])], "\n\n".join(blocks) + "\n")
