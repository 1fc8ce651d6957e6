"""Notices edits by polling. A watcher of the whole project would also follow MongoDB's files in `.genjin/`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path


class Changes:
    def __init__(self, files: Callable[[], Iterable[Path]]) -> None:
        self._files = files
        self._reported = self._seen = self._scan()

    def settled(self) -> list[Path]:
        """The files that were edited, added or removed. Two scans must agree, since a half-saved flow can be valid."""
        previous, self._seen = self._seen, self._scan()
        if self._seen != previous:
            return []
        changed = [file for file in self._reported | self._seen if self._reported.get(file) != self._seen.get(file)]
        self._reported = self._seen
        return changed

    def _scan(self) -> dict[Path, tuple[int, int, int]]:
        marks = {}
        for file in self._files():
            with suppress(OSError):
                found = file.stat()
                marks[file] = (found.st_mtime_ns, found.st_size, found.st_ino)
        return marks
