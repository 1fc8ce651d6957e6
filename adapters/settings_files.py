"""The files that settings are read from: `genjin.toml`, and the key files that it names."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """It differs after any change to a file, or to a symbolic link that leads to it."""

    inode: tuple[int, int]
    size: int
    changed_at: tuple[int, int]


def stamp_of(path: Path) -> Stamp | None:
    try:
        found = path.stat()
    except OSError, ValueError:
        return None
    return Stamp((found.st_dev, found.st_ino), found.st_size, (found.st_mtime_ns, found.st_ctime_ns))


class FilesRead:
    """What one loading of the settings read, or tried to read."""

    def __init__(self) -> None:
        self.stamps: dict[Path, Stamp | None] = {}
        self.texts: dict[Path, str] = {}

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Key files are read by validators, to which pydantic-settings passes no context."""
        previous = _noted_in.set(self)
        try:
            yield
        finally:
            _noted_in.reset(previous)

    def stamps_now(self) -> dict[Path, Stamp | None]:
        return {path: stamp_of(path) for path in self.stamps}


_noted_in = ContextVar[FilesRead | None]("settings files", default=None)


def read_settings_file(path: Path) -> str:
    files = _noted_in.get() or FilesRead()
    if path not in files.texts:
        files.stamps[path] = stamp_of(path)
        files.texts[path] = path.read_text(encoding="utf-8-sig")
    return files.texts[path]
