"""Recognises a finished sentence by its template, and writes it again in another language."""

from collections.abc import Mapping


class Translator:
    def __init__(self, translations: Mapping[str, str]) -> None:
        self._translations = translations

    def translate(self, sentence: str) -> str:
        return self._translations.get(sentence, sentence)
