"""Progress of a long command: bars on a terminal, and in a log a line every few seconds."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID

from cli.output import note

_SECONDS_BETWEEN_LINES = 2


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int | None], None]]:
    """Gives a function of a stage's name, how much of it is done, and how much there is if that is known."""
    console, last_line = Console(stderr=True), time.monotonic()
    tasks: dict[str, TaskID] = {}
    bars = Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn(), console=console, transient=True)

    def draw(stage: str, done: int, total: int | None) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=total)
        bars.update(tasks[stage], completed=done, total=total)

    def write(stage: str, done: int, total: int | None) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            note(f"{stage}: {done / total:.0%}" if total else f"{stage}: {done:,} so far")

    if console.is_terminal:
        with bars:
            yield draw
    else:
        yield write
