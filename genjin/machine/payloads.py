"""What passes between the workflow, its activities and the starter.

These are in Temporal's history, and replay reads old payloads with today's classes: add only optional fields.
"""

from dataclasses import dataclass, field
from typing import Literal

from genjin.events import Event
from genjin.jsondata import JsonObject
from genjin.machine.state import Cursor, Effect, Status
from genjin.matching import Subscription

WIRE_FORMAT = 1

FLOW_WORKFLOW = "CustomerFlow"
JOB_WORKFLOW = "CrmJob"
WAKE_SIGNAL = "wake"

LOOK = "readInbox"
SAVE = "saveProgress"
ERRANDS = {"perform": "perform", "read_back": "readBack", "withdraw": "withdraw"}

SEARCH_KEYWORDS = ("GenjinWorkspace", "GenjinFlow", "GenjinStep", "GenjinCustomer", "GenjinOutcome")
SEARCH_VERSION = "GenjinVersion"


@dataclass(frozen=True, slots=True, kw_only=True)
class Saved:
    """A state as it is, or will be, in the instance's row."""

    revision: int
    state: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    """A workflow's input: a new entry, or one that goes on from `saved`."""

    format: int = WIRE_FORMAT
    workspace: str
    ref: str
    key: dict[str, str]
    zone: str
    trigger: Event
    definition: JsonObject
    """The order of its keys has meaning, so it needs a converter that keeps it, as pydantic's does."""
    pin: str
    """A fingerprint of the definition."""
    saved: Saved | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """The state, the trace since the last save, and what `list`, `show` and the router read without a worker."""

    ref: str
    saved: Saved
    trace: str
    status: Status
    reason: str | None
    error: JsonObject | None
    step: str | None
    step_entered_at: int | None
    ended_at: int | None
    next_timer_at: int | None
    waiting: list[JsonObject]
    reached: list[str]
    splits: list[tuple[str, str]]
    paused: bool
    resting: bool
    finished: bool
    job: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Look:
    ref: str
    revision: int
    subscription: Subscription | None
    cursor: Cursor


@dataclass(frozen=True, slots=True, kw_only=True)
class News:
    """What the store knows and the workflow may not."""

    events: list[Event] = field(default_factory=list)
    more: bool = False
    stop: tuple[Status, str] | None = None
    saved: Saved | None = None
    """Another run, or an earlier try of this workflow task, got further. Go on from there."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Errand:
    kind: Literal["perform", "read_back", "withdraw"]
    effect: Effect
    look: Look
    progress: Progress | None = None
    """To save first."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    outcome: JsonObject | None = None
    news: News | None = None
    """With no outcome: the reason why the gate did not let the effect through."""
    checked: bool = False
    """The gate ran, and found no event that the instance has not consumed."""
    slow: bool = False
    """It is still under way. An ordinary activity must wait for it."""
