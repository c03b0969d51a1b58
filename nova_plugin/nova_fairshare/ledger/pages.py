"""The last round's packed rows, stored in pages, so that other processes can ask libcore too.

Reading a record per server and request would take them seconds in a large cloud. A page begins at
each row whose checksum divides by ROWS_PER_PAGE. So a changed row changes one or two pages, and a
new leader cuts the same pages as the last one.
"""

import bisect
import hashlib
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare.db import pages
from nova_fairshare.ledger import packed

ROWS_PER_PAGE = 48  # on average; larger pages are quicker to read and slower to write


class _Page(NamedTuple):
    digest: str
    rows: list[bytes]


class Changes(NamedTuple):
    cut: dict[str, dict[bytes, _Page]]  # per part, by the first row
    gone: set[str]
    new: list[pages.Stored]

    def write(self, connection: sa.Connection) -> None:
        pages.replace(connection, self.gone, self.new)


def _begins_page(rows: list[bytes], at: int) -> bool:
    return at == len(rows) or not zlib.crc32(rows[at]) % ROWS_PER_PAGE


def _cut(part: str, rows: list[bytes], known: Mapping[bytes, _Page]) -> Iterator[_Page]:
    at = 0
    while at < len(rows):
        page = known.get(rows[at])
        end = at + len(page.rows) if page else at
        if not (page and rows[at:end] == page.rows and _begins_page(rows, end)):
            end = next(it for it in range(at + 1, len(rows) + 1) if _begins_page(rows, it))
            digest = hashlib.blake2b(b"".join(rows[at:end]), digest_size=16, person=part.encode())
            page = _Page(digest.hexdigest(), rows[at:end])
        yield page
        at = end


class Writer:
    """The leader's copy, so that it writes only the pages that change."""

    def __init__(self, connection: sa.Connection) -> None:
        self._stored = pages.digests(connection)
        self._cut: dict[str, dict[bytes, _Page]] = {}

    def compare(self, parts: Mapping[str, list[bytes]]) -> Changes:
        """The rows of each part are in order."""
        cut = {
            part: {page.rows[0]: page for page in _cut(part, rows, self._cut.get(part, {}))}
            for part, rows in parts.items()
        }
        new = [
            pages.Stored(page.digest, part, len(page.rows), zlib.compress(b"".join(page.rows), 1))
            for part, some in cut.items()
            for page in some.values()
            if page.digest not in self._stored
        ]
        present = (page.digest for some in cut.values() for page in some.values())
        return Changes(cut, self._stored.difference(present), new)

    def adopt(self, written: Changes) -> None:
        self._cut = written.cut
        self._stored -= written.gone
        self._stored.update(each.digest for each in written.new)


@dataclass
class Part:
    """Stands for a list of rows: it has their number as its length, and yields them in pages."""

    size: int
    bodies: list[bytes]

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.bodies)

    def pop_request(self, request_id: str) -> str | None:
        """Removes its row, if it has one, and returns the name of its template."""
        at = bisect.bisect_left(self.bodies, f"{request_id}\1".encode()) - 1
        for row in packed.REQUEST.finditer(self.bodies[at]) if at >= 0 else ():
            if row["id"].decode() == request_id:
                rest = row.string[: row.start()] + row.string[row.end() :]
                self.bodies[at : at + 1] = [rest] if rest else []
                self.size -= 1
                return row["template"].decode()
        return None


_known: dict[str, pages.Stored] = {}  # unzipped; a digest always stands for the same rows


def read(connection: sa.Connection) -> dict[str, Part]:
    """Only the pages that this process has not read before are fetched."""
    global _known
    known = _known
    present = pages.digests(connection) if known else None
    fetched = {
        it.digest: known.get(it.digest) or it._replace(body=zlib.decompress(it.body))
        for it in pages.select(connection, None if present is None else present - known.keys())
    }
    _known = known = {it: known[it] for it in known.keys() & (present or ())} | fetched
    parts: dict[str, Part] = {}
    for page in sorted(known.values(), key=lambda each: each.body):
        part = parts.setdefault(page.part, Part(0, []))
        part.size += page.size
        part.bodies.append(page.body)
    return parts
