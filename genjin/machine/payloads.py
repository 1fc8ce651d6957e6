"""What passes between the workflow, its activities and the code that starts it.

These are in Temporal's history, and a replay reads old payloads with today's classes: add only optional fields.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from cachetools import LRUCache, cached
from pydantic import AliasChoices, Field

from genjin.customers.copies import RecordCopy, WantedCopy
from genjin.events import Event
from genjin.jsondata import JsonObject
from genjin.language.definition import Definition
from genjin.machine.messages import Message
from genjin.machine.state import Cursor, Effect, Status
from genjin.matching import Subscription

LAUNCH_FORMAT = 2

EffectKind = Literal["perform", "read_back", "withdraw"]

FLOW_WORKFLOW = "CustomerFlow"
JOB_WORKFLOW = "CrmJob"
WAKE_SIGNAL = "wake"
READ_INBOX = "readInbox"
SAVE = "saveProgress"
EFFECT_ACTIVITIES: dict[EffectKind, str] = {"perform": "perform", "read_back": "readBack", "withdraw": "withdraw"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Saved:
    """A state as it is, or will be, in the instance's record."""

    revision: int
    state: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    """A workflow's input: a new entry, or one that goes on from `saved`."""

    format: int = LAUNCH_FORMAT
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
    upgrades: int = 0
    """How many upgrades the instance has had that `definition` includes."""
    copy: RecordCopy | None = None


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
    also_at: list[str]
    """The other steps at which it is: those of parallel branches, and those that it is inside."""
    step_entered_at: int | None
    ended_at: int | None
    next_timer_at: int | None
    waiting: list[JsonObject]
    reached: list[str]
    splits: list[tuple[str, str]]
    paused: bool
    resting: bool
    """It has dealt with everything that it knows of, and is about to sleep."""
    finished: bool
    job: bool
    version: int
    messages: list[Message]
    """Those whose status has changed since the last save."""
    moves_at: int | None
    """In a flow with batches: from when it may have a message to add to one. None if only an event can move it."""
    next_due_at: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class InboxQuery:
    """What an instance knows, so that an activity can tell it what it does not."""

    ref: str
    revision: int
    subscription: Subscription | None
    cursor: Cursor
    upgrades: int = 0
    reported: list[tuple[str, bool]] = field(default_factory=list)
    """The key of each effect whose outcome it is woken for, and whether it knows that the effect was accepted."""
    wanted: WantedCopy | None = None
    """The copy of the records that is to come with the answer."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Upgrade:
    number: int
    by: str
    definition: JsonObject
    pin: str
    copy: RecordCopy | None = None
    """The new wording may read what the old one did not."""


@dataclass(frozen=True, slots=True, kw_only=True)
class News:
    """What MongoDB knows and the workflow may not."""

    events: list[Event] = field(default_factory=list)
    more: bool = False
    """There are further events after these."""
    stop: tuple[Status, str] | None = None
    """It was ended from outside, with this status and reason."""
    saved: Saved | None = None
    """Another run, or an earlier try of this workflow task, got further. Go on from there."""
    upgrade: Upgrade | None = None
    outcomes: list[tuple[str, JsonObject]] = field(default_factory=list)
    """What has come of reported effects, by key and in order."""
    copy: RecordCopy | None = None

    @property
    def comes_first(self) -> bool:
        """Whether it must be taken in before any effect goes out."""
        return bool(self.stop or self.events or self.upgrade)


@dataclass(frozen=True, slots=True, kw_only=True)
class EffectRequest:
    kind: EffectKind
    effect: Effect
    query: Annotated[InboxQuery, Field(validation_alias=AliasChoices("query", "look"))]
    """Format 1 called it `look`."""
    progress: Progress | None = None
    """To save first."""
    why: str | None = None
    """For a withdrawal: the message's reason, or None if the step only wants to think again."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    outcome: JsonObject | None = None
    news: News | None = None
    """With no outcome: the reason why the gate did not let the effect through."""
    checked: bool = False
    """The gate ran, and found no event that the instance has not consumed."""
    slow: bool = False
    """It is still under way. An ordinary activity must wait for it."""
    copy: RecordCopy | None = None
    """Made after the effect, which may have changed the record."""


@cached(LRUCache(1024), key=lambda carrier: carrier.pin)
def definition_in(carrier: Launch | Upgrade) -> Definition:
    """Shared between instances, which is safe because a pin always names the same immutable value."""
    return Definition.model_validate(carrier.definition)
