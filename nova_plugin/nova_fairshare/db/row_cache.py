"""Reads a large table again and again, decoding only the rows that have changed."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

Record = TypeVar("Record")


class Rereader(Generic[Record]):
    """Callers share the records, and must not change them."""

    def __init__(
        self, columns: Sequence[sa.Column[Any]], make: Callable[..., Record], *order: sa.Column[Any]
    ) -> None:
        self._make = make
        self._is_json = [isinstance(column.type, sa.JSON) for column in columns]
        as_stored = (
            sa.type_coerce(column, sa.Text) if is_json else column
            for column, is_json in zip(columns, self._is_json, strict=True)
        )
        self._query = sa.select(*as_stored).order_by(*order)
        self._known: dict[tuple[Any, ...], Record] = {}

    def _decode(self, row: tuple[Any, ...]) -> Record:
        values = zip(row, self._is_json, strict=True)
        return self._make(*(json.loads(it) if is_json and it else it for it, is_json in values))

    def __call__(self, connection: sa.Connection) -> list[Record]:
        rows, known = map(tuple, connection.execute(self._query).all()), self._known
        found = self._known = {row: known.get(row) or self._decode(row) for row in rows}
        return list(found.values())
