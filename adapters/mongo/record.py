"""An instance's record: what can be read with no worker, and after Temporal has forgotten the workflow.

There is one for each entry. `transitions.py` has every way in which it changes.

    QUEUED ──► RUNNING ──► ENDING ──► CLOSED ──► PURGED
      ▲  ▲        │ ▲                   │
      │  │        ▼ │                   │
      │  └────── STUCK                  │
      └─────────────── retry ───────────┘
"""

from enum import Enum, auto
from functools import cached_property
from typing import Literal

from pydantic import Field

from adapters.lanes import Lane
from adapters.mongo.connection import STORED_FORMAT
from adapters.mongo.inbox import customer_of, employee_of
from adapters.mongo.stored import Stored
from genjin.events import Event
from genjin.jsondata import JsonObject, from_text, to_text
from genjin.language.definition import Definition
from genjin.machine.state import State, Status, load_state
from genjin.matching import Subscription
from genjin.routing import LastEntry


class Stage(Enum):
    QUEUED = auto()
    """It waits for a workflow to be started, or for that workflow's first save."""
    RUNNING = auto()
    STUCK = auto()
    """It cannot move until somebody acts. Its `problem` says why."""
    ENDING = auto()
    """It has its final status, so the gate refuses it. Its workflow is still withdrawing what it sent."""
    CLOSED = auto()
    PURGED = auto()
    """Its ledger is past retention, so it can never be retried."""


class Problem(Stored):
    kind: Literal["lost", "failing", "behind"]
    """
    lost     Temporal has no running workflow for it. A new one can go on from the saved state.
    failing  The same piece of work fails every time. Its workflow keeps trying.
    behind   Its workflow has ended, and the record does not know how. A new one could send a message again.
    """
    since: int
    detail: str


class TracePart(Stored):
    revision: int
    lines: str


class RecordStatus(Stored):
    """The part of a record that the gate reads."""

    status: Status
    reason: str | None = None
    open: bool = False
    """True until the workflow has done its last withdrawal."""
    revision: int
    """Counts the saves, so that a workflow which is behind cannot overwrite a later state."""
    lock: str | None = None
    upgrades: int = 0
    """How often it was moved to another version."""
    problem: Problem | None = None


class Record(RecordStatus):
    ref: str = Field(alias="_id")
    format: int
    id: str
    entry: int
    caseless_id: str | None = None
    caseless_entry: int | None = None
    """With `caseless_id` it is unique, so that two spellings of one employee cannot both enter."""
    workspace: str
    kind: Literal["flow", "job"]
    flow: str
    version: int
    pins: list[tuple[str, int]] = Field(default_factory=list)
    """The version of each flow that it can call."""
    upgraded_by: str | None = None
    lane: Lane
    zone: str
    key: list[tuple[str, str]] = Field(default_factory=list)
    customer: str | None = None
    employee: str | None = None
    priority: int | None = None
    listens: list[int] = Field(default_factory=list)
    trigger_json: str | None = Field(default=None, alias="trigger")
    private: bytes | None = None
    """The trigger's private part, sealed."""
    traceparent: str | None = None

    started_at: int
    """When its trigger happened."""
    created_at: int
    ended_at: int | None = None
    error: JsonObject | None = None
    state_json: str | None = Field(default=None, alias="state")
    step: str | None = None
    step_entered_at: int | None = None
    next_timer_at: int | None = None
    waiting: list[JsonObject] = Field(default_factory=list)
    resting: bool = False
    moves_at: int | None = None
    """In a flow with batches: from when it may have a message to add to one."""
    trace: list[TracePart] = Field(default_factory=list)
    """The newest parts, kept here so that state and trace are saved in one atomic write."""
    spilled: bool = False
    """Older parts of the trace are in a collection of their own."""

    launch: int
    """Counts the workflows that were asked for."""
    relaunched_at_revision: int | None = None
    queue: Lane | None = None
    due: int | None = None
    tries: int = 0
    purged: bool = False

    @classmethod
    def new(
        cls,
        workspace: str,
        instance: str,
        ref: str,
        definition: Definition,
        trigger: Event,
        *,
        lane: Lane,
        zone: str,
        now: int,
        **more: object,
    ) -> Record:
        subscription = Subscription.of(workspace, definition, trigger, ref)
        fields = {
            "ref": ref,
            "format": STORED_FORMAT,
            "id": instance,
            "entry": 1,
            "workspace": workspace,
            "kind": "job" if definition.job else "flow",
            "flow": definition.flow.name,
            "version": definition.flow.version,
            "pins": [(name, flow.version) for name, flow in definition.subflows.items()],
            "lane": lane,
            "zone": zone,
            "customer": customer_of(trigger),
            "employee": employee_of(trigger),
            "listens": subscription.match_keys() if subscription else [],
            "trigger_json": to_text(trigger.public()),
            "status": "running",
            "open": True,
            "started_at": trigger.time,
            "created_at": now,
            "revision": 0,
            "launch": 1,
            "queue": lane,
            "due": now,
            "moves_at": now if any(flow.batch for flow in definition.flows.values()) else None,
        }
        return cls.model_validate(fields | more)

    def following(self, latest: Record) -> Record:
        """This new record as the entry after `latest`. An instance keeps the id that its first entry had."""
        number = latest.caseless_entry + 1 if latest.caseless_entry else self.caseless_entry
        return self.model_copy(update={"id": latest.id, "entry": latest.entry + 1, "caseless_entry": number})

    def as_last_entry(self) -> LastEntry:
        return LastEntry(live=self.open, started_at=self.started_at, cancelled=self.status == "cancelled")

    @property
    def stage(self) -> Stage:
        if not self.open:
            return Stage.PURGED if self.purged else Stage.CLOSED
        if self.status != "running":
            return Stage.ENDING
        if self.problem:
            return Stage.STUCK
        return Stage.QUEUED if self.queue else Stage.RUNNING

    @property
    def launch_name(self) -> str:
        """In the workflow's memo: which entry a run belongs to, and which time that entry was started."""
        return f"{self.ref}/{self.launch}"

    @cached_property
    def trigger(self) -> Event:
        """Without its private part. Retention deletes it in the end, so check `trigger_json` on an old record."""
        assert self.trigger_json
        return Event(**from_text(self.trigger_json))

    def state(self) -> State | None:
        """None until the first save, and after retention."""
        return load_state(self.state_json) if self.state_json else None

    def subscription(self, definition: Definition) -> Subscription | None:
        return Subscription.of(self.workspace, definition, self.trigger, self.ref)
