"""Customers as CSV. What `genjin customers export` writes, `genjin customers import` reads back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from genjin.customers.aliases import AliasRules
from genjin.customers.edits import Edit
from genjin.errors import InvalidInput
from genjin.events import CUSTOMER
from genjin.jsondata import JsonObject
from genjin.language.definition import Flow
from genjin.lists.columns import Column, attribute_kinds
from genjin.lists.firsts import Firsts
from genjin.lists.roster import BadRows, Row, comparable_title, read_roster

OWN_FIELDS = ("name", "employees", "tags", "addedAt", "state", "optedOut")
"""They are exported. An import leaves them alone, since they come from WeCom and from events."""

_ATTRIBUTE, _ALIAS = "attributes.", "aliases."


@dataclass(frozen=True, slots=True, kw_only=True)
class CustomerRow:
    line: int
    customer: str | None
    """None if the row names its customer only by an alias."""
    edit: Edit


@dataclass(frozen=True, slots=True, kw_only=True)
class CustomerFile:
    rows: Sequence[CustomerRow]
    repeats: int
    aliases: list[str]
    attributes: list[str]
    ignored: list[str]


def read_customer_file(
    text: str, rules: AliasRules, flows: Iterable[Flow], new_store: Callable[[], Firsts[Any]] = Firsts
) -> CustomerFile:
    """As in an enrolment, the way in which the flows use an attribute decides what its cells mean."""
    kinds = attribute_kinds(flows)
    by_title = {comparable_title(name): name for name in kinds}
    aliases = {name: Column(name=name, kind="text", read=True, removable=True) for name in rules.names}

    def other_column(title: str) -> Column:
        if title.startswith(_ALIAS):
            rules.require_known(title.removeprefix(_ALIAS))
            return aliases[title.removeprefix(_ALIAS)]
        written = title.removeprefix(_ATTRIBUTE)
        name = written if written in kinds else by_title.get(comparable_title(written), written)
        return Column(name=_ATTRIBUTE + name, kind=kinds.get(name, "value"), read=True, removable=True)

    own = [Column(name=name, kind="text") for name in OWN_FIELDS if name not in aliases]
    columns = [Column(name=CUSTOMER, kind="id", key=True, required=True), *aliases.values(), *own]
    roster = read_roster(text, columns, aliases=rules, other_column=other_column, new_store=new_store)
    rows, bad = new_store(), BadRows()
    for row in roster.rows:
        with bad.at(row.line):
            rows.keep(row.line, CustomerRow(line=row.line, customer=row.data.get(CUSTOMER), edit=_edit(row, rules)))
    bad.raise_if_any()
    file = CustomerFile(
        rows=rows.in_order(),
        repeats=len(roster.repeats),
        aliases=[name for name in roster.columns if name in aliases],
        attributes=[name.removeprefix(_ATTRIBUTE) for name in roster.columns if name.startswith(_ATTRIBUTE)],
        ignored=[column.name for column in own if column.name in roster.columns],
    )
    if not (file.aliases or file.attributes):
        raise InvalidInput("no column is an alias or an attribute: to import one such as name, call it attributes.name")
    return file


def _edit(row: Row, rules: AliasRules) -> Edit:
    attributes = {
        name.removeprefix(_ATTRIBUTE): value for name, value in row.data.items() if name.startswith(_ATTRIBUTE)
    }
    return Edit.read(rules, {name: row.data[name] for name in rules.names if name in row.data}, attributes)


class ExportColumns:
    def __init__(self, aliases: Sequence[str], attributes: Iterable[str]) -> None:
        self._aliases, self._attributes = aliases, sorted(attributes)

    def header(self) -> list[str]:
        fixed = [CUSTOMER, *OWN_FIELDS, *(_ALIAS + name if name in OWN_FIELDS else name for name in self._aliases)]
        taken = set(map(comparable_title, fixed))
        return [
            *fixed,
            *(
                name if name.isidentifier() and comparable_title(name) not in taken else _ATTRIBUTE + name
                for name in self._attributes
            ),
        ]

    def row(self, customer: JsonObject) -> list[object]:
        """`customer` is as an expression reads it."""
        own = [", ".join(value) if isinstance(value := customer[name], list) else value for name in OWN_FIELDS]
        aliases = [customer["aliases"].get(name) for name in self._aliases]
        return [customer["id"], *own, *aliases, *(customer["attributes"].get(name) for name in self._attributes)]
