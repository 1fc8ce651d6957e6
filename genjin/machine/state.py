"""An instance's whole state. It is plain JSON, so it can be stored, carried into a new run and resumed."""

import functools
from dataclasses import dataclass, field
from typing import Literal, get_args

from pydantic import TypeAdapter

from genjin.durations import MINUTE
from genjin.events import Event
from genjin.jsondata import JsonObject
from genjin.language.holds import SendWindow
from genjin.machine.messages import Message

STATE_FORMAT = 2
"""Format 2 only adds fields with defaults, so a state of format 1 opens as it is."""

LONGEST_CHAIN = 50

Status = Literal["running", "completed", "voided", "superseded", "expired", "failed", "cancelled"]
STATUSES: tuple[Status, ...] = get_args(Status)
Phase = Literal["entering", "sleeping", "listening", "ready", "acting", "held", "confirming", "joining", "stuck"]

# MongoDB stamps an event's position just before it commits, so a later position can be seen first.
# A position is seconds << 32 plus a counter; ids are remembered for this long, within these bounds.
_LATE_COMMIT = 10 << 32
_FEWEST_REMEMBERED = 100
_MOST_REMEMBERED = 1000


@dataclass(slots=True, kw_only=True)
class Cursor:
    """Which stored events the instance has consumed: all up to `floor`, and those in `seen`."""

    floor: int = 0
    seen: dict[str, int] = field(default_factory=dict)

    def has(self, event: Event) -> bool:
        return event.id in self.seen or 0 < event.position <= self.floor

    def add(self, event: Event) -> None:
        self.seen[event.id] = event.position
        while len(self.seen) > _FEWEST_REMEMBERED:
            oldest, position = next(iter(self.seen.items()))
            if len(self.seen) <= _MOST_REMEMBERED and position > event.position - _LATE_COMMIT:
                break
            self.floor = max(self.floor, position)
            del self.seen[oldest]


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    """What last moved a thread on: an event or a timer. An event that the thread emits takes its time."""

    time: int
    events: tuple[tuple[str, str], ...] = ()
    """The type and id of each event that led here in quick succession, oldest first."""

    @classmethod
    def of(cls, event: Event, *, not_before: int = 0) -> Cause:
        chain = (*((kind, event_id) for kind, event_id in event.causes), (event.type, event.id))
        return cls(time=max(event.time, not_before), events=chain[-LONGEST_CHAIN:])

    def after_waiting(self, until: int) -> Cause:
        return Cause(time=max(until, self.time), events=self.events if until - self.time < MINUTE else ())


@dataclass(slots=True, kw_only=True)
class Thread:
    """A place in the flow: the main line, a parallel branch or a called flow."""

    id: int
    flow: str
    step: str
    parent: int | None = None
    ctx: JsonObject | None = None
    """A branch has none, and shares its parent's."""
    phase: Phase = "entering"
    entered_at: int = 0
    waiting_for: str | None = None
    wake_at: int | None = None
    slept_at: int = 0

    # Events are numbered as they are applied. `position` is how many the thread has lived through: it stands
    # still during an action, so that a loop which is behind on its events loses none of them.
    position: int = 0
    mark: int = 0
    previous_mark: int = 0
    passed: dict[str, int] = field(default_factory=dict)
    """Each step entered, with the instance's count of waits at the time."""
    condition_read: JsonObject | None = None

    effect_key: str | None = None
    failures: int = 0
    checks: int = 0
    held_since: int | None = None
    held_by: str | None = None
    held_until: int | None = None
    cause: Cause | None = None
    due_at: int = 0
    """When it would have got here if genjin took no time. Messages with the same `due_at` fall due together."""
    next_due_at: int = 0
    """What `due_at` will be when its timer fires."""


@dataclass(slots=True, kw_only=True)
class MessageFacts:
    """What an effect that writes to a customer carries beside its arguments."""

    due_at: int
    batched: bool
    wording: str
    """A fingerprint of the step's `with`, which changes when the instance is upgraded to another wording."""
    context: JsonObject
    """The values of ctx that the wording read, so that a new wording says the same things."""
    step_waits: bool
    """Whether the flow has anything to do once the task is made. If not, it is not woken for that."""


@dataclass(slots=True, kw_only=True)
class Effect:
    """One attempt at an action, from the request until nothing more can come of it."""

    key: str
    serial: int
    """Grows with every request of the instance, so the ledger can tell a new attempt from a re-run."""
    flow: str
    step: str
    action: str
    arguments: JsonObject
    attempt: int
    timeout: int
    saves: bool
    window: SendWindow | None = None
    thread: int | None = None
    """The thread that waits for it."""
    phase: Literal["performing", "queued", "watching", "closing"] = "performing"
    """One that is `closing` before it was accepted is only being taken out of the queue for a task."""
    unwanted: bool = False
    recalled: bool = False
    """Its step would now ask for something else, so it is taken back if its task has not been made."""
    outstanding: bool = False
    accepted_at: int = 0
    answer: str | None = None
    cause: Cause | None = None
    """Given to an action that raises an event."""
    reported: bool = False
    """The instance is woken when something comes of it."""
    message: MessageFacts | None = None

    @property
    def is_accepted(self) -> bool:
        return self.phase != "performing" and (self.outstanding or not self.reported)

    @property
    def deadline(self) -> int:
        return self.accepted_at + self.timeout


@dataclass(slots=True, kw_only=True)
class KeptEvent:
    """An event that a later `waitFor` may still count."""

    number: int
    size: int
    event: Event


@dataclass(slots=True, kw_only=True)
class State:
    format: int = STATE_FORMAT
    ref: str
    key: dict[str, str]
    zone: str
    trigger: Event
    status: Status = "running"
    reason: str | None = None
    ended_at: int | None = None
    error: JsonObject | None = None
    step: str | None = None
    """Where it is, or where it ended."""
    step_entered_at: int | None = None
    ctx: JsonObject = field(default_factory=dict)
    threads: list[Thread] = field(default_factory=list)
    effects: dict[str, Effect] = field(default_factory=dict)
    cursor: Cursor = field(default_factory=Cursor)
    kept: list[KeptEvent] = field(default_factory=list)
    kept_bytes: int = 0
    applied: int = 0
    waits: int = 0
    attempts: int = 0
    forks: int = 0
    visits: dict[str, int] = field(default_factory=dict)
    error_step: str | None = None
    reached: dict[str, int] = field(default_factory=dict)
    """How often each step ran, for the funnel. A step of a called flow is `flow/step`."""
    splits: dict[str, str] = field(default_factory=dict)
    messages: dict[str, Message] = field(default_factory=dict)
    """Those that wait, and the latest of the others."""
    missed: str | None = None
    """Which message did not arrive, and why. Of several, the first."""
    upgrades: int = 0


@functools.cache
def _adapter() -> TypeAdapter[State]:
    return TypeAdapter(State)


def dump_state(state: State) -> str:
    return _adapter().dump_json(state, by_alias=True).decode()


def load_state(text: str) -> State:
    return _adapter().validate_json(text)
