"""`genjin backtest`: replays the inbox through the live flows and through a draft. It stores and sends nothing."""

import asyncio
from array import array
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

from adapters.child_object import ChildObject
from adapters.clock import now_ms
from adapters.mongo.catalog import Catalog
from adapters.mongo.inbox import Inbox
from adapters.services import Services
from adapters.settings import WorkspaceSettings
from engine.reports.backtest_records import People, todays_records
from engine.reports.backtest_side import BATCH, ListOnDisk, Side, listened
from genjin.actions.internal import EMIT
from genjin.check import load_flows
from genjin.durations import format_duration
from genjin.events import Event
from genjin.jsondata import JsonObject
from genjin.language.definition import Definition
from genjin.language.schedule import SCHEDULED
from genjin.simulator.backtest import CHANGES, SideObserver, affected_flows, differences
from genjin.simulator.coverage import changed_steps
from genjin.simulator.suite import read_results
from genjin.times import format_time

Progress = Callable[[str, int, int | None], None]
"""Called with the name of a stage, the amount that is done, and the total if that is known."""
_Sides = Mapping[str, ChildObject[Side]]

_CLOCK_STEPS = 100
_MOST_ACTIONS_SHOWN = 50


@dataclass(frozen=True, slots=True, kw_only=True)
class _Recording:
    events: ListOnDisk[Event]
    earliest_trigger: Sequence[int]
    """For each event, the time of the earliest trigger that is still to come. Older events can be forgotten."""
    people: People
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
    changed, everything = changed_steps(live, drafts), [*definitions["live"], *definitions["draft"]]
    make = partial(Side, workspace, zone=settings.timezone, cap=settings.message_cap, results=results)
    with ExitStack() as stack:
        children = {
            side: stack.enter_context(closing(ChildObject(partial(make, definitions[side], changed[side]))))
            for side in sides
        }
        events = stack.enter_context(closing(ListOnDisk[Event]()))
        recording = await _record(services, workspace, since, everything, events, progress)
        async for page in todays_records(services, workspace, everything, recording.people):
            await asyncio.gather(*(side.call(Side.take_records, *page) for side in children.values()))
        observers = await _replay(children, recording, run_for, progress)
        changes = await _changes(children, observers, examples, settings)
    count = len(recording.earliest_trigger)
    has_a_period = count > 0 or recording.first < recording.last
    untried = sorted(name for observer in observers.values() for name in observer.untried.names())
    is_edited = any(name not in live or live[name].fingerprint() != drafts[name].fingerprint() for name in drafts)
    could_hide_a_difference = bool(untried) or not has_a_period or observers["draft"].everything_failed
    found_none = not any(change["instances"] for change in changes.values())
    return {
        "drafts": [{"flow": name, "liveVersion": live[name].version if name in live else None} for name in drafts],
        "flows": sorted(names),
        "events": count,
        "from": format_time(recording.first, settings.zone) if has_a_period else None,
        "to": format_time(recording.last, settings.zone) if has_a_period else None,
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
    events: ListOnDisk[Event],
    progress: Progress,
) -> _Recording:
    """Read the inbox once, so that both sides see the same events however many arrive meanwhile."""
    triggers = {kind for each in definitions if each.flow.trigger for kind in each.flow.trigger.on}
    wanted, people, has_schedule = triggers | listened(definitions), People(), SCHEDULED in triggers
    times, first, last, read = array("q"), now_ms(), 0, 0
    async for event in services.get(Inbox).recorded(workspace, since=since):
        read += 1
        if read % BATCH == 0:
            progress("reading the inbox", read, None)
        if has_schedule:
            # Its runs are made anew, over the whole time that the inbox covers.
            first, last = min(first, event.stored), now_ms()
        if event.type in wanted and event.source != "schedule":
            if event.type in triggers:
                people.note(event)
            events.append(replace(event, private={}) if event.private else event)
            times.append(event.time if event.type in triggers else event.stored)
            first, last = min(first, event.stored), max(last, event.stored)
    progress("reading the inbox", read, read)
    earliest = array("q", accumulate(reversed(times), min))[::-1]
    return _Recording(events=events, earliest_trigger=earliest, people=people, first=first, last=max(first, last))


async def _on_each[ResultT](
    sides: _Sides, call: Callable[[ChildObject[Side]], Awaitable[ResultT]]
) -> dict[str, ResultT]:
    return dict(zip(sides, await asyncio.gather(*map(call, sides.values())), strict=True))


async def _replay(sides: _Sides, recording: _Recording, run_for: int, progress: Progress) -> dict[str, SideObserver]:
    total = len(recording.earliest_trigger)
    await _on_each(sides, lambda side: side.call(Side.begin, recording.first))
    for number, events in enumerate(recording.events.pickled_batches()):
        earliest = recording.earliest_trigger[number * BATCH : (number + 1) * BATCH]
        await asyncio.gather(*(side.call(Side.replay, events, earliest) for side in sides.values()))
        progress("replaying the events", number * BATCH + len(earliest), total)
    await _on_each(sides, lambda side: side.call(Side.end_recording, recording.last))
    for done in range(1, _CLOCK_STEPS + 1):
        moment = recording.last + run_for * done // _CLOCK_STEPS
        await asyncio.gather(*(side.call(Side.run_through, moment) for side in sides.values()))
        progress("the time after", done, _CLOCK_STEPS)
    return await _on_each(sides, lambda side: side.call(Side.observed))


async def _changes(
    sides: _Sides, observers: Mapping[str, SideObserver], examples: int, settings: WorkspaceSettings
) -> JsonObject:
    live, draft = observers["live"].instances, observers["draft"].instances
    found = differences(live, draft)
    chosen = [instance for instances in found.values() for instance in instances[:examples]]
    shown = await _on_each(sides, lambda side: side.call(Side.actions_of, chosen))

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
        "Customers' records and opt-outs were all along as they are today, and no step changed them.",
        *(["Scheduled runs were made up to now, and none later."] if any(d.flow.schedule for d in definitions) else []),
        f"No event came in the {format_duration(run_for)} after the last recorded one.",
        *(["An emit step raised nothing: the events that flows did emit were replayed instead."] if emits else []),
    ]
