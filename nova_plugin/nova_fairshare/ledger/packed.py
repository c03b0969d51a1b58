"""Writes a snapshot with packed rows, as `fairshare.h` describes them."""

import bisect
import math
import re
import struct
from collections.abc import Iterator, Mapping
from typing import Protocol

from nova_fairshare import engine
from nova_fairshare.engine import Document
from nova_fairshare.model import Amounts

_HEAD = struct.Struct("=8sdQQQQ")
_HOST, _SERVER, _AMOUNT = struct.Struct("=Bd"), struct.Struct("=Bdd"), struct.Struct("=q")
_TIME = struct.Struct("=d")
_HOST_AMOUNTS = ("capacity", "max_unit", "used")
_AT_END = {"delete": 2, "yield": 4}
_IDLE, _STOPPED = 8, 16
_MOVABLE = {True: 0, False: 32, "drain": 64}
_ROW_KEYS = {
    *("id", "host", "project", "user", "resources"),
    *("price_factor", "preemptible", "ends_at", "at_end", "idle_since", "stopped", "movable"),
}
REQUEST = re.compile(rb"(?P<id>[^\0]*)\0(?:[^\0]*\0){2}(?P<template>[^\0]*)\0.{8}", re.DOTALL)
_FEW = 200  # beyond so many changes it is quicker to sort all the rows again


class Many(Protocol):
    """Rows in their order, one or several at a time. Its length is the number of rows."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[bytes]: ...


def _names(*names: str) -> bytes:
    return "".join(f"{name}\0" for name in names).encode()


def _amounts(amounts: Amounts) -> bytes:
    items = [f"{name}\0".encode() + _AMOUNT.pack(n) for name, n in sorted(amounts.items()) if n]
    return bytes([len(items)]) + b"".join(items)


def host(entry: Document) -> bytes:
    """From an entry of a snapshot's `hosts`."""
    aggregates = entry.get("aggregates", ())
    head = _names(entry["name"]) + _HOST.pack(entry.get("up", True), len(aggregates))
    amounts = (_amounts(entry.get(key, {})) for key in _HOST_AMOUNTS)
    return b"".join((head, _names(*aggregates), *amounts))


def host_names(rows: bytes) -> Iterator[str]:
    """Of one or more rows."""
    at = 0
    while at < len(rows):
        end = rows.index(0, at)
        yield rows[at:end].decode()
        at = end + 1 + _HOST.size
        for _ in range(int(_HOST.unpack_from(rows, end + 1)[1])):
            at = rows.index(0, at) + 1
        for _ in _HOST_AMOUNTS:
            count, at = rows[at], at + 1
            for _ in range(count):
                at = rows.index(0, at) + 1 + _AMOUNT.size


def server(entry: Document) -> bytes | None:
    """From an entry as `snapshot.server` writes it. None if a row cannot hold it."""
    if not entry.keys() <= _ROW_KEYS:
        return None
    flags = entry.get("preemptible", False) | _AT_END.get(entry.get("at_end", ""), 0)
    idle_since = _TIME.pack(entry["idle_since"]) if "idle_since" in entry else b""
    flags |= _IDLE * bool(idle_since) | _STOPPED * entry.get("stopped", False)
    flags |= _MOVABLE[entry.get("movable", True)]
    return (
        _names(entry["id"], entry["host"], entry["project"], entry.get("user", ""))
        + _SERVER.pack(flags, entry.get("price_factor", 1), entry.get("ends_at", math.inf))
        + idle_since
        + _amounts(entry["resources"])
    )


def request(name: str, project: str, user: str | None, template: str, submitted_at: float) -> bytes:
    return _names(name, project, user or "", template) + _TIME.pack(submitted_at)


def snapshot(
    document: Document,
    now: float,
    hosts: Many,
    requests: Many = (),
    servers: Many = (),
) -> bytes:
    text = engine.encode(document)
    head = _HEAD.pack(b"\0packed", now, len(text), len(hosts), len(requests), len(servers))
    return b"".join([head, text, *hosts, *requests, *servers])


class Rows:
    """Rows in the order of their names, which are what each begins with."""

    def __init__(self) -> None:
        self.ordered: list[bytes] = []
        self._by_name: dict[str, bytes] = {}

    def update(self, rows: Mapping[str, bytes | None]) -> None:
        """None removes a row."""
        for name, row in rows.items():
            old = self._by_name.pop(name, None)
            if row:
                self._by_name[name] = row
            if len(rows) <= _FEW and row != old:
                if old:
                    del self.ordered[bisect.bisect_left(self.ordered, old)]
                if row:
                    bisect.insort(self.ordered, row)
        if len(rows) > _FEW:
            self.ordered = sorted(self._by_name.values())
