"""Makes a command's options from a filter in `adapters/mongo/filters.py`."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any, get_args

import typer

from adapters.clock import now_ms
from adapters.mongo.filters import Criterion, Filter
from adapters.settings import Settings
from genjin.durations import parse_duration
from genjin.errors import InvalidInput
from genjin.times import parse_time

LARGEST_NUMBER = 2**31 - 1


def not_blank(value: str | None) -> str | None:
    """An unset shell variable must not widen a filter to everything."""
    if value is not None and not value.strip():
        raise typer.BadParameter("it is empty")
    return value


def text_option(explanation: str, *names: str, metavar: str) -> Any:
    return typer.Option(*names, metavar=metavar, callback=not_blank, help=explanation)


@dataclass(frozen=True)
class Filters[FilterT: Filter]:
    """The filter options of a command line, as they were typed."""

    kind: type[FilterT]
    written: dict[str, Any]

    def read(self, settings: Settings, workspace: str) -> FilterT:
        wanted = self.kind.read(self.written, lambda text: _read_time(text, settings, workspace))
        if wanted.since is not None and wanted.until is not None and wanted.since >= wanted.until:
            since, until = self.written["since"], self.written["until"]
            raise InvalidInput(f"--since {since} is not before --until {until}, so nothing could match")
        return wanted


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's parameter `filters: Filters[SomeFilter]` with one option for each criterion."""
    signature = inspect.signature(command)
    [kind] = get_args(signature.parameters["filters"].annotation)
    options = {criterion.name: _option(criterion) for criterion in kind.criteria()}

    @wraps(command)
    def run(**given: Any) -> None:
        written = {name: given.pop(name) for name in options}
        command(filters=Filters(kind, written), **given)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, own in signature.parameters.items()
        for parameter in (options.values() if name == "filters" else [own])
    ]
    # Typer reads a command's options from these two attributes.
    run.__dict__["__signature__"] = signature.replace(parameters=parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _option(criterion: Criterion) -> inspect.Parameter:
    flag, meaning, default = f"--{criterion.name}", criterion.meaning, None
    if criterion.is_time:
        meaning += " A time, or how long ago (7d)."
    elif criterion.choices:
        meaning += f" One of {', '.join(criterion.choices)}."
    annotation: Any = Annotated[str | None, text_option(meaning, flag, metavar=criterion.placeholder)]
    if criterion.type is bool:
        annotation, default = Annotated[bool, typer.Option(flag, help=meaning)], False
    elif criterion.type == int | None and not criterion.is_time:
        annotation = Annotated[int | None, typer.Option(flag, min=1, max=LARGEST_NUMBER, metavar="N", help=meaning)]
    return inspect.Parameter(criterion.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def moment(text: str | None, settings: Settings, workspace: str) -> int | None:
    return None if text is None else _read_time(text, settings, workspace)


def _read_time(text: str, settings: Settings, workspace: str) -> int:
    """A time in the workspace's zone, or a duration that counts back from now."""
    with suppress(InvalidInput):
        return now_ms() - parse_duration(text)
    with suppress(InvalidInput):
        return parse_time(text, settings.workspace(workspace).zone)
    raise InvalidInput(f"{text!r} is neither a duration such as 30d nor a time such as 2027-03-01 10:00")
