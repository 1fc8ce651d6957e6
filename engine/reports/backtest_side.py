"""One side of a backtest: the live flows, or the flows with the draft in place. Each runs in a process of its own."""

import gc
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from genjin.customers.record import CustomerRecord
from genjin.durations import SECOND
from genjin.events import Event
from genjin.language.definition import Definition
from genjin.language.holds import MessageCap
from genjin.simulator.backtest import AcceptedAction, SideObserver, actions_by_instance
from genjin.simulator.coverage import UntriedSteps
from genjin.simulator.inbox import MemoryInbox
from genjin.simulator.runner import Runner
from genjin.simulator.world import Result, World

BATCH = 1000

_MOST_UNPACKED = 20_000
"""Packing a resting instance saves about 4 kB, and makes it a third slower."""


class ListOnDisk[ItemT]:
    """A list on disk, in a file that has no name and that only this process reads."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._batch: list[ItemT] = []
        self._sizes: list[int] = []

    def append(self, item: ItemT) -> None:
        self._batch.append(item)
        if len(self._batch) == BATCH:
            self._sizes.append(self._file.write(pickle.dumps(self._batch)))
            self._batch = []

    def pickled_batches(self) -> Iterator[bytes]:
        """Each has `BATCH` items, apart from the last."""
        self._file.seek(0)
        yield from map(self._file.read, self._sizes)
        yield pickle.dumps(self._batch)

    def __iter__(self) -> Iterator[ItemT]:
        for batch in self.pickled_batches():
            yield from pickle.loads(batch)

    def close(self) -> None:
        self._file.close()


def listened(definitions: Sequence[Definition]) -> set[str]:
    return {kind for each in definitions for kind, _ in each.listened}


class Side:
    def __init__(
        self,
        workspace: str,
        definitions: Sequence[Definition],
        untried: UntriedSteps,
        *,
        zone: str,
        cap: MessageCap | None,
        results: Mapping[str, Sequence[Result]],
    ) -> None:
        self._definitions = definitions
        self._accepted = ListOnDisk[AcceptedAction]()
        self._observer = SideObserver(self._accepted.append, untried)
        self._inbox = MemoryInbox(workspace, types=listened(definitions))
        self._world = World(zone=zone, cap=cap, results=results)

    def take_records(self, records: list[CustomerRecord], opted_out: set[str], employee_names: dict[str, str]) -> None:
        self._world.customers.put(records, opted_out=opted_out)
        self._world.customers.employee_names |= employee_names

    def begin(self, start: int) -> None:
        # Instances live long, so the collector would mostly go over them again and again.
        gc.set_threshold(100_000)
        self._runner = Runner(
            start=start,
            world=self._world,
            observer=self._observer,
            inbox=self._inbox,
            packed=True,
            most_unpacked=_MOST_UNPACKED,
            emits=False,
        )
        for flow in {name: flow for each in self._definitions for name, flow in each.flows.items()}.values():
            self._runner.publish(flow)

    def replay(self, pickled_events: bytes, earliest_triggers: Sequence[int]) -> None:
        """Beside each event is the time of the earliest trigger that is still to come. Older events are forgotten."""
        events: list[Event] = pickle.loads(pickled_events)
        for event, earliest in zip(events, earliest_triggers, strict=True):
            self._inbox.forget_before(earliest - earliest % SECOND)
            self._runner.run_to(event.stored)
            self._runner.send(event)

    def end_recording(self, last: int) -> None:
        self._runner.run_to(last)
        self._runner.end_schedules()

    def run_through(self, moment: int) -> None:
        self._runner.run_through(moment)

    def observed(self) -> SideObserver:
        return replace(self._observer, keep=None)

    def actions_of(self, instances: Iterable[str]) -> dict[str, list[AcceptedAction]]:
        return actions_by_instance(instances, self._accepted)
