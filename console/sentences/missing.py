"""Which strings have no Chinese yet."""

from collections.abc import Iterable
from pathlib import Path

from babel.messages.catalog import Catalog, Message

from console.language import ENGINE_CATALOGUE, console_catalogues, read_catalogue
from console.sentences.console_strings import console_strings
from console.sentences.engine_strings import descriptions, engine_strings


def missing_from_the_console() -> Catalog:
    return untranslated(console_strings(), console_catalogues())


def missing_from_the_engine() -> Catalog:
    return untranslated([*engine_strings(), *descriptions()], [ENGINE_CATALOGUE])


def untranslated(messages: Iterable[Message], paths: Iterable[Path]) -> Catalog:
    translated = {_key(message) for path in paths for message in read_catalogue(path) if is_translated(message)}
    missing = Catalog(locale="zh")
    for message in messages:
        if _key(message) not in translated:
            missing[message.id] = message
    return missing


def is_translated(message: Message) -> bool:
    forms = [message.string] if isinstance(message.string, str) else message.string or []
    return any(forms) and not message.fuzzy


def _key(message: Message) -> tuple[str | None, str]:
    return message.context, message.id if isinstance(message.id, str) else message.id[0]
