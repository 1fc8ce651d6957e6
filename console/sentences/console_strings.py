"""Finds the strings that the console's own templates and Python mark for translation."""

from collections.abc import Iterator
from pathlib import Path

from babel.messages.catalog import Message
from babel.messages.extract import DEFAULT_KEYWORDS, extract_from_dir

_CONSOLE = Path(__file__).parents[1]
_JINJA = "jinja2.ext:babel_extract"
_METHODS = [("**.py", "python"), ("**.html", _JINJA), ("**.svg", _JINJA)]
_JINJA_OPTIONS = {"trimmed": "true", "silent": "false", "extensions": "jinja2.ext.do,jinja2.ext.loopcontrols"}


def console_strings(folder: Path = _CONSOLE) -> Iterator[Message]:
    options = {"**.html": _JINJA_OPTIONS, "**.svg": _JINJA_OPTIONS}
    keywords = {**DEFAULT_KEYWORDS, "translatable": None}
    for file, line, text, _, context in extract_from_dir(folder, _METHODS, options, keywords):
        yield Message(text, locations=[(f"{folder.name}/{file}", line)], context=context)
