"""`until`: sleep to a time that may move."""

from typing import TYPE_CHECKING

from genjin.durations import Duration, parse_duration
from genjin.expressions import moment
from genjin.language.rules import Expression
from genjin.steps.base import TimedStep

if TYPE_CHECKING:
    from genjin.machine.interpreter import Machine
    from genjin.machine.state import Thread


class Until(TimedStep):
    kind = "until"

    until: Expression
    """An expression that gives a time. It is evaluated again when ctx changes."""
    late: Duration
    """Being more than this past the time is a timeout."""

    def enter(self, machine: Machine, thread: Thread) -> None:
        due = moment(self.until, machine.scope(thread))
        if thread.phase != "sleeping" or due != thread.wake_at:
            machine.sleep(thread, "sleeping", due, f"the time {self.until}")

    def context_changed(self, machine: Machine, thread: Thread) -> None:
        self.enter(machine, thread)

    def wake(self, machine: Machine, thread: Thread) -> None:
        assert thread.wake_at is not None
        if machine.now - thread.wake_at > parse_duration(self.late):
            machine.time_out(thread, self, f"more than {self.late} past its time")
        else:
            machine.go(thread)

    def resume(self, machine: Machine, thread: Thread) -> None:
        if moment(self.until, machine.scope(thread)) <= machine.now:
            machine.go(thread)
        else:
            self.enter(machine, thread)
