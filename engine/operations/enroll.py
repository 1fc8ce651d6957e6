"""Enrols a list of people in one flow.

Each row becomes an event whose id is made from the flow, the campaign and the row's key, and from nothing else in
the file. So the inbox drops it when the same person comes again, in whatever file, and even from two commands at once.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from adapters.clock import now_ms
from adapters.mongo.audit import Audit
from adapters.mongo.catalog import Catalog
from adapters.mongo.customer_values import CustomerValues
from adapters.mongo.customers import Customers
from adapters.mongo.enrolments import Enrolments
from adapters.mongo.inbox import Inbox, StoredEvent, event_key
from adapters.mongo.instance_search import InstanceSearch
from adapters.mongo.instances import Instances
from adapters.mongo.locks import Locks
from adapters.mongo.record import Record
from adapters.mongo.verdicts import Verdicts
from adapters.services import Services
from engine.reports.instances import flow_with_instances
from engine.reports.taps import Taps, forecast_taps
from engine.results import Result
from genjin import limits
from genjin.errors import Conflict, InvalidInput
from genjin.events import CUSTOMER, Event, comparable
from genjin.identity import instance_id
from genjin.jsondata import digest
from genjin.language.definition import Definition
from genjin.lists.columns import columns_of
from genjin.lists.roster import Row, decode, read_roster
from genjin.routing import Entrant, Holder, Refusal, admit, caseless_id, copy_to_screen, screen

_PAGE = 500


class EnrolledRow(Result):
    line: int
    instance: str | None
    outcome: str
    """`starting`, `alreadyEnrolled`, `repeated`, or the reason why it is refused."""
    detail: str


class Enrolled(Result):
    """The counts are a forecast, since the router judges each row when it comes to it."""

    flow: str
    version: int
    dry_run: bool
    rows: int
    starting: int
    already_enrolled: int
    repeated: int
    refused: dict[str, int]
    """By reason."""
    absent_columns: list[str]
    """The fields that the flow reads, and the file lacks."""
    examples: list[EnrolledRow]
    busiest_employee: Taps | None
    """Only in a dry run, and only if the flow would make a task."""


async def enroll(
    services: Services,
    workspace: str,
    name: str,
    raw: bytes,
    *,
    by: str,
    file: str,
    encoding: str = "utf-8",
    campaign: str = "",
    dry_run: bool = False,
    examples: int = 10,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Enrolled:
    """The result lists up to `examples` rows of each outcome."""
    limits.require_within(len(campaign.encode()), limits.ID_BYTES, "the campaign's name")
    live = await services.get(Catalog).of(workspace)
    flow = flow_with_instances(live, workspace, name)
    if live.is_paused(name) and not dry_run:
        raise Conflict(f"{name} is paused, so nobody would start: resume it first")
    definition = Definition.of(flow, live.flows)
    columns, aliases = columns_of(definition), services.settings.workspace(workspace).alias_rules
    try:
        roster = await asyncio.to_thread(lambda: read_roster(decode(raw, encoding), columns, aliases=aliases))
    except InvalidInput as error:
        raise type(error)(f"nobody was enrolled from {file}:\n{error}") from None
    if not dry_run:
        # First, so that an interrupted enrolment is on record too.
        detail = f"{len(roster.rows)} rows from {file}" + (f", campaign {campaign}" if campaign else "")
        await services.get(Audit).add(workspace, by, "enroll", flow=name, detail=detail)

    enrolment = _Enrolment(services, workspace, definition, campaign, paused=live.is_paused(name))
    counts: dict[str, int] = {}
    listed: list[EnrolledRow] = []
    would_start: list[Event] = []

    def count(outcome: str, line: int, instance: str | None, detail: str = "") -> None:
        counts[outcome] = counts.get(outcome, 0) + 1
        if counts[outcome] <= examples:
            listed.append(EnrolledRow(line=line, instance=instance, outcome=outcome, detail=detail))

    async with nullcontext() if dry_run else services.get(Enrolments).under_way(workspace, name):
        for start in range(0, len(roster.rows), _PAGE):
            page = roster.rows[start : start + _PAGE]
            rows, left_out = await enrolment.identify(page)
            for line, outcome, detail in left_out:
                count(outcome, line, None, detail)
            people = await enrolment.judge(rows)
            if dry_run:
                would_start += [person.event for person in people if person.event and person.outcome == "starting"]
            else:
                await enrolment.store(people)
            for person in people:
                count(person.outcome, person.row.line, person.instance, person.detail)
            progress(start + len(page), len(roster.rows))
    for line, first in roster.repeats:
        count("repeated", line, None, f"the same as line {first}")
    return Enrolled(
        flow=name,
        version=flow.version or 0,
        dry_run=dry_run,
        rows=len(roster.rows) + len(roster.repeats),
        starting=counts.pop("starting", 0),
        already_enrolled=counts.pop("alreadyEnrolled", 0),
        repeated=counts.pop("repeated", 0),
        refused=counts,
        absent_columns=roster.absent,
        examples=sorted(listed, key=lambda example: example.line),
        busiest_employee=await forecast_taps(services, workspace, definition, would_start) if would_start else None,
    )


@dataclass(slots=True, kw_only=True)
class _Person:
    row: Row
    instance: str
    caseless_id: str | None
    mark: str
    mark_as_spelt: str
    """Format 1 did not ignore letter case in an employee's id."""
    attempt: int = 0
    """How many earlier enrolments the router refused."""
    outcome: str = "alreadyEnrolled"
    detail: str = ""
    event: Event | None = None
    """What is to be stored."""

    @property
    def event_id(self) -> str:
        return f"enroll-{self.mark}-{self.attempt}"


