"""`waitFor`: wait for the first matching event."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from genjin.durations import Duration, parse_duration
from genjin.language.rules import EventRule
from genjin.steps.base import TimedStep

if TYPE_CHECKING:
    from genjin.events import Event
    from genjin.machine.interpreter import Machine
    from genjin.machine.state import Thread


class WaitCase(EventRule):
    set: dict[str, Any] = Field(default_factory=dict)
    next: str | None = None


class WaitFor(TimedStep):
    kind = "waitFor"

    wait_for: list[WaitCase] = Field(min_length=1)
    timeout: Duration
    since: Literal["start", "step"] | None = None
    """Events count from when the previous step began, unless this says otherwise."""

    def types(self) -> list[str]:
        return list(dict.fromkeys(kind for case in self.wait_for for kind in case.on))

    def enter(self, machine: Machine, thread: Thread) -> None:
        kept = machine.state.kept
        counts_from = {"start": 0, "step": machine.state.applied, None: thread.previous_mark}[self.since]
        for early in kept:
            if early.number > counts_from and self.offer(machine, thread, early.event, early.number):
                machine.use_up(early)
                return
        machine.sleep_for(thread, "listening", parse_duration(self.timeout), " or ".join(self.types()))

    def offer(self, machine: Machine, thread: Thread, event: Event, number: int) -> bool:
        for case in self.wait_for:
            if machine.rule_applies(case, thread, event):
                machine.note(thread, "matched", type=event.type, id=event.id)
                machine.assign(thread, case.set, event)
                machine.waited(thread, number)
                machine.moved_by_event(thread, event)
                machine.go(thread, case.next)
                return True
        return False

    def wake(self, machine: Machine, thread: Thread) -> None:
        machine.time_out(thread, self, f"no {' or '.join(self.types())} within {self.timeout}")
