"""`set`: write to ctx."""

from typing import TYPE_CHECKING, Any

from pydantic import Field

from genjin.steps.base import Step

if TYPE_CHECKING:
    from genjin.machine.interpreter import Machine
    from genjin.machine.state import Thread


class Set(Step):
    kind = "set"

    set: dict[str, Any] = Field(min_length=1)
    """Names and values, written in order, so a later one can read an earlier one."""

    def enter(self, machine: Machine, thread: Thread) -> None:
        machine.assign(thread, self.set)
        machine.go(thread)
