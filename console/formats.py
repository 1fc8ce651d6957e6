"""The templates' filters for times, lengths of time and numbers."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from babel.dates import format_timedelta
from jinja2 import pass_context
from jinja2.runtime import Context

from adapters.clock import now_ms
from console.labels import label
from console.language import Language, in_language
from genjin.durations import SECOND
from genjin.jsondata import to_text

Time = int | str | datetime
"""Milliseconds, ISO 8601 text, or a datetime."""


def filters(language: Language) -> dict[str, Callable[..., Any]]:
    return {
        "time": _time,
        "ago": partial(_ago, language),
        "duration": partial(_duration, language),
        "label": partial(label, language),
        "as_text": lambda value: value if isinstance(value, str) else to_text(value),
        "number": "{:,}".format,
        "percent": _percent,
        "sentence": lambda text: in_language(text, language) if text else "",
    }


def local_time(time: Time, zone: ZoneInfo) -> datetime:
    if isinstance(time, int):
        return datetime.fromtimestamp(time / SECOND, zone)
    return (datetime.fromisoformat(time) if isinstance(time, str) else time).astimezone(zone)


@pass_context
def _time(context: Context, time: Time | None, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return "" if time is None else local_time(time, context["visit"].zone).strftime(pattern)


def _ago(language: Language, time: Time) -> str:
    seconds = local_time(time, ZoneInfo("UTC")).timestamp() - now_ms() / SECOND
    return _spaced(format_timedelta(timedelta(seconds=seconds), add_direction=True, threshold=1, locale=language))


def _duration(language: Language, ms: float) -> str:
    return _spaced(format_timedelta(timedelta(milliseconds=ms), threshold=1.5, format="short", locale=language))


def _spaced(text: str) -> str:
    """The console's Chinese has a space after a number."""
    return re.sub(r"(\d)([\u4e00-\u9fff])", r"\1 \2", text)


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}".replace(".0%", "%")
