"""`genjin backtest`: replays the inbox through the live flows and through a draft. It stores and sends nothing."""

import pickle
import tempfile
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Generic, TypeVar

from adapters.clock import now_ms
from adapters.mongo.catalog import Catalog
from adapters.mongo.inbox import Inbox
from adapters.services import Services
from adapters.settings import WorkspaceSettings
from genjin.actions.internal import EMIT
from genjin.check import load_flows
from genjin.durations import SECOND, format_duration
from genjin.events import Event
from genjin.jsondata import JsonObject
from genjin.language.definition import Definition, Flow
from genjin.simulator.backtest import (
    CHANGES,
    AcceptedAction,
    SideObserver,
    actions_by_instance,
    affected_flows,
    differences,
)
from genjin.simulator.coverage import changed_steps
from genjin.simulator.inbox import MemoryInbox
from genjin.simulator.runner import Runner
from genjin.simulator.suite import read_results
from genjin.simulator.world import Result, World
from genjin.times import format_time

ItemT = TypeVar("ItemT")

Progress = Callable[[str, int, int | None], None]
"""Called with the name of a stage, the amount that is done, and the total if that is known."""

_BATCH = 1000
_CLOCK_STEPS = 100
_MOST_ACTIONS_SHOWN = 50


class _ListOnDisk(Generic[ItemT]):
    """A list on disk, in a file that has no name and that only this process reads."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._batch: list[ItemT] = []
        self._batches = 0

    def append(self, item: ItemT) -> None:
        self._batch.append(item)
        if len(self._batch) == _BATCH:
            pickle.dump(self._batch, self._file)
            self._batch, self._batches = [], self._batches + 1

    def __iter__(self) -> Iterator[ItemT]:
        self._file.seek(0)
        for _ in range(self._batches):
            yield from pickle.load(self._file)
        yield from self._batch

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True, slots=True, kw_only=True)
class _Recording:
    events: _ListOnDisk[Event]
    earliest_trigger: Sequence[int]
    """For each event, the time of the earliest trigger that is still to come. Older events can be forgotten."""
    first: int
    last: int


async def backtest(
    services: Services,
    workspace: str,
    texts: Mapping[str, str],
    *,
    since: int | None,
    run_for: int,
    results_file: tuple[str, str] | None = None,
    examples: int = 3,
    progress: Progress = lambda stage, done, total: None,
) -> JsonObject:
    """`texts` are the drafts by file name, and `results_file` a name and a text."""
    settings = services.settings.workspace(workspace)
    live = dict((await services.get(Catalog).of(workspace)).flows)
    drafts = {each.flow.name: each.flow for each in load_flows(texts, others=live)}
    sides = {"live": live, "draft": live | drafts}
    names = affected_flows(live, sides["draft"], set(drafts), capped=settings.message_cap is not None)
    definitions = {
        side: [Definition.of(flow, flows) for name, flow in flows.items() if name in names and flow.trigger]
        for side, flows in sides.items()
    }
    results = read_results(*results_file, [*live.values(), *drafts.values()]) if results_file else {}
    with (
        closing(_ListOnDisk[Event]()) as events,
        closing(_ListOnDisk[AcceptedAction]()) as old,
        closing(_ListOnDisk[AcceptedAction]()) as new,
    ):
        everything = [*definitions["live"], *definitions["draft"]]
        recording = await _record(services, workspace, since, everything, events, progress)
        accepted = {"live": old, "draft": new}
        changed = changed_steps(live, drafts)
        observers = {side: SideObserver(accepted[side].append, changed[side]) for side in sides}
        for side, observer in observers.items():
            replay = _Replay(side, workspace, settings, results, progress)
            replay.run(recording, definitions[side], observer, run_for)
        changes = _changes(observers, accepted, examples, settings)
    count = len(recording.earliest_trigger)
    untried = sorted(name for observer in observers.values() for name in observer.untried.names())
    is_edited = any(name not in live or live[name].fingerprint() != drafts[name].fingerprint() for name in drafts)
    could_hide_a_difference = bool(untried) or not count or observers["draft"].everything_failed
    found_none = not any(change["instances"] for change in changes.values())
    return {
        "drafts": [{"flow": name, "liveVersion": live[name].version if name in live else None} for name in drafts],
        "flows": sorted(names),
        "events": count,
        "from": format_time(recording.first, settings.zone) if count else None,
        "to": format_time(recording.last, settings.zone) if count else None,
        **{side: observer.totals() for side, observer in observers.items()},
        "changes": changes,
        "untried": untried,
        "inconclusive": bool(names) and is_edited and found_none and could_hide_a_difference,
        "assumptions": _assumptions(observers, everything, results, run_for),
    }


async def _record(
    services: Services,
    workspace: str,
    since: int | None,
    definitions: Sequence[Definition],
    events: _ListOnDisk[Event],
    progress: Progress,
) -> _Recording:
    """Read the inbox once, so that both sides see the same events however many arrive meanwhile."""
    triggers = {kind for each in definitions if each.flow.trigger for kind in each.flow.trigger.on}
    wanted = triggers | _listened(definitions)
    times, first, last, read = array("q"), now_ms(), 0, 0
    async for event in services.get(Inbox).recorded(workspace, since=since):
        read += 1
        if read % _BATCH == 0:
            progress("reading the inbox", read, None)
        if event.type in wanted:
            events.append(replace(event, private={}) if event.private else event)
            times.append(event.time if event.type in triggers else event.stored)
            first, last = min(first, event.stored), max(last, event.stored)
    progress("reading the inbox", read, read)
    earliest = array("q", accumulate(reversed(times), min))[::-1]
    return _Recording(events=events, earliest_trigger=earliest, first=first, last=max(first, last))


def _listened(definitions: Sequence[Definition]) -> set[str]:
    return {kind for each in definitions for kind, _ in each.listened}


@dataclass(frozen=True, slots=True)
class _Replay:
    side: str
    workspace: str
    settings: WorkspaceSettings
    results: Mapping[str, Sequence[Result]]
    progress: Progress

    def run(
        self, recording: _Recording, definitions: Sequence[Definition], observer: SideObserver, run_for: int
    ) -> None:
        inbox = MemoryInbox(self.workspace, types=_listened(definitions))
        world = World(zone=self.settings.timezone, cap=self.settings.message_cap, results=self.results)
        runner = Runner(start=recording.first, world=world, observer=observer, inbox=inbox, packed=True, emits=False)
        flows: dict[str, Flow] = {name: flow for each in definitions for name, flow in each.flows.items()}
        for flow in flows.values():
            runner.publish(flow)
        total = len(recording.earliest_trigger)
        for done, (event, earliest) in enumerate(zip(recording.events, recording.earliest_trigger, strict=True), 1):
            inbox.forget_before(earliest - earliest % SECOND)
            runner.run_to(event.stored)
            runner.send(event)
            if done % _BATCH == 0 or done == total:
                self.progress(f"{self.side}: events", done, total)
        for done in range(1, _CLOCK_STEPS + 1):
            runner.run_through(recording.last + run_for * done // _CLOCK_STEPS)
            self.progress(f"{self.side}: the time after", done, _CLOCK_STEPS)


def _changes(
    observers: Mapping[str, SideObserver],
    accepted: Mapping[str, _ListOnDisk[AcceptedAction]],
    examples: int,
    settings: WorkspaceSettings,
) -> JsonObject:
    live, draft = observers["live"].instances, observers["draft"].instances
    found = differences(live, draft)
    chosen = [instance for instances in found.values() for instance in instances[:examples]]
    shown = {side: actions_by_instance(chosen, accepted[side]) for side in observers}

    def customer(instance: str) -> str | None:
        return (draft.get(instance) or live[instance]).customer

    def example(instance: str) -> JsonObject:
        old, new = shown["live"][instance], shown["draft"][instance]
        alike = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)
        skipped = max(0, (min(len(old), len(new)) if alike is None else alike) - _MOST_ACTIONS_SHOWN // 2)
        return {"instance": instance, "customerId": customer(instance)} | {
            side: [
                {"at": format_time(at, settings.zone), "step": step, "action": action, "with": arguments}
                for _, at, step, action, arguments in shown[side][instance][skipped : skipped + _MOST_ACTIONS_SHOWN]
            ]
            for side in observers
        }

    return {
        kind: {
            "instances": len(found[kind]),
            "customers": len(set(map(customer, found[kind])) - {None}),
            "examples": [example(instance) for instance in found[kind][:examples]],
        }
        for kind in CHANGES
    }


def _assumptions(
    observers: Mapping[str, SideObserver],
    definitions: Sequence[Definition],
    results: Mapping[str, object],
    run_for: int,
) -> list[str]:
    assumed = observers["live"].assumed | observers["draft"].assumed
    steps = (step for each in definitions for flow in each.flows.values() for step in flow.by_id.values())
    emits = any(getattr(step, "action", None) == EMIT.name for step in steps)
    return [
        *([f"These steps gave the results in your file: {', '.join(results)}."] if results else []),
        f"Every {'other ' if results else ''}action succeeded at once, and each employee sent their task at once.",
        *(
            f"{flow}/{step} {text}."
            for (flow, step), text in assumed.items()
            if text and step not in results and f"{flow}/{step}" not in results
        ),
        "Each version was live from the first event on, nothing was paused, and nobody had entered before.",
        f"No event came in the {format_duration(run_for)} after the last recorded one.",
        *(["An emit step raised nothing: the events that flows did emit were replayed instead."] if emits else []),
    ]
