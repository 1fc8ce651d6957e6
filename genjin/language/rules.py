"""What starts an instance, and what it does with the events that reach it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from genjin.durations import Duration, parse_duration
from genjin.errors import InvalidInput
from genjin.events import CUSTOMER, EVENT_TYPE
from genjin.language.schedule import SCHEDULED, Schedule
from genjin.model import Model, added_later


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _event_type(text: str) -> str:
    if not EVENT_TYPE.fullmatch(text):
        raise InvalidInput(f"{text!r} is not an event type: write a name with a dot in it, such as deal.won")
    return text


def _as_expression(value: object) -> object:
    """YAML reads `when: false` as a boolean."""
    return str(value).lower() if isinstance(value, bool) else value


def parse_share(text: object) -> float:
    found = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,4})?) ?[%％]", text.strip()) if isinstance(text, str) else None
    if not found or float(found[1]) > 100:
        raise InvalidInput(f"{text!r} is not a share: write it with a percent sign, from 0% to 100%")
    return float(found[1])


def _share(value: object) -> object:
    parse_share(value)
    return value


def _reentry(text: str) -> str:
    if text not in ("never", "afterEnd"):
        try:
            parse_duration(text)
        except InvalidInput:
            raise InvalidInput(f"{text!r} is none of never, afterEnd or a duration such as 30d") from None
    return text


_ONE_OR_MORE = BeforeValidator(_listed, json_schema_input_type=str | list[str])

Expression = Annotated[str, Field(min_length=1), BeforeValidator(_as_expression, json_schema_input_type=str | bool)]
EventTypes = Annotated[list[Annotated[str, AfterValidator(_event_type)]], Field(min_length=1), _ONE_OR_MORE]
FieldNames = Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1), _ONE_OR_MORE]
Share = Annotated[str, BeforeValidator(_share)]


def with_what_a_schedule_implies(trigger: Any) -> Any:
    """A scheduled flow is started by events like any other. Their type and key need not be written."""
    if isinstance(trigger, dict) and "schedule" in trigger:
        return {"on": [SCHEDULED], "instanceKey": [CUSTOMER]} | trigger
    return trigger


class Trigger(Model):
    on: EventTypes
    """The event type, or types, that start an instance."""
    instance_key: FieldNames
    """The fields of the event's data that say whose instance it is."""
    when: Expression | None = None
    reenter: Annotated[str, AfterValidator(_reentry)]
    """never, afterEnd, or a duration since the last start."""
    rollout: Share | None = None
    """Admits a stable share of keys, such as 20%."""
    schedule: Schedule | None = added_later(None)
    """When to start the flow for each customer in the audience, in place of `on`."""
    audience: Expression | None = added_later(None)
    """A condition over `customer`. The default is every present contact."""
    max_audience: Annotated[int, Field(ge=1, le=10**9)] | None = added_later(None)
    """A run that matches more customers starts nobody."""

    _fill_in = model_validator(mode="before")(with_what_a_schedule_implies)

    @model_validator(mode="after")
    def _has_an_event_or_a_schedule(self) -> Self:
        if self.schedule is None:
            if self.audience or self.max_audience:
                raise InvalidInput(
                    "`audience` and `maxAudience` need a `schedule`: write `when` to choose among events"
                )
        elif self.on != [SCHEDULED]:
            raise InvalidInput("a trigger has `on` or `schedule`, not both: leave out one of them")
        elif self.instance_key != [CUSTOMER]:
            raise InvalidInput("a scheduled flow's key is always customerId: leave out instanceKey")
        elif self.when:
            raise InvalidInput("a scheduled flow has no event for `when` to test: write the condition as `audience`")
        elif self.max_audience is None:
            raise InvalidInput("a schedule needs maxAudience: add the most customers that one run may start")
        return self


class Exclusive(Model):
    group: str = Field(min_length=1)
    """One live instance per group and subject."""
    priority: int = Field(default=0, ge=-(10**9), le=10**9)
    """A higher priority supersedes the holder."""
    by: str = "customerId"
    """The field of the trigger that names the subject."""


class EventRule(Model):
    on: EventTypes
    when: Expression | None = None
    match: FieldNames | None = None
    """Fields that must equal the trigger's, in place of the instance key."""


class ListenRule(EventRule):
    set: dict[str, Any] = Field(min_length=1)


def _some_time(duration: str) -> str:
    if not parse_duration(duration):
        raise InvalidInput("no event could come within no time: write a duration such as 7d")
    return duration


class Goal(EventRule):
    within: Annotated[Duration, AfterValidator(_some_time)]
    """How long after its start an entry may still convert."""
    value: Expression | None = None
    """What a conversion is worth, such as event.amount."""


class VoidRule(Model):
    on: EventTypes | None = None
    when: Expression | None = None
    match: FieldNames | None = None
    """Fields that must equal the trigger's, in place of the instance key."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.on is None and self.when is None:
            raise InvalidInput("a void rule needs `on` (event types) or `when` (a condition over ctx)")
        if self.on is None and self.match is not None:
            raise InvalidInput("`match` compares an event with the trigger, so the rule needs `on`")
        return self


VoidRules = Annotated[list[VoidRule], Field(min_length=1)] | Literal["never"]
