"""A customer's ids in other systems, such as a phone number. An event may carry one in place of `customerId`."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from genjin import limits
from genjin.errors import InvalidInput
from genjin.events import CUSTOMER, EMPLOYEE, key_text
from genjin.jsondata import JsonObject
from genjin.language.problems import closest

PHONE, UNION_ID = "phone", "unionId"
DEFAULT_ALIASES = (UNION_ID,)
DEFAULT_PHONE_REGION = "CN"

_WITH_DECIMALS = re.compile(r"\d+\.0+")


class Alias(NamedTuple):
    name: str
    value: str
    """In its one spelling, as `AliasRules.spelling` gives it."""

    def __str__(self) -> str:
        return f"{self.name} {self.value}"


@dataclass(frozen=True, slots=True)
class AliasRules:
    """The aliases that one workspace uses."""

    names: tuple[str, ...] = DEFAULT_ALIASES
    phone_region: str = DEFAULT_PHONE_REGION
    """The country of a phone number that is written without its country code."""

    def require_known(self, name: str) -> None:
        if name not in self.names:
            near = closest(name, self.names)
            advice = f"did you mean {near}?" if near else "add it to `aliases` in the workspace's settings"
            raise InvalidInput(f"{name[:60]!r} is not one of the aliases ({', '.join(self.names) or 'none'}): {advice}")

    def spelling(self, name: str, value: object) -> str:
        """The one way in which the value is stored and compared."""
        text = (key_text(value) or "").strip()
        if not text:
            raise InvalidInput(f"the alias {name} is text or a number, or null to remove it")
        limits.require_within(len(text.encode()), limits.ID_BYTES, f"the alias {name}")
        if _WITH_DECIMALS.fullmatch(text):
            # As a phone number, it would be read with more zeros at its end.
            raise InvalidInput(f"{name} is {text!r}, which is formatted as a number: write it without the decimals")
        return _international(text, self.phone_region) if name == PHONE else text

    def among(self, data: JsonObject) -> Iterator[Alias]:
        """The fields that are named as aliases, in the settings' order. A value that nobody could have is left out."""
        for name in self.names:
            if name in data:
                with suppress(InvalidInput):
                    yield Alias(name, self.spelling(name, data[name]))

    def to_resolve(self, data: JsonObject) -> list[Alias]:
        """The aliases by which an event's customer is to be found. There are none if it names the customer itself."""
        return [] if key_text(data.get(CUSTOMER)) else list(self.among(data))


def require_alias_name(name: str) -> str:
    if not name.isidentifier() or name in (CUSTOMER, EMPLOYEE):
        raise InvalidInput(f"{name!r} cannot name an alias: write the name of a field of your events, such as phone")
    return name


def require_phone_region(region: str) -> str:
    import phonenumbers  # Slow to import, and many workspaces have no phone numbers.

    if region.upper() not in phonenumbers.SUPPORTED_REGIONS:
        raise InvalidInput(f"{region!r} is not a country: write two letters, such as CN or RU")
    return region.upper()


def _international(text: str, region: str) -> str:
    """Such as +8613800000001."""
    import phonenumbers

    plain = unicodedata.normalize("NFKC", text)
    # The library would read letters as a keypad's digits, and skip the stars of a masked number.
    if not any(letter.isalpha() or letter in "*#,;/~" for letter in plain):
        with suppress(phonenumbers.NumberParseException):
            number = phonenumbers.parse(plain, region)
            if phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE:
                return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
    raise InvalidInput(f"{PHONE} is {text[:40]!r}, which is not one whole phone number, such as +86 138 0000 0001")
