"""Enrols a list of people in one flow.

Each row becomes an event whose id is made from the flow, the campaign and the row's key, and from nothing else in
the file. So the inbox drops it when the same person comes again, in whatever file, and even from two commands at once.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pymongo import UpdateOne

from adapters.clock import now_ms
from adapters.mongo.audit import Audit
from adapters.mongo.catalog import Catalog
from adapters.mongo.connection import STORED_FORMAT, Collection, Document, Mongo
from adapters.mongo.inbox import Inbox, event_from, event_key
from adapters.mongo.instances import Instances
from adapters.mongo.locks import Locks
from adapters.mongo.verdicts import Verdicts
from adapters.services import Services
from engine.reports.instances import flow_with_instances
from genjin import limits
from genjin.errors import Conflict, InvalidInput
from genjin.events import Event
from genjin.identity import instance_id
from genjin.jsondata import JsonObject, digest
from genjin.language.definition import Definition
from genjin.lists.columns import columns_of
from genjin.lists.roster import Row, decode, read_roster
from genjin.routing import Entrant, Holder, LastEntry, Refusal, admit, screen

_PAGE = 500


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
) -> JsonObject:
    """Counts, with up to `examples` rows of each outcome. They are a forecast: the router judges each row in turn."""
    limits.require_within(len(campaign.encode()), limits.ID_BYTES, "the campaign's name")
    live = await services.get(Catalog).of(workspace)
    flow = flow_with_instances(live, workspace, name)
    if live.is_paused(name) and not dry_run:
        raise Conflict(f"{name} is paused, so nobody would start: resume it first")
    definition = Definition.of(flow, live.flows)
    try:
        roster = await asyncio.to_thread(lambda: read_roster(decode(raw, encoding), columns_of(definition)))
    except InvalidInput as error:
        raise type(error)(f"nobody was enrolled from {file}:\n{error}") from None
    if not dry_run:
        # First, so that an interrupted enrolment is on record too.
        detail = f"{len(roster.rows)} rows from {file}" + (f", campaign {campaign}" if campaign else "")
        await services.get(Audit).add(workspace, by, "enroll", flow=name, detail=detail)

    enrolment = _Enrolment(services, workspace, definition, campaign, paused=live.is_paused(name))
    counts: dict[str, int] = {}
    listed: list[JsonObject] = []

    def count(outcome: str, line: int, instance: str | None, detail: str = "") -> None:
        counts[outcome] = counts.get(outcome, 0) + 1
        if counts[outcome] <= examples:
            listed.append({"line": line, "instance": instance, "outcome": outcome, "detail": detail})

    for start in range(0, len(roster.rows), _PAGE):
        people = await enrolment.judge(roster.rows[start : start + _PAGE])
        if not dry_run:
            await enrolment.store(people)
        for person in people:
            count(person.outcome, person.row.line, person.instance, person.detail)
        progress(start + len(people), len(roster.rows))
    for line, first in roster.repeats:
        count("repeated", line, None, f"the same as line {first}")
    return {
        "flow": name,
        "version": flow.version,
        "dryRun": dry_run,
        "rows": len(roster.rows) + len(roster.repeats),
        **{outcome: counts.pop(outcome, 0) for outcome in ("starting", "alreadyEnrolled", "repeated")},
        "refused": counts,
        "absentColumns": roster.absent,
        "examples": sorted(listed, key=lambda example: example["line"]),
    }


@dataclass(slots=True, kw_only=True)
class _Person:
    row: Row
    instance: str
    mark: str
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
        # The inbox forgets an id in time. These marks stay.
        self._marks = services.get(Mongo).own("enrolments")
        self._inbox, self._instances = services.get(Inbox), services.get(Instances).collection
        self._taken: dict[str, Holder] = {}

    async def judge(self, rows: Sequence[Row]) -> list[_Person]:
        people = [self._person(row) for row in rows]
        marks = await _by_id(self._marks, [person.mark for person in people])
        for person in people:
            person.attempt = marks[person.mark]["attempt"] if person.mark in marks else 0
        keys = [event_key(self._workspace, person.event_id) for person in people]
        earlier, latest = await asyncio.gather(_by_id(self._inbox.collection, keys), self._latest_entries(people))
        missed = await asyncio.gather(
            *(self._missed_out(earlier.get(key), latest.get(p.instance)) for p, key in zip(people, keys, strict=True))
        )
        zone = self._services.settings.workspace(self._workspace).timezone
        screened: list[tuple[_Person, Event, Entrant | Refusal]] = []
        for person, key, again in zip(people, keys, missed, strict=True):
            if again or (key not in earlier and person.mark not in marks):
                person.attempt += again
                event = self._event(person)
                [result] = screen(self._workspace, event, [self._definition], zone=zone, now=self._time)
                screened.append((person, event, result))
        holders = await self._holders([r.lock for _, _, r in screened if isinstance(r, Entrant) and r.lock])
        for person, event, result in screened:
            last = latest.get(person.instance)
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
        about = {"format": STORED_FORMAT, "workspace": self._workspace, "flow": self._name}
        await self._marks.bulk_write(
            [
                UpdateOne({"_id": person.mark}, {"$max": {"attempt": person.attempt}, "$setOnInsert": about}, True)
                for person in people
            ],
            ordered=False,
        )

    def _person(self, row: Row) -> _Person:
        key = {name: row.data[name] for name in self._trigger.instance_key}
        return _Person(
            row=row,
            instance=instance_id(self._workspace, self._name, *key.values()),
            mark=digest(self._workspace, self._name, self._campaign, sorted(key.items())),
        )

    def _event(self, person: _Person) -> Event:
        kind, data = self._trigger.on[0], person.row.data
        return Event(id=person.event_id, type=kind, time=self._time, data=data, source="operator", only_flow=self._name)

    async def _latest_entries(self, people: Sequence[_Person]) -> dict[str, Document]:
        fields = dict.fromkeys(("id", "open", "startedAt", "endedAt"), True)
        query = {"id": {"$in": [person.instance for person in people]}}
        found = await self._instances.find(query, fields, sort=[("id", 1), ("entry", 1)]).to_list(None)
        return {row["id"]: row for row in found}

    async def _missed_out(self, earlier: Document | None, latest: Document | None) -> bool:
        """Their last enrolment was refused, and they have not been in the flow at any time since."""
        if earlier is None or (latest and (latest.get("open") or latest["endedAt"] >= earlier["stored"])):
            return False
        return await self._services.get(Verdicts).exists(self._workspace, event_from(earlier), self._name)

    async def _holders(self, names: list[str]) -> dict[str, Holder]:
        locks = (await _by_id(self._services.get(Locks).collection, names)).values()
        query = {"_id": {"$in": [lock["holder"] for lock in locks]}, "status": "running"}
        live = set(await self._instances.distinct("_id", query)) if locks else set()
        return {
            lock["_id"]: Holder(instance=lock["instance"], priority=lock["priority"])
            for lock in locks
            if lock["holder"] in live
        }

    def _admit(self, entrant: Entrant, event: Event, row: Document | None, held: dict[str, Holder]) -> Refusal | None:
        last = LastEntry(live=bool(row.get("open")), started_at=row["startedAt"]) if row else None
        holder = self._taken.get(entrant.lock) or held.get(entrant.lock) if entrant.lock else None
        refusal = admit(entrant, event, last=last, holder=holder, paused=self._paused)
        if entrant.lock and not refusal:
            self._taken[entrant.lock] = Holder(instance=entrant.instance, priority=entrant.priority)
        return refusal


async def _by_id(collection: Collection, ids: list[str]) -> dict[str, Document]:
    found = await collection.find({"_id": {"$in": ids}}, batch_size=_PAGE + 1).to_list(None) if ids else []
    return {document["_id"]: document for document in found}
