"""`parallel`: several lists of steps at once, over one ctx. It holds steps, so the union of all kinds is here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Discriminator, Field, Tag

from genjin.steps.action import ActionStep
from genjin.steps.base import Step
from genjin.steps.call import Call
from genjin.steps.delay import Delay
from genjin.steps.set import Set
from genjin.steps.split import Split
from genjin.steps.switch import Switch
from genjin.steps.until import Until
from genjin.steps.wait_for import WaitFor

if TYPE_CHECKING:
    from genjin.machine.interpreter import Machine
    from genjin.machine.state import Thread


class Parallel(Step):
    kind = "parallel"

    parallel: dict[str, Annotated[list[AnyStep], Field(min_length=1)]] = Field(min_length=1)
    """Names, each with a list of steps. Inside a branch, `end` ends that branch."""
    join: Literal["all", "any"] = "all"
    """any goes on when one branch ends, and stops the others."""

    def branches(self) -> dict[str, Sequence[Step]]:
        return dict(self.parallel)

    def enter(self, machine: Machine, thread: Thread) -> None:
        for steps in self.parallel.values():
            machine.fork(thread, thread.flow, steps[0].id)

    def child_ended(self, machine: Machine, thread: Thread, child: Thread) -> None:
        if self.join == "any":
            machine.stop_children(thread)
        if not machine.children(thread):
            machine.go(thread)


KINDS: dict[str, type[Step]] = {
    kind.kind: kind for kind in (ActionStep, Delay, Until, WaitFor, Set, Switch, Split, Parallel, Call)
}


def kind_of(step: object) -> str | None:
    if isinstance(step, Step):
        return step.kind
    named = [kind for kind in KINDS if kind in step] if isinstance(step, dict) else []
    return named[0] if len(named) == 1 else None


AnyStep = Annotated[
    Annotated[ActionStep, Tag("action")]
    | Annotated[Delay, Tag("delay")]
    | Annotated[Until, Tag("until")]
    | Annotated[WaitFor, Tag("waitFor")]
    | Annotated[Set, Tag("set")]
    | Annotated[Switch, Tag("switch")]
    | Annotated[Split, Tag("split")]
    | Annotated[Parallel, Tag("parallel")]
    | Annotated[Call, Tag("call")],
    Discriminator(
        kind_of,
        custom_error_type="step_kind",
        custom_error_message=f"a step needs exactly one of: {', '.join(KINDS)}",
    ),
]
