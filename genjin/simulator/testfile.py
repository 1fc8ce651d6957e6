"""A `*.test.yaml` file as its author wrote it."""

from dataclasses import replace
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator
from pydantic.alias_generators import to_camel

from genjin.actions.wecom_fields import Id
from genjin.customers.aliases import (
    DEFAULT_ALIASES,
    DEFAULT_PHONE_REGION,
    AliasRules,
    require_alias_name,
    require_phone_region,
)
from genjin.customers.opt_outs import DEFAULT_OPT_OUT_TAG, DEFAULT_OPT_OUT_WORDS
from genjin.durations import DAY, Duration, parse_duration
from genjin.errors import InvalidInput
from genjin.events import Event, Source, read_event
from genjin.language.holds import MessageCap
from genjin.machine.state import Status
from genjin.model import Model
from genjin.routing import Reason
from genjin.simulator.customers import MemoryCustomers, tag_named
from genjin.simulator.world import Result
from genjin.times import DEFAULT_ZONE, ZoneName, format_time, parse_time

_KINDS_OF_ITEM = ("type", "publish", "outage", "pause", "resume")


def parse_offset(text: str) -> int:
    """A duration from the test's start. With a minus sign, it is before the start."""
    return -parse_duration(text[1:]) if text.startswith("-") else parse_duration(text)


def _offset(text: str) -> str:
    parse_offset(text)
    return text


def _time(text: str) -> str:
    parse_time(text, ZoneInfo("UTC"))
    return text


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


Results = dict[str, Annotated[list[Result], Field(min_length=1), BeforeValidator(_listed)]]


class ResultsFile(Model):
    results: Results


class Happening(Model):
    """An item of a test's `events`: an event, a new version, an outage, a pause or a resume."""

    at: Duration
    type: str | None = None
    data: dict[str, Any] = Field(default_factory=dict)
    id: str | None = None
    time: Annotated[str, AfterValidator(_offset)] | None = None
    source: Source = "api"
    enroll: str | None = None
    """A flow's name. The event starts that flow alone, as a row of `genjin enroll` does."""
    publish: str | None = None
    outage: Duration | None = None
    pause: str | None = None
    resume: str | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if sum(getattr(self, name) is not None for name in _KINDS_OF_ITEM) != 1:
            raise InvalidInput(f"an item of events needs exactly one of: {', '.join(_KINDS_OF_ITEM)}")
        if self.type is not None:
            self.event(0, "checked")
        elif stray := self.model_fields_set & {"data", "id", "time", "source", "enroll"}:
            raise InvalidInput(f"`{min(stray)}` belongs to an event, which has a `type`")
        return self

    def event(self, start: int, default_id: str) -> Event:
        given = {"id": self.id, "type": self.type, "data": self.data}
        happened = start + parse_offset(self.time or self.at)
        given |= {"time": format_time(happened)} if self.time else {}
        event = read_event(given, source=self.source, now=happened, zone=ZoneInfo("UTC"), default_id=default_id)
        return replace(event, only_flow=self.enroll)


class ExpectedAction(Model):
    step: str | None = None
    at: Duration | None = None
    arguments: dict[str, Any] | None = Field(default=None, alias="with")
    instance: str | None = None
    action: str | None = None


class ExpectedWithdrawal(Model):
    step: str | None = None
    at: Duration | None = None
    instance: str | None = None
    action: str | None = None


class ExpectedTask(Model):
    employee_id: str | None = None
    customers: list[str] | int | None = None
    """Their ids, in any order, or how many they are."""
    at: Duration | None = None


class ExpectedRefusal(Model):
    flow: str | None = None
    reason: Reason | None = None
    at: Duration | None = None


class ExpectedInstance(Model):
    id: str | None = None
    flow: str | None = None
    status: Status | None = None
    version: int | None = None
    step: str | None = None
    reason: str | None = None
    ended_at: Duration | None = None
    ctx: dict[str, Any] | None = None


