"""The inbox in memory: it drops repeats, and finds instances and events for each other by production's match keys."""

from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Container
from dataclasses import replace

from genjin.events import Event
from genjin.matching import Subscription, event_match_keys
from genjin.simulator.entry import Entry


class MemoryInbox:
    def __init__(self, workspace: str = "default", *, types: Container[str] | None = None) -> None:
        """`types` are those that a flow will ever listen for, if that is known. Others are not indexed."""
        self.workspace = workspace
        self._types = types
        self._count = 0
        self._ids: set[str] = set()
        self._indexed: deque[Event] = deque()
        self._events: dict[int, list[Event]] = {}
        # Most match keys have one listener, and a set for each would take most of a backtest's memory.
        self._listeners: dict[int, Entry | set[Entry]] = {}

    def store(self, event: Event, now: int) -> tuple[Event, list[Entry]] | None:
        """The event as stored, and the live instances that it reaches. None for a repeat."""
        if event.id in self._ids:
            return None
        self._ids.add(event.id)
        self._count += 1
        event = replace(event, time=min(event.time, now), stored=now, position=(now // 1000 << 32) + self._count)
        if self._types is not None and event.type not in self._types:
            return event, []
        self._indexed.append(event)
        match_keys = event_match_keys(self.workspace, event)
        for match_key in match_keys:
            self._events.setdefault(match_key, []).append(event)
        candidates = {entry for match_key in match_keys for entry in self._listening_to(match_key)}
        reached = [entry for entry in candidates if entry.subscription and entry.subscription.reaches(event)]
        return event, sorted(reached, key=lambda entry: entry.number)

    def forget_before(self, moment: int) -> None:
        """For a caller who knows that no trigger still to come happened before `moment`."""
        while self._indexed and self._indexed[0].stored < moment:
            for match_key in event_match_keys(self.workspace, self._indexed.popleft()):
                del self._events[match_key][0]
                if not self._events[match_key]:
                    del self._events[match_key]

    def stored_for(self, subscription: Subscription, match_keys: list[int]) -> list[Event]:
        found = {
            event.position: event
            for match_key in match_keys
            if match_key in self._events
            for event in self._since(match_key, subscription.since)
        }
        return [found[position] for position in sorted(found) if subscription.reaches(found[position])]

    def subscribe(self, entry: Entry) -> None:
        for match_key in entry.match_keys:
            others = self._listeners.setdefault(match_key, entry)
            if isinstance(others, set):
                others.add(entry)
            elif others is not entry:
                self._listeners[match_key] = {others, entry}

    def unsubscribe(self, entry: Entry) -> None:
        for match_key in entry.match_keys:
            listeners = self._listeners[match_key]
            if isinstance(listeners, set) and len(listeners) > 1:
                listeners.remove(entry)
            else:
                del self._listeners[match_key]

    def _listening_to(self, match_key: int) -> Collection[Entry]:
        listeners = self._listeners.get(match_key, ())
        return (listeners,) if isinstance(listeners, Entry) else listeners

    def _since(self, match_key: int, since: int) -> list[Event]:
        """No event is stored before it happened, so none that was stored before `since` can count."""
        events = self._events[match_key]
        return events[bisect_left(events, since, key=lambda event: event.stored) :]
