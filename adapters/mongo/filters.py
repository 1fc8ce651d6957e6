"""What a person can filter a report or a change by.

Each filter is listed here and nowhere else: `cli/filters.py` makes the options of commands from these classes, and
`bridge/api/shapes.py` makes the parameters of routes.
"""

# ruff: noqa: RUF009 (`_criterion` returns a `field`)
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from types import NoneType
from typing import Any, Literal, Self, get_args

from genjin.errors import InvalidInput
from genjin.machine.messages import MessageStatus
from genjin.machine.state import Status

LetterKind = Literal["message", "job", "event"]


@dataclass(frozen=True, slots=True)
class Criterion:
    """One field of a filter, as it is offered to a person."""

    name: str
    type: Any
    meaning: str
    placeholder: str
    """What stands for its value in a command's help, such as NAME."""

    @property
    def is_time(self) -> bool:
        """A person writes it as text, and the filter holds it in milliseconds."""
        return self.placeholder == "WHEN"

    @property
    def choices(self) -> list[str]:
        """Empty if any value will do."""
        return [choice for part in get_args(self.type) if part is not NoneType for choice in get_args(part)]


def _criterion(meaning: str, placeholder: str = "", *, default: bool | None = None) -> Any:
    return field(default=default, metadata={"meaning": meaning, "placeholder": placeholder})


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Every criterion that is given must match."""

    since: int | None = _criterion("From this time on.", "WHEN")
    until: int | None = _criterion("Before this time.", "WHEN")

    def __post_init__(self) -> None:
        for criterion in self.criteria():
            if criterion.choices and (value := getattr(self, criterion.name)) not in (None, *criterion.choices):
                raise InvalidInput(f"{value!r} is not a {criterion.name}: use one of {', '.join(criterion.choices)}")

    @classmethod
    def criteria(cls) -> list[Criterion]:
        offered = [Criterion(each.name, each.type, **each.metadata) for each in fields(cls) if each.metadata]
        return sorted(offered, key=lambda criterion: criterion.is_time)

    @classmethod
    def read(cls, written: Mapping[str, Any], read_time: Callable[[str], int]) -> Self:
        """Make a filter from values as a person wrote them. Names that are not its criteria are ignored."""
        given = [each for each in cls.criteria() if written.get(each.name) is not None]
        return cls(**{c.name: read_time(written[c.name]) if c.is_time else written[c.name] for c in given})

    def given(self) -> dict[str, Any]:
        """The fields that are set."""
        return {name: value for name, value in vars(self).items() if value is not None and value is not False}

    def is_narrowed(self) -> bool:
        """False if it matches every one. `jobs` only says which kind of instance is meant."""
        return any(criterion.name in self.given() for criterion in self.criteria() if criterion.name != "jobs")


@dataclass(frozen=True, kw_only=True)
class AuditFilter(Filter):
    flow: str | None = _criterion("Only changes to this flow.", "NAME")


@dataclass(frozen=True, kw_only=True)
class StatsFilter(Filter):
    version: int | None = _criterion("Only this version.", "N")


@dataclass(frozen=True, kw_only=True)
class InstanceFilter(Filter):
    """`since` and `until` bound when an instance started."""

    id: str | None = None
    flow: str | None = _criterion("Only this flow, or this type of job.", "NAME")
    version: int | None = _criterion("Only this version.", "N")
    status: Status | None = _criterion("Only those with this status.", "NAME")
    step: str | None = _criterion("Only those at this step.", "ID")
    customer: str | None = _criterion("Only this customer's.", "ID")
    jobs: bool = _criterion("CRM jobs instead of flow instances.", default=False)
    unknown: bool = _criterion("Only those with a message that may or may not have gone out.", default=False)
    stuck: bool = _criterion("Only those that cannot move until somebody acts.", default=False)


@dataclass(frozen=True, kw_only=True)
class MessageFilter(Filter):
    """`since` and `until` bound when a message fell due."""

    flow: str | None = _criterion("Only this flow's.", "NAME")
    version: int | None = _criterion("Only this version's.", "N")
    status: MessageStatus | None = _criterion("Only those with this status.", "NAME")
    reason: str | None = _criterion("Only those with this reason, such as not_a_contact.", "CODE")
    step: str | None = _criterion("Only this step's.", "ID")
    customer: str | None = _criterion("Only this customer's.", "ID")
    employee: str | None = _criterion("Only this employee's, in any letter case.", "ID")


@dataclass(frozen=True, kw_only=True)
class LetterFilter(Filter):
    id: str | None = None
    kind: LetterKind | None = _criterion(
        "A message that could not be read, a job that failed, or an event that could not be routed.", "NAME"
    )
    type: str | None = _criterion("Only this type of job or event, such as requestUrl.", "NAME")
