"""The console's two languages. The source is English, and `locale/zh/*.po` hold the Chinese."""

import gettext
import io
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, get_args

from babel.messages.catalog import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

from console.sentences.matching import Translator

Language = Literal["en", "zh"]
LANGUAGES: tuple[Language, ...] = get_args(Language)
LANGUAGE_NAMES: dict[Language, str] = {"en": "English", "zh": "中文"}
HTML_LANG: dict[Language, str] = {"en": "en", "zh": "zh-CN"}

CHINESE_FOLDER = Path(__file__).parent / "locale" / "zh"
ENGINE_CATALOGUE = CHINESE_FOLDER / "engine.po"


def choose_language(switch: str | None, accept_language: str | None) -> Language:
    """The language that the person switched to, or else the one that their browser prefers, or else Chinese."""
    wishes = sorted((accept_language or "").lower().split(","), key=_weight, reverse=True)
    for wish in (switch or "", *(wish for wish in wishes if _weight(wish) > 0)):
        for language in LANGUAGES:
            if wish.partition(";")[0].partition("-")[0].strip() == language:
                return language
    return "zh"


@cache
def translations(language: Language) -> gettext.NullTranslations:
    """The console's own strings, for Jinja's i18n extension and for Python."""
    if language == "en":
        return gettext.NullTranslations()
    merged = Catalog(locale="zh")
    for path in console_catalogues():
        for message in read_catalogue(path):
            if message.id and message.string:
                merged[message.id] = message
    compiled = io.BytesIO()
    write_mo(compiled, merged)
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)


@lru_cache(maxsize=4096)
def in_language(sentence: str, language: Language) -> str:
    """Translate a finished sentence of the engine's. What is not recognised comes back unchanged."""
    return sentence if language == "en" else engine_translator().translate(sentence)


@cache
def engine_translator() -> Translator:
    messages = (message for message in read_catalogue(ENGINE_CATALOGUE) if message.id and message.string)
    return Translator({str(message.id): str(message.string) for message in messages})


def translatable(text: str) -> str:
    """Mark a string in a table, which is translated later, where it is shown."""
    return text


def console_catalogues() -> list[Path]:
    return sorted(set(CHINESE_FOLDER.glob("*.po")) - {ENGINE_CATALOGUE})


def read_catalogue(path: Path) -> Catalog:
    with path.open("rb") as file:
        return read_po(file, locale="zh", abort_invalid=True)


def _weight(wish: str) -> float:
    try:
        return float(wish.partition("q=")[2] or 1)
    except ValueError:
        return 0
