"""Every way in which an instance's record changes. Each is one atomic write, made only if its condition holds."""

from dataclasses import dataclass, field

from adapters.lanes import Lane
from adapters.mongo import leases
from adapters.mongo.connection import Document
from adapters.mongo.record import Problem, Record
from genjin.durations import HOUR, SECOND
from genjin.jsondata import JsonObject, to_text
from genjin.machine.payloads import Progress
from genjin.machine.state import State, Status, dump_state

_OVERDUE_AFTER = 30 * SECOND
_ROUTINE_CHECK = 24 * HOUR
_ONLY_WHILE_OPEN = ("open", "listens", "paused", "nextTimerAt", "waiting", "wake", "problem", "movesAt", *leases.FIELDS)


@dataclass(frozen=True, slots=True, kw_only=True)
class Transition:
    only_if: Document
    values: Document = field(default_factory=dict)
    unset: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    """Fields that grow by one."""
    trace_part: Document | None = None

    def update(self) -> Document:
        operators = {
            "$set": self.values,
            "$unset": dict.fromkeys(self.unset, ""),
            "$inc": dict.fromkeys(self.counts, 1),
            "$push": {"trace": self.trace_part} if self.trace_part else None,
        }
        return {name: fields for name, fields in operators.items() if fields}


def postpone_start(until: int) -> Transition:
    return Transition(only_if={"queue": {"$exists": True}}, values={"due": until})


def confirm_start(record: Record, now: int) -> Transition:
    """Its workflow turned out to be running already."""
    only_if = {"launch": record.launch, "queue": {"$exists": True}}
    return Transition(only_if=only_if, values={"checkAt": now + _OVERDUE_AFTER}, unset=leases.FIELDS)


def save(progress: Progress, now: int, *, with_ending: bool) -> Transition:
    """An ending is written only over `running`, so one that was set from outside is never replaced."""
    revision = progress.saved.revision
    only_if: Document = {"open": True, "revision": {"$lt": revision}}
    values: Document = {
        "revision": revision,
        "state": progress.saved.state,
        "step": progress.step,
        "stepEnteredAt": progress.step_entered_at,
        "reached": progress.reached,
        "splits": progress.splits,
    }
    unset: tuple[str, ...] = _ONLY_WHILE_OPEN if progress.finished else (*leases.FIELDS, "problem")
    optional = {"alsoAt": progress.also_at, "movesAt": progress.moves_at, "nextDueAt": progress.next_due_at}
    values |= {name: value for name, value in optional.items() if value}
    unset += tuple(name for name, value in optional.items() if not value and name not in unset)
    if with_ending:
        only_if["status"] = "running"
        values |= {"status": progress.status, "reason": progress.reason, "endedAt": progress.ended_at}
        values |= {"error": progress.error} if progress.error else {}
    if progress.finished:
        values["purge"] = "ledger"
    else:
        values |= {
            "nextTimerAt": progress.next_timer_at,
            "waiting": progress.waiting,
            "paused": progress.paused,
            "resting": progress.resting,
            "checkAt": _next_check(progress, now),
        }
    part = {"revision": revision, "lines": progress.trace} if progress.trace != "[]" else None
    return Transition(only_if=only_if, values=values, unset=unset, trace_part=part)


def stop(status: Status, reason: str, now: int, *, lane: Lane = "live", launch: int | None = None) -> Transition:
    """End it from outside. The gate refuses it from now on, and its workflow is woken to withdraw what it sent."""
    values = {"status": status, "reason": reason, "endedAt": now, "checkAt": now + _OVERDUE_AFTER}
    return Transition(
        only_if={"status": "running"} | ({"launch": launch} if launch else {}),
        values=values | request_wake(status, now, lane=lane).values,
    )


def request_wake(why: str, now: int, *, lane: Lane) -> Transition:
    return Transition(only_if={"open": True}, values={"wake": {"queue": lane, "due": now, "why": why}})


def release_from_pause(now: int) -> Transition:
    """If the flow is paused again before it wakes, its next save says so."""
    wake = request_wake("resumed", now, lane="bulk")
    return Transition(
        only_if={"paused": True}, values=wake.values | {"paused": False, "resting": False, "movesAt": now}
    )


