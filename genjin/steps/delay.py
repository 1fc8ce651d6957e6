"""`delay`: sleep for a duration."""

from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from genjin.durations import DAY, Duration, format_duration, parse_duration
from genjin.errors import InvalidInput
from genjin.steps.base import TimedStep

if TYPE_CHECKING:
    from genjin.machine.interpreter import Machine
    from genjin.machine.state import Thread


class Delay(TimedStep):
    kind = "delay"

    delay: Duration
    timeout: Duration | None = None
    """From entry; the default is the delay plus 1d. Waking later than this is a timeout."""

    @model_validator(mode="after")
    def _can_wake_in_time(self) -> Self:
        if self.timeout and parse_duration(self.timeout) <= parse_duration(self.delay):
            raise InvalidInput("`timeout` counts from entry, so it must be longer than `delay`")
        return self

    def enter(self, machine: Machine, thread: Thread) -> None:
        machine.sleep_for(thread, "sleeping", parse_duration(self.delay), f"a delay of {self.delay}")

    def wake(self, machine: Machine, thread: Thread) -> None:
        allowed = parse_duration(self.timeout) if self.timeout else parse_duration(self.delay) + DAY
        if machine.now - thread.entered_at > allowed:
            machine.time_out(thread, self, f"woke after its timeout of {format_duration(allowed)}")
        else:
            machine.go(thread)

    def resume(self, machine: Machine, thread: Thread) -> None:
        """What is left of the delay still has to pass, as when the step's `when` failed on entry."""
        due = thread.entered_at + parse_duration(self.delay)
        if due > machine.now:
            machine.sleep(thread, "sleeping", due, f"a delay of {self.delay}")
        else:
            machine.go(thread)