class _Enrolment:
    def __init__(self, services: Services, workspace: str, definition: Definition, campaign: str, *, paused: bool):
        assert definition.flow.trigger
        self._services, self._workspace, self._definition = services, workspace, definition
        self._name, self._trigger = definition.flow.name, definition.flow.trigger
        self._campaign, self._paused = campaign, paused
        # One time for every row, so that a void which comes while the file is being stored still counts.
        self._time = now_ms()
        self._inbox, self._marks = services.get(Inbox), services.get(Enrolments)
        self._taken: dict[str, Holder] = {}
        self._needs_customer = any(column.name == CUSTOMER and column.required for column in columns_of(definition))
        self._first_lines: dict[tuple[str | None, ...], int] = {}

    async def identify(self, rows: Sequence[Row]) -> tuple[list[Row], list[tuple[int, str, str]]]:
        """The rows, with a `customerId` for each alias; and the line, outcome and detail of each that is left out."""
        rules = self._services.settings.workspace(self._workspace).alias_rules
        aliases = [rules.to_resolve(row.data) for row in rows]
        owners = await self._services.get(Customers).owners(self._workspace, [one for some in aliases for one in some])
        identified, left_out = [], []
        for row, named in zip(rows, aliases, strict=True):
            if owner := next((owners[alias] for alias in named if alias in owners), None):
                row = Row(row.line, row.data | {CUSTOMER: owner})
            key = tuple(comparable(name, row.data.get(name)) for name in self._trigger.instance_key)
            if self._needs_customer and CUSTOMER not in row.data:
                left_out.append((row.line, "key", f"no customer has the {' or the '.join(map(str, named))}"))
            elif (first := self._first_lines.setdefault(key, row.line)) != row.line:
                left_out.append((row.line, "repeated", f"the same as line {first}"))
            else:
                identified.append(row)
        return identified, left_out

    async def judge(self, rows: Sequence[Row]) -> list[_Person]:
        people = [self._person(row) for row in rows]
        attempts = await self._marks.attempts(list({mark for p in people for mark in (p.mark, p.mark_as_spelt)}))
        for person in people:
            person.mark = person.mark_as_spelt if person.mark_as_spelt in attempts else person.mark
            person.attempt = attempts.get(person.mark, 0)
        keys = [event_key(self._workspace, person.event_id) for person in people]
        earlier, entries = await asyncio.gather(
            self._inbox.by_key(keys),
            self._services.get(InstanceSearch).latest_entries(
                [person.instance for person in people], [person.caseless_id for person in people if person.caseless_id]
            ),
        )
        latest = [entries.get(person.caseless_id or person.instance) for person in people]
        missed = await asyncio.gather(*map(self._missed_out, map(earlier.get, keys), latest, strict=True))

        judged: list[tuple[_Person, Event, Record | None]] = []
        for person, key, again, last in zip(people, keys, missed, latest, strict=True):
            if again or (key not in earlier and person.mark not in attempts):
                person.attempt += again
                judged.append((person, self._event(person), last))
        results = await asyncio.gather(*(self._screen(event) for _, event, _ in judged))
        holders = await self._holders([r.lock for r in results if isinstance(r, Entrant) and r.lock])
        for (person, event, last), result in zip(judged, results, strict=True):
            refusal = result if isinstance(result, Refusal) else self._admit(result, event, last, holders)
            person.outcome, person.detail = (refusal.reason, refusal.detail) if refusal else ("starting", "")
            if refusal and person.attempt:
                person.attempt -= 1
            else:
                # A first refusal is stored too, so that `why` can tell of it.
                person.event = event
        return people

    async def store(self, people: Sequence[_Person]) -> None:
        if events := [person.event for person in people if person.event]:
            await self._inbox.store(self._workspace, events)
        if people:
            await self._marks.remember(self._workspace, self._name, {person.mark: person.attempt for person in people})

    def _person(self, row: Row) -> _Person:
        key = {name: row.data[name] for name in self._trigger.instance_key}
        compared = {name: comparable(name, value) for name, value in key.items()}
        return _Person(
            row=row,
            instance=instance_id(self._workspace, self._name, *key.values()),
            caseless_id=caseless_id(self._workspace, self._name, key),
            mark=digest(self._workspace, self._name, self._campaign, sorted(compared.items())),
            mark_as_spelt=digest(self._workspace, self._name, self._campaign, sorted(key.items())),
        )

    def _event(self, person: _Person) -> Event:
        return Event(
            id=person.event_id,
            type=self._trigger.on[0],
            time=self._time,
            data=person.row.data,
            source="operator",
            only_flow=self._name,
            campaign=self._campaign or None,
        )

    async def _screen(self, event: Event) -> Entrant | Refusal:
        zone = self._services.settings.workspace(self._workspace).timezone
        wanted = copy_to_screen(self._workspace, event, [self._definition])
        copy = await self._services.get(CustomerValues).copy(wanted) if wanted else None
        [result] = screen(self._workspace, event, [self._definition], zone=zone, now=self._time, copy=copy)
        return result

    async def _missed_out(self, earlier: StoredEvent | None, latest: Record | None) -> bool:
        """Their last enrolment was refused, and they have not been in the flow at any time since."""
        if earlier is None or (latest and (latest.open or (latest.ended_at or 0) >= earlier.event.stored)):
            return False
        return await self._services.get(Verdicts).exists(self._workspace, earlier.event, self._name)

    async def _holders(self, names: list[str]) -> dict[str, Holder]:
        locks = [lock for lock in await asyncio.gather(*map(self._services.get(Locks).get, names)) if lock]
        holders = await asyncio.gather(*(self._services.get(Instances).status(lock.holder) for lock in locks))
        return {
            lock.name: Holder(instance=lock.instance, priority=lock.priority)
            for lock, holder in zip(locks, holders, strict=True)
            if holder and holder.status == "running"
        }

    def _admit(self, entrant: Entrant, event: Event, latest: Record | None, held: dict[str, Holder]) -> Refusal | None:
        last = latest.as_last_entry() if latest else None
        holder = self._taken.get(entrant.lock) or held.get(entrant.lock) if entrant.lock else None
        refusal = admit(entrant, event, last=last, holder=holder, paused=self._paused)
        if entrant.lock and not refusal:
            self._taken[entrant.lock] = Holder(instance=entrant.instance, priority=entrant.priority)
        return refusal
