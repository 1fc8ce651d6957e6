"""What the runner reports as it goes."""

from dataclasses import dataclass, field

from genjin.events import Event
from genjin.jsondata import JsonObject, to_text
from genjin.machine.outcomes import Outcome
from genjin.machine.state import Effect
from genjin.machine.trace import brief
from genjin.routing import Refusal
from genjin.simulator.entry import Entry


@dataclass(slots=True)
class Attempt:
    at: int
    instance: str
    step: str
    """A step of a called flow is `flow/step`."""
    effect: Effect
    arguments: JsonObject
    """With the trigger's employee and customer filled in."""
    outcome: Outcome
    confirmed_at: int | None = None

    @property
    def action(self) -> str:
        return self.effect.action


class Observer:
    def announced(self, at: int, kind: str, message: str) -> None:
        """Something happened outside any instance: a flow was published or paused, an outage began."""

    def stored(self, event: Event) -> None:
        pass

    def started(self, entry: Entry) -> None:
        pass

    def refused(self, at: int, event: Event, refusal: Refusal) -> None:
        pass

    def attempted(self, entry: Entry, attempt: Attempt) -> None:
        pass

    def withdrew(self, at: int, entry: Entry, effect: Effect) -> None:
        pass

    def rested(self, entry: Entry, trace: list[JsonObject]) -> None:
        """The instance waits, or has ended. `trace` is what it did since it last rested."""


@dataclass(slots=True)
class Record(Observer):
    """Keeps everything."""

    entries: list[Entry] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    withdrawals: list[JsonObject] = field(default_factory=list)
    withdrawn: dict[str, tuple[int, str | None]] = field(default_factory=dict)
    """For each effect's key: when it was withdrawn, and the reason with which its instance had ended."""
    refusals: list[JsonObject] = field(default_factory=list)
    timeline: list[JsonObject] = field(default_factory=list)
    """Every instance's trace lines, each with its `instance` and `entry`, among what happened outside them."""

    def announced(self, at: int, kind: str, message: str) -> None:
        self.timeline.append({"at": at, "kind": kind, "instance": None, "step": None, "message": message})

    def stored(self, event: Event) -> None:
        self.announced(event.stored, "stored", f"event {event.type} {to_text(brief(event.data))}")

    def started(self, entry: Entry) -> None:
        self.entries.append(entry)

    def refused(self, at: int, event: Event, refusal: Refusal) -> None:
        self.refusals.append({"at": at, "flow": refusal.flow, "reason": refusal.reason})
        self.announced(at, "notStarted", f"{refusal.flow} did not start ({refusal.reason}): {refusal.detail}")

    def attempted(self, entry: Entry, attempt: Attempt) -> None:
        self.attempts.append(attempt)

    def withdrew(self, at: int, entry: Entry, effect: Effect) -> None:
        step = entry.machine.place(effect)
        self.withdrawn[effect.key] = at, entry.machine.state.reason
        self.withdrawals.append({"at": at, "step": step, "instance": entry.id, "action": effect.action})

    def rested(self, entry: Entry, trace: list[JsonObject]) -> None:
        self.timeline += [{**line, "instance": entry.id, "entry": entry.number} for line in trace]
