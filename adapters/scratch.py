"""Room on disk for the rows of a file that is being imported, so that memory does not grow with their number."""

import itertools
import pickle
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from genjin.lists.firsts import Firsts


class Scratch:
    """SQLite's temporary database: a file that has no name, and that only this process reads. One thread at a time."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._numbers = itertools.count()

    def firsts(self) -> Firsts[Any]:
        return _FirstsOnDisk(self._database, f"firsts{next(self._numbers)}")

    def close(self) -> None:
        self._database.close()


class _FirstsOnDisk[ItemT](Firsts[ItemT], Sequence[ItemT]):
    def __init__(self, database: sqlite3.Connection, table: str) -> None:
        self._execute, self._table, self._length = database.execute, table, 0
        self._execute(f"CREATE TABLE {table} (number INTEGER PRIMARY KEY, key TEXT UNIQUE, item BLOB)")

    def keep(self, key: object, item: ItemT) -> ItemT:
        values = (self._length, repr(key), pickle.dumps(item))
        if self._execute(f"INSERT OR IGNORE INTO {self._table} VALUES (?, ?, ?)", values).rowcount:
            self._length += 1
            return item
        return next(self._where("key = ?", repr(key)))

    def in_order(self) -> Sequence[ItemT]:
        return self

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[ItemT]:
        return self._where("true")

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._length)[index]
        if isinstance(chosen, range):
            return [self[number] for number in chosen]
        return next(self._where("number = ?", chosen))

    def _where(self, condition: str, *values: object) -> Iterator[ItemT]:
        found = self._execute(f"SELECT item FROM {self._table} WHERE {condition} ORDER BY number", values)
        return (pickle.loads(item) for (item,) in found)