def upgrade(old: int, new: int, pins: list[tuple[str, int]], by: str, now: int) -> Transition:
    """From now on its gate refuses every effect that was made from the old version."""
    values = {"version": new, "pins": pins, "upgradedBy": by, "movesAt": now}
    wake = request_wake("upgraded", now, lane="bulk")
    return Transition(only_if={"status": "running", "version": old}, values=values | wake.values, counts=("upgrades",))


def close(record: Record) -> Transition:
    """It has ended, and its workflow is gone, so nothing else will close it."""
    only_if = {"open": True, "status": {"$ne": "running"}, "launch": record.launch}
    return Transition(only_if=only_if, values={"purge": "ledger"}, unset=_ONLY_WHILE_OPEN)


def check_again(record: Record, now: int) -> Transition:
    """Its workflow is there, so the reconciler need not ask again until it should have saved."""
    return Transition(
        only_if={"revision": record.revision, "status": record.status},
        values={"checkAt": _next_check(record, now)},
        unset=("problem",) if record.problem and record.problem.kind == "lost" else (),
    )


def check_much_later(now: int) -> Transition:
    """It is known to be stuck."""
    return Transition(only_if={"problem.kind": {"$exists": True}}, values={"checkAt": now + _ROUTINE_CHECK})


def check_now(now: int) -> Transition:
    return Transition(only_if={"open": True, "queue": {"$exists": False}}, values={"checkAt": now})


def get_stuck(problem: Problem, *, as_seen: Record | None = None) -> Transition:
    unchanged = {"launch": as_seen.launch, "revision": as_seen.revision} if as_seen else {}
    values = {"problem": problem.to_document(), "checkAt": problem.since + _ROUTINE_CHECK}
    return Transition(only_if={"open": True, "problem.kind": {"$ne": problem.kind}, **unchanged}, values=values)


def come_unstuck() -> Transition:
    return Transition(only_if={"problem.kind": "failing"}, unset=("problem",))


def relaunch(record: Record, now: int, *, queue: Lane | None = None) -> Transition:
    """Ask for a new workflow, which goes on from the saved state with the same deadlines."""
    return Transition(
        only_if={"open": True, "launch": record.launch, "revision": record.revision},
        values=_queued(record, queue or record.lane, now) | {"relaunchedAtRevision": record.revision},
        unset=("problem", "tries"),
    )


def retry(
    record: Record, state: State, trace: list[JsonObject], listens: list[int], lane: Lane, now: int
) -> Transition:
    """Open a failed or expired instance again, with the state that the interpreter made for that."""
    revision = record.revision + 1
    values = {"open": True, "status": "running", "revision": revision, "state": dump_state(state), "lane": lane}
    return Transition(
        only_if={"open": None, "purged": None, "launch": record.launch, "revision": record.revision},
        values=values | _queued(record, lane, now) | ({"listens": listens} if listens else {}),
        unset=("reason", "endedAt", "error", "purge", "tries"),
        trace_part={"revision": revision, "lines": to_text(trace)},
    )


def catch_up_launch(launch: int) -> Transition:
    """It was retried or relaunched after the copy from which the database was restored."""
    return Transition(
        only_if={"launch": {"$lt": launch}},
        values={"launch": launch, "open": True, "status": "running"},
        unset=("reason", "endedAt", "error", "purge"),
    )


def purge_ledger(ended_before: int) -> Transition:
    """Made before the ledger is deleted, since an instance that has lost its ledger must never be retried."""
    return Transition(only_if={"purge": "ledger", "endedAt": {"$lt": ended_before}}, values={"purged": True})


def await_trace_purge() -> Transition:
    return Transition(only_if={"purged": True}, values={"purge": "trace"})


def purge_trace() -> Transition:
    """The rest of the record stays, so that `reenter: never` holds for good."""
    return Transition(only_if={"purge": "trace"}, unset=("purge", "trace", "spilled", "state", "trigger", "private"))


def _queued(record: Record, queue: Lane, now: int) -> Document:
    return {"launch": record.launch + 1, "queue": queue, "due": now, "resting": False, "movesAt": now}


def _next_check(saved: Progress | Record, now: int) -> int:
    """When the reconciler should ask whether the workflow is still there, unless it has saved again by then."""
    if not saved.resting or saved.status != "running":
        return now + _OVERDUE_AFTER
    # One with no timer waits to be woken, as a batch's members do. Waking it shows whether its workflow is there.
    routine = now + _ROUTINE_CHECK
    return min(max(saved.next_timer_at or routine, now) + _OVERDUE_AFTER, routine)
