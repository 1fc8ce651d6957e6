"""Finds and reads flow tests, and prints what a simulation did."""

from collections.abc import Sequence
from pathlib import Path

from cli.output import print_table, say
from genjin import limits
from genjin.errors import NotFound
from genjin.jsondata import JsonObject
from genjin.language.problems import InvalidFile, Problem
from genjin.language.yamlfile import decode

_ENDINGS = (".test.yaml", ".test.yml")


def is_test_file(path: Path) -> bool:
    return path.name.lower().endswith(_ENDINGS)


def find_test_files(paths: Sequence[Path]) -> list[Path]:
    """Each test file named, those in each folder and below it, and the one beside each flow named."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise NotFound(f"{path} does not exist")
        if path.is_dir():
            visible = (file for file in path.rglob("*") if not any(p[0] == "." for p in file.relative_to(path).parts))
            files = sorted(file for file in visible if is_test_file(file) and file.is_file())
        else:
            beside = [path.with_name(path.stem + ending) for ending in _ENDINGS]
            files = [path] if is_test_file(path) else [file for file in beside if file.exists()]
        if not files:
            raise NotFound(f"there is no test for {path}: a test file's name ends in .test.yaml")
        found |= {file.resolve(): file for file in files}
    return list(found.values())


def read_text(path: str) -> str:
    with Path(path).open("rb") as file:
        raw = file.read(limits.REQUEST_BYTES + 1)
    if len(raw) > limits.REQUEST_BYTES:
        limit = limits.REQUEST_BYTES if is_test_file(Path(path)) else limits.FLOW_BYTES
        raise InvalidFile([Problem(path, 1, f"the file is over the limit of {limits.describe_size(limit)}")])
    return decode(raw, file=path)


def print_timeline(rows: Sequence[JsonObject], *, most: int | None = None, indent: str = "") -> None:
    several = len({row["instance"] for row in rows} - {None}) > 1
    columns = ["at", "time", *(["instance"] if several else []), "step", "text"]
    print_table((), [[row[name] or "" for name in columns] for row in rows[:most]], indent=indent)
    if most is not None and len(rows) > most:
        say(f"{indent}... and {len(rows) - most:,} more lines, which `genjin simulate` prints")
