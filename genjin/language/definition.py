"""A flow as its author wrote it, and the bundle of flows that an instance is pinned to."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject, digest
from genjin.language.holds import SendWindow
from genjin.language.rules import EventRule, Exclusive, Goal, ListenRule, Trigger, VoidRule, VoidRules
from genjin.language.schedule import Schedule
from genjin.model import Model, added_later
from genjin.steps.action import ActionStep
from genjin.steps.base import END, Step
from genjin.steps.call import Call
from genjin.steps.parallel import AnyStep
from genjin.steps.wait_for import WaitFor

JOB_TYPES = (
    "requestUrl",
    "authorizedRequestUrl",
    "createObject",
    "addParticipant",
    "checkRequisitionsToArchive",
    "dialogHook",
)


def _flow_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .()（）-]{0,59}", name):
        raise InvalidInput(f"{name!r} is not a flow's name: use up to 60 letters, digits, spaces, `-`, `_` or `.`")
    return name


class Flow(Model):
    name: Annotated[str, AfterValidator(_flow_name)] = Field(alias="flow")
    """The default is the file's name."""
    title: str | None = None
    avatar: str | None = None
    """The address or id of a picture, for the CRM's list of automations."""
    version: int | None = Field(default=None, ge=1, le=10**9)
    """Without it, publishing takes the next number."""
    trigger: Trigger | None = None
    """A flow without one runs only when another calls it."""
    exclusive: Exclusive | None = None
    context: dict[str, Any] = Field(default_factory=dict)
    listen: list[ListenRule] = Field(default_factory=list)
    void: VoidRules | None = None
    """What ends an instance at once. `never` says on purpose that nothing does."""
    send_window: SendWindow | None = None
    batch: bool = added_later(False)
    """Tasks that fall due together, for one employee and with the same content, become one task."""
    goal: Goal | None = added_later(None)
    """What counts as a conversion in `stats`. It changes no behaviour."""
    steps: list[AnyStep] = Field(min_length=1)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.trigger and self.void is None:
            raise InvalidInput("`void` is required: list the events that stop this flow, or write `void: never`")
        if self.trigger and self.name in JOB_TYPES:
            raise InvalidInput(f"{self.name} is a CRM event, so a flow needs another name")
        if self.exclusive and not self.trigger:
            raise InvalidInput("`exclusive` needs a `trigger`: put it in the flow that calls this one")
        if self.goal and not self.trigger:
            raise InvalidInput("`goal` needs a `trigger`: put it in the flow that calls this one")
        return self

    @property
    def schedule(self) -> Schedule | None:
        return self.trigger.schedule if self.trigger else None

    def require_trigger(self, advice: str) -> None:
        if self.trigger is None:
            raise InvalidInput(f"{self.name} has no trigger, and so no instances of its own: {advice}")

    def to_json(self) -> JsonObject:
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def fingerprint(self) -> str:
        """Equal for two flows that differ only in comments, layout or version number."""
        return digest(self.model_dump(mode="json", exclude={"version"}))

    def step_lists(self) -> Iterator[Sequence[Step]]:
        """The flow's own list, then each branch's. A jump stays inside its list."""
        pending: list[Sequence[Step]] = [self.steps]
        for steps in pending:
            yield steps
            pending.extend(branch for step in steps for branch in step.branches().values())

    @cached_property
    def by_id(self) -> dict[str, Step]:
        return {step.id: step for steps in self.step_lists() for step in steps}

    @cached_property
    def following(self) -> dict[str, str]:
        """Where each step goes by default."""
        return {
            step.id: step.next or below
            for steps in self.step_lists()
            for step, below in zip(steps, [*(step.id for step in steps[1:]), END], strict=True)
        }

    @property
    def void_rules(self) -> Sequence[VoidRule]:
        return self.void if isinstance(self.void, list) else ()

    def event_rules(self) -> Iterator[EventRule | VoidRule]:
        yield from self.listen
        yield from (rule for rule in self.void_rules if rule.on)
        yield from (case for step in self.by_id.values() if isinstance(step, WaitFor) for case in step.wait_for)

    def calls(self) -> list[str]:
        return list(dict.fromkeys(step.call for step in self.by_id.values() if isinstance(step, Call)))


class Definition(Model):
    """A flow with every flow that it can reach, each at the version that was live when the instance started."""

    flow: Flow
    subflows: dict[str, Flow] = Field(default_factory=dict)
    job: bool = False
    """A CRM job: a handled error still ends it as failed, and a redrive repeats no step that succeeded."""

    @classmethod
    def of(cls, flow: Flow, live: Mapping[str, Flow]) -> Definition:
        subflows: dict[str, Flow] = {}
        pending = flow.calls()
        for name in pending:
            if name not in subflows:
                subflows[name] = live[name]
                pending.extend(live[name].calls())
        return cls(flow=flow, subflows=subflows)

    @cached_property
    def as_json(self) -> JsonObject:
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    @cached_property
    def pin(self) -> str:
        """A fingerprint of the whole."""
        return digest(self.as_json)

    @cached_property
    def flows(self) -> dict[str, Flow]:
        return {self.flow.name: self.flow, **self.subflows}

    @cached_property
    def listened(self) -> list[tuple[str, tuple[str, ...]]]:
        """Each event type that a rule names, with that rule's `match` fields."""
        rules = (rule for flow in self.flows.values() for rule in flow.event_rules())
        return list(dict.fromkeys((kind, tuple(rule.match or ())) for rule in rules for kind in rule.on or ()))

    @cached_property
    def void_fields(self) -> list[str]:
        """The fields that a trigger must carry for every void rule to be able to match."""
        rules = (rule for flow in self.flows.values() for rule in flow.void_rules)
        return list(dict.fromkeys(name for rule in rules for name in rule.match or ()))

    @cached_property
    def awaited(self) -> dict[str, bool]:
        """Each event type that a `waitFor` names, and whether one counts it from the instance's start."""
        found: dict[str, bool] = {}
        for step in self._steps():
            if isinstance(step, WaitFor):
                found |= {kind: found.get(kind, False) or step.since == "start" for kind in step.types()}
        return found

    @cached_property
    def asks_approval(self) -> bool:
        return any(isinstance(step, ActionStep) and step.traits.question for step in self._steps())

    def _steps(self) -> Iterator[Step]:
        return (step for flow in self.flows.values() for step in flow.by_id.values())