class Expectations(Model):
    actions: list[ExpectedAction] = Field(default_factory=list)
    withdrawn: list[ExpectedWithdrawal] = Field(default_factory=list)
    tasks: list[ExpectedTask] = Field(default_factory=list)
    not_started: list[ExpectedRefusal] = Field(default_factory=list)
    instances: list[ExpectedInstance] = Field(default_factory=list)

    def given(self) -> dict[str, list[dict[str, Any]]]:
        return self.model_dump(by_alias=True, exclude_unset=True)


def _setting(name: str, default: Any) -> Any:
    """It may be spelt as in the settings file, or like the other keys of a test."""
    return Field(default=default, alias=name, validation_alias=AliasChoices(name, to_camel(name)))


class TestWorkspace(Model):
    timezone: ZoneName = DEFAULT_ZONE
    message_cap: MessageCap | None = _setting("message_cap", None)
    aliases: list[Annotated[str, AfterValidator(require_alias_name)]] = _setting("aliases", list(DEFAULT_ALIASES))
    phone_region: Annotated[str, AfterValidator(require_phone_region)] = _setting("phone_region", DEFAULT_PHONE_REGION)
    opt_out_words: list[str] = _setting("opt_out_words", list(DEFAULT_OPT_OUT_WORDS))
    opt_out_tag: str = _setting("opt_out_tag", DEFAULT_OPT_OUT_TAG)


class TestCustomer(Model):
    """A record as it is when the test starts."""

    customer_id: Id
    employees: Annotated[list[Id], BeforeValidator(_listed)] = Field(default_factory=list)
    """In the order in which they added the customer, a day before the start."""
    name: str | None = None
    tags: Annotated[list[Id], BeforeValidator(_listed)] = Field(default_factory=list)
    aliases: dict[str, Any] = Field(default_factory=dict)
    attributes: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _tags_have_an_employee(self) -> Self:
        if self.tags and not self.employees:
            raise InvalidInput("a tag is on an employee's contact, so this customer needs `employees`")
        return self

    def put_into(self, customers: MemoryCustomers, start: int) -> None:
        customers.edit(self.customer_id, self.aliases, self.attributes)
        record = customers.record(self.customer_id)
        record.name = self.name
        for order, employee in enumerate(self.employees):
            record.add_contact(employee, at=start - DAY, stored=start - DAY + order)
            record.change_tags(employee, add=list(map(tag_named, self.tags)), remove=[], now=start)


class TestEmployee(Model):
    employee_id: Id
    name: str


class FlowTest(Model):
    name: str = Field(min_length=1)
    start: Annotated[str, AfterValidator(_time)] = "2027-03-01T10:00:00+08:00"
    run_for: Duration = "400d"
    workspace: TestWorkspace = Field(default_factory=TestWorkspace)
    customers: list[TestCustomer] = Field(default_factory=list)
    employees: list[TestEmployee] = Field(default_factory=list)
    events: list[Happening] = Field(default_factory=list)
    results: Results = Field(default_factory=dict)
    expect: Expectations = Field(default_factory=Expectations)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.workspace.timezone)

    @property
    def starts_at(self) -> int:
        return parse_time(self.start, self.zone)

    def empty_records(self) -> MemoryCustomers:
        """With the workspace's settings and employees, and no customer yet."""
        settings = self.workspace
        return MemoryCustomers(
            zone=settings.timezone,
            alias_rules=AliasRules(tuple(settings.aliases), settings.phone_region),
            opt_out_words=tuple(settings.opt_out_words),
            opt_out_tag=settings.opt_out_tag,
            employee_names={employee.employee_id.lower(): employee.name for employee in self.employees},
        )


class TestFile(Model):
    flows: Annotated[list[str], Field(min_length=1), BeforeValidator(_listed)]
    """The paths are relative to this file, and the flows are published in this order."""
    tests: list[FlowTest] = Field(min_length=1)
