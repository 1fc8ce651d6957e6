"""What every step has."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import AfterValidator, Field

from genjin.errors import InvalidInput
from genjin.language.rules import Expression
from genjin.model import Model

if TYPE_CHECKING:
    from genjin.events import Event
    from genjin.machine.interpreter import Machine
    from genjin.machine.state import Thread

END = "end"


def _not_end(name: str) -> str:
    if name == END:
        raise InvalidInput("`end` means the end of the flow, so a step needs another id")
    return name


class Step(Model):
    kind: ClassVar[str]
    """The key that marks this kind of step in a flow file."""

    id: Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_not_end)]
    when: Expression | None = None
    """False skips the step and goes on to its `next`."""
    next: str | None = None
    """A step id, or `end`. The default is the step below."""

    def branches(self) -> dict[str, Sequence[Step]]:
        return {}

    def enter(self, machine: Machine, thread: Thread) -> None:
        """Move the thread on, or leave it in a phase from which something will."""
        raise NotImplementedError

    def wake(self, machine: Machine, thread: Thread) -> None:
        """The thread's `wake_at` has come."""
        raise NotImplementedError

    def offer(self, machine: Machine, thread: Thread, event: Event, number: int) -> bool:
        """Whether the waiting step took the event, and so used it up."""
        return False

    def context_changed(self, machine: Machine, thread: Thread) -> None:
        pass

    def child_ended(self, machine: Machine, thread: Thread, child: Thread) -> None:
        raise NotImplementedError

    def resume(self, machine: Machine, thread: Thread) -> None:
        """An operator retried an instance that had failed or expired here."""
        self.enter(machine, thread)


class TimedStep(Step):
    on_timeout: str | None = None
    """A step id, or `end`. Without it, a timeout ends the instance as expired."""
