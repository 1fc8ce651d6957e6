"""The inbox in memory: it drops repeats, and finds instances and events for each other by production's tokens."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import replace

from genjin.events import Event
from genjin.matching import Subscription, event_tokens
from genjin.simulator.entry import Entry


class MemoryInbox:
    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._ids: set[str] = set()
        self._events: dict[int, list[Event]] = {}
        # Most tokens have one listener, and a set for each would take most of a backtest's memory.
        self._listeners: dict[int, Entry | set[Entry]] = {}

    def store(self, event: Event, now: int) -> tuple[Event, list[Entry]] | None:
        """The event as stored, and the live instances that it reaches. None for a repeat."""
        if event.id in self._ids:
            return None
        self._ids.add(event.id)
        event = replace(event, time=min(event.time, now), stored=now, position=(now // 1000 << 32) + len(self._ids))
        tokens = event_tokens(self._workspace, event)
        for token in tokens:
            self._events.setdefault(token, []).append(event)
        candidates = {entry for token in tokens for entry in self._listening_to(token)}
        reached = [entry for entry in candidates if entry.subscription and entry.subscription.reaches(event)]
        return event, sorted(reached, key=lambda entry: entry.number)

    def stored_for(self, subscription: Subscription, tokens: list[int]) -> list[Event]:
        found = {event.position: event for token in tokens for event in self._since(token, subscription.since)}
        return [found[position] for position in sorted(found) if subscription.reaches(found[position])]

    def subscribe(self, entry: Entry, tokens: list[int]) -> None:
        for token in tokens:
            others = self._listeners.setdefault(token, entry)
            if isinstance(others, set):
                others.add(entry)
            elif others is not entry:
                self._listeners[token] = {others, entry}

    def unsubscribe(self, entry: Entry) -> None:
        for token in entry.subscription.tokens() if entry.subscription else ():
            listeners = self._listeners[token]
            if isinstance(listeners, set) and len(listeners) > 1:
                listeners.remove(entry)
            else:
                del self._listeners[token]

    def _listening_to(self, token: int) -> Collection[Entry]:
        listeners = self._listeners.get(token, ())
        return (listeners,) if isinstance(listeners, Entry) else listeners

    def _since(self, token: int, since: int) -> Iterator[Event]:
        """No event is stored before it happened, so none that was stored before `since` can count."""
        events = self._events.get(token, [])
        yield from events[bisect_left(events, since, key=lambda event: event.stored) :]
