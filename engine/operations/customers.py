"""Merges aliases and attributes into customers' records: for one customer, or for each row of a CSV file."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Literal

from adapters.checkpoints import checkpoint
from adapters.mongo.audit import Audit
from adapters.mongo.catalog import Catalog
from adapters.mongo.customers import Customers
from adapters.scratch import Scratch
from adapters.services import Services
from engine.results import Result
from genjin.customers.aliases import Alias
from genjin.customers.edits import AliasTaken, Edit
from genjin.errors import Conflict, InvalidInput
from genjin.events import read_id
from genjin.jsondata import JsonObject
from genjin.lists.customer_file import CustomerRow, read_customer_file
from genjin.lists.firsts import Firsts
from genjin.lists.roster import BadRows, decode

Progress = Callable[[Literal["checking", "importing"], int, int], None]

_PAGE = 500
_MOST_LINES_LISTED = 100


class Imported(Result):
    dry_run: bool
    rows: int
    changed: int
    unchanged: int
    """Their records had these values already."""
    new: int
    """How many of the changed have an id that genjin had not met. That may be a wrong id, or call for `genjin sync`."""
    repeated: int
    unknown: int
    """The rows that have no `customerId`, and only aliases that no customer has. They are left out."""
    unknown_lines: list[int]
    """The first hundred of those."""
    aliases: list[str]
    attributes: list[str]
    ignored_columns: list[str]
    """The columns for what comes from WeCom or from events, such as `name` and `optedOut`."""


async def set_customer(
    services: Services, workspace: str, customer: str, *, aliases: JsonObject, attributes: JsonObject
) -> Edit:
    """A null removes a value. If anything is refused, nothing is changed. Returns the values as they are stored."""
    if not read_id(customer.strip(), "the customer's id") or customer != customer.strip():
        raise InvalidInput("the customer's id is empty, or has a space at one end")
    edit = Edit.read(services.settings.workspace(workspace).alias_rules, aliases, attributes)
    await services.get(Customers).change(workspace, customer, edit.apply)
    return edit


async def import_customers(
    services: Services,
    workspace: str,
    raw: bytes,
    *,
    by: str,
    file: str,
    encoding: str = "utf-8",
    dry_run: bool = False,
    progress: Progress = lambda stage, done, total: None,
) -> Imported:
    """Every row is checked against the records before any is written. Running it again finishes an interrupted one."""
    rules, live = services.settings.workspace(workspace).alias_rules, await services.get(Catalog).of(workspace)
    with closing(Scratch()) as scratch:
        plan = _Plan(services.get(Customers), workspace, scratch)
        try:
            read = await asyncio.to_thread(
                lambda: read_customer_file(decode(raw, encoding), rules, live.flows.values(), scratch.firsts)
            )
            for start in range(0, len(read.rows), _PAGE):
                await plan.add(page := read.rows[start : start + _PAGE])
                progress("checking", start + len(page), len(read.rows))
            plan.bad.raise_if_any()
        except InvalidInput as error:
            raise type(error)(f"nothing was imported from {file}:\n{error}") from None
        changes = plan.changes.in_order()
        if not dry_run:
            # First, so that an interrupted import is on record too.
            detail = f"{len(changes)} customers from {file}"
            await services.get(Audit).add(workspace, by, "import customers", detail=detail)
            for start in range(0, len(changes), _PAGE):
                await asyncio.gather(*map(plan.write, page := changes[start : start + _PAGE]))
                checkpoint("customers written", None)
                progress("importing", start + len(page), len(changes))
        return Imported(
            dry_run=dry_run,
            rows=len(read.rows) + read.repeats,
            changed=len(changes),
            unchanged=plan.unchanged,
            new=plan.new,
            repeated=read.repeats + plan.repeated,
            unknown=plan.unknown,
            unknown_lines=plan.unknown_lines,
            aliases=read.aliases,
            attributes=read.attributes,
            ignored_columns=read.ignored,
        )


class _Plan:
    def __init__(self, customers: Customers, workspace: str, scratch: Scratch) -> None:
        self._customers, self._workspace = customers, workspace
        self._rows: Firsts[CustomerRow] = scratch.firsts()
        self._claims: Firsts[int] = scratch.firsts()
        self.bad = BadRows()
        self.changes: Firsts[CustomerRow] = scratch.firsts()
        self.unknown_lines: list[int] = []
        self.unchanged = self.new = self.repeated = self.unknown = 0

    async def add(self, rows: Sequence[CustomerRow]) -> None:
        owners = await self._customers.owners(self._workspace, [claim for row in rows for claim in row.edit.claims])
        known = []
        for row in rows:
            if customer := row.customer or next((owners[claim] for claim in row.edit.claims if claim in owners), None):
                known.append((customer, row))
            else:
                self.unknown += 1
                self.unknown_lines = [*self.unknown_lines, row.line][:_MOST_LINES_LISTED]
        records = await asyncio.gather(*(self._customers.get(self._workspace, customer) for customer, _ in known))
        for (customer, row), record in zip(known, records, strict=True):
            with self.bad.at(row.line):
                if not self._is_first_for(customer, row):
                    self.repeated += 1
                    continue
                self._require_free(customer, row, owners)
                before = record.model_copy()
                row.edit.apply(record)
                if record == before:
                    self.unchanged += 1
                else:
                    self.changes.keep(row.line, replace(row, customer=customer))
                    self.new += before.is_empty

    def _is_first_for(self, customer: str, row: CustomerRow) -> bool:
        first = self._rows.keep(customer, row)
        if first.edit != row.edit:
            raise InvalidInput(f"line {first.line} is for the same customer, {customer}, and has other values")
        return first is row

    def _require_free(self, customer: str, row: CustomerRow, owners: dict[Alias, str]) -> None:
        for claim in row.edit.claims:
            if owners.get(claim, customer) != customer:
                raise InvalidInput(str(AliasTaken(claim, owners[claim])))
            if (line := self._claims.keep(claim, row.line)) != row.line:
                raise InvalidInput(f"line {line} has the {claim} too, and an alias belongs to one customer")

    async def write(self, row: CustomerRow) -> None:
        assert row.customer
        try:
            await self._customers.change(self._workspace, row.customer, row.edit.apply)
        except (AliasTaken, InvalidInput) as error:
            advice = "Somebody changed the records during the import. Mend the line, and import the file again"
            raise Conflict(f"line {row.line}: {error}. {advice}") from None
