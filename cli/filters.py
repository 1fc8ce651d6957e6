"""The options that choose instances, dead letters and audit entries."""

from contextlib import suppress
from typing import Annotated, Any

import typer

from adapters.clock import now_ms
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


Flow = Annotated[str | None, text_option("Only this flow, or this type of job.", "--flow", metavar="NAME")]
Version = Annotated[int | None, typer.Option(min=1, max=LARGEST_NUMBER, metavar="N", help="Only this version.")]
Status = Annotated[str | None, text_option("Such as running, completed or failed.", "--status", metavar="NAME")]
Step = Annotated[str | None, text_option("Only those at this step.", "--step", metavar="ID")]
Customer = Annotated[str | None, text_option("Only this customer's.", "--customer", metavar="ID")]
Since = Annotated[str | None, text_option("From this time on, or from this long ago (7d).", metavar="WHEN")]
Until = Annotated[str | None, text_option("Before this time, or before this long ago.", metavar="WHEN")]
Jobs = Annotated[bool, typer.Option("--jobs", help="CRM jobs instead of flow instances.")]


def period(settings: Settings, workspace: str, since: str | None, until: str | None) -> tuple[int | None, int | None]:
    first, last = (moment(text, settings, workspace) for text in (since, until))
    if first is not None and last is not None and first >= last:
        raise InvalidInput(f"--since {since} is not before --until {until}, so nothing could match")
    return first, last


def moment(text: str | None, settings: Settings, workspace: str) -> int | None:
    """A time in the workspace's zone, or a duration that counts back from now."""
    if text is None:
        return None
    with suppress(InvalidInput):
        return now_ms() - parse_duration(text)
    with suppress(InvalidInput):
        return parse_time(text, settings.workspace(workspace).zone)
    raise InvalidInput(f"{text!r} is neither a duration such as 30d nor a time such as 2027-03-01 10:00")
