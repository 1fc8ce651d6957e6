"""A change to a customer's aliases and attributes, checked as far as it can be without their record."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from genjin.customers.aliases import Alias, AliasRules
from genjin.customers.record import CustomerRecord
from genjin.errors import Conflict, InvalidInput, PermanentError
from genjin.jsondata import JsonObject, require_plain


class AliasTaken(Conflict):
    def __init__(self, alias: Alias, owner: str) -> None:
        super().__init__(f"the alias {alias} belongs to the customer {owner}: remove it there first")


@contextmanager
def refusals_as_step_errors(action: str) -> Iterator[None]:
    try:
        yield
    except AliasTaken as error:
        raise PermanentError("alias_taken", str(error)) from None
    except InvalidInput as error:
        raise PermanentError("bad_argument", f"{action}: {error}") from None


@dataclass(frozen=True, slots=True)
class Edit:
    aliases: dict[str, str | None]
    attributes: JsonObject

    @classmethod
    def read(cls, rules: AliasRules, aliases: JsonObject, attributes: JsonObject) -> Edit:
        for name, value in aliases.items():
            # One that the settings no longer name can still be removed.
            if value is not None:
                rules.require_known(name)
        if not all(name.strip() for name in attributes):
            raise InvalidInput("an attribute has no name")
        require_plain(attributes, "an attribute")
        spelt = {name: None if value is None else rules.spelling(name, value) for name, value in aliases.items()}
        return cls(spelt, attributes)

    @property
    def claims(self) -> list[Alias]:
        return [Alias(name, value) for name, value in self.aliases.items() if value]

    def apply(self, record: CustomerRecord) -> None:
        record.merge(self.aliases, self.attributes)
