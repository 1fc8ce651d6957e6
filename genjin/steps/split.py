"""`split`: send a stable share of instances each way."""

import math
from itertools import accumulate
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from genjin.errors import InvalidInput
from genjin.identity import percentile
from genjin.language.rules import Share, parse_share
from genjin.model import Model
from genjin.steps.base import Step

if TYPE_CHECKING:
    from genjin.machine.interpreter import Machine
    from genjin.machine.state import Thread


class SplitArm(Model):
    share: Share
    next: str


class Split(Step):
    kind = "split"

    split: list[SplitArm] = Field(min_length=1)

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        total = sum(parse_share(arm.share) for arm in self.split)
        if not math.isclose(total, 100):
            raise InvalidInput(f"the shares add up to {total:g}%, not 100%")
        return self

    def enter(self, machine: Machine, thread: Thread) -> None:
        trigger, key = machine.definition.flow.trigger, machine.state.key
        # In the flow's order, which a trip through JSON with sorted keys cannot change.
        point = percentile(thread.flow, self.id, *(key[name] for name in (trigger.instance_key if trigger else key)))
        bounds = accumulate(parse_share(arm.share) for arm in self.split)
        arm = next((arm for arm, bound in zip(self.split, bounds, strict=True) if point < bound), self.split[-1])
        machine.note(thread, "split", share=arm.share, next=arm.next)
        machine.state.splits[machine.place(thread)] = arm.next
        machine.go(thread, arm.next)
