"""`call`: run a flow that has no trigger, with a context of its own."""

from typing import TYPE_CHECKING, Any

from pydantic import Field

from genjin.errors import ExpressionError
from genjin.expressions import render
from genjin.machine.outcomes import Failed
from genjin.steps.base import Step

if TYPE_CHECKING:
    from genjin.machine.interpreter import Machine
    from genjin.machine.state import Thread


class Call(Step):
    kind = "call"

    call: str
    """The name of a flow that has no trigger."""
    arguments: dict[str, Any] = Field(default_factory=dict, alias="with")
    """Laid over the called flow's `context`."""
    save_as: str | None = None
    """The ctx name that receives the called flow's final context."""
    on_error: str | None = None

    def enter(self, machine: Machine, thread: Thread) -> None:
        try:
            given = render(self.arguments, machine.scope(thread))
        except ExpressionError as error:
            machine.fail(thread, Failed("permanent", "expression", str(error)))
            return
        machine.call(thread, self.call, given)

    def child_ended(self, machine: Machine, thread: Thread, child: Thread) -> None:
        if self.save_as:
            machine.write(thread, self.save_as, child.ctx)
        machine.go(thread)
