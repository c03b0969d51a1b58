"""The columns of servers that have a term, are idle, or have been shelved."""

from nova_fairshare.views.columns import Column, amounts, duration, named


def _size(count: int | None) -> str:
    return "-" if count is None else f"{count / 2**30:.1f} GiB"


SERVERS = [
    named("Server", "server"),
    named("Project", "project"),
    Column("State", "state"),
    Column("Ends At", "ends_at"),
    Column("Left", "left", duration),
    Column("At End", "at_end"),
    Column("Cause", "cause", long=True),
    Column("Extended By", "extended_by", long=True),
    Column("Detail", "detail", if_any=True),
    Column("Idle For", "idle_for", duration, if_any=True),
    Column("Holds", "resources", amounts, if_any=True),
    Column("Snapshot", "snapshot_bytes", _size, if_any=True),
    Column("Delete At", "delete_at", if_any=True),
]
KEPT = [named("server", "server"), *(Column(it, it) for it in ("ends_at", "at_end", "delete_at"))]
EXTENSION = [
    named("server", "server"),
    *(Column(key, key) for key in ("ends_at", "previous_end", "at_end")),
]
