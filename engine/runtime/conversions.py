"""Finds the events that meet entries' goals.

An event and an entry may be routed in either order. A new entry writes down its goal and then reads the inbox, and an
event is stored before it searches for goals, so at least one of the two finds the other.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence

from adapters.mongo.catalog import Catalog
from adapters.mongo.goals import Candidate, Goals
from adapters.mongo.inbox import Inbox, StoredEvent
from adapters.mongo.record import Record
from adapters.services import Service, Services
from genjin.customers.goals import EntryGoal
from genjin.events import Event
from genjin.jsondata import from_text
from genjin.language.definition import Flow
from genjin.machine.state import Cursor


class Conversions(Service):
    def __init__(self, services: Services) -> None:
        self._goals = services.get(Goals)
        self._inbox = services.get(Inbox)
        self._catalog = services.get(Catalog)

    async def take_entry(self, record: Record, flow: Flow) -> None:
        """For an entry whose flow has a goal. It is safe to repeat."""
        goal, cursor, more = EntryGoal(record.workspace, flow, record.trigger, record.zone), Cursor(), True
        await self._goals.begin(record.ref, goal)
        while more:
            events, more = await self._inbox.unconsumed(goal.subscription, cursor)
            await self._convert(record.ref, goal, events)
            for event in events:
                cursor.add(event)

    async def take_events(self, events: Sequence[StoredEvent]) -> None:
        by_key: defaultdict[int, list[Event]] = defaultdict(list)
        for stored in events:
            for match_key in stored.match_keys:
                by_key[match_key].append(stored.event)

        async def judge(entry: Candidate) -> None:
            flow = await self._catalog.flow(entry.workspace, entry.flow, entry.version)
            goal = EntryGoal(entry.workspace, flow, Event(**from_text(entry.trigger)), entry.zone)
            await self._convert(entry.ref, goal, (event for key in entry.goal_keys for event in by_key.get(key, ())))

        if by_key:
            async for page in self._goals.candidates(list(by_key), min(stored.event.time for stored in events)):
                await asyncio.gather(*map(judge, page))

    async def _convert(self, ref: str, goal: EntryGoal, events: Iterable[Event]) -> None:
        in_order = sorted(events, key=lambda event: (event.time, event.position))
        if conversion := next(filter(None, map(goal.met_by, in_order)), None):
            await self._goals.convert(ref, conversion)
