"""`switch`: take the first true case."""

from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from genjin.errors import InvalidInput
from genjin.language.rules import Expression
from genjin.model import Model
from genjin.steps.base import Step

if TYPE_CHECKING:
    from genjin.machine.interpreter import Machine
    from genjin.machine.state import Thread


class SwitchCase(Model):
    when: Expression | None = None
    next: str


class Switch(Step):
    kind = "switch"

    switch: list[SwitchCase] = Field(min_length=1)
    """With no true case, the step goes on to its own `next`."""

    @model_validator(mode="after")
    def _default_is_last(self) -> Self:
        if any(case.when is None for case in self.switch[:-1]):
            raise InvalidInput("only the last case may omit `when`, since no case after it could be taken")
        return self

    def enter(self, machine: Machine, thread: Thread) -> None:
        chosen = (case.next for case in self.switch if machine.is_true(case.when, thread))
        machine.go(thread, next(chosen, None))
