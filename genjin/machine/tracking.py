"""Keeps the status of each of an instance's messages in its state."""

from dataclasses import replace
from typing import TYPE_CHECKING

from genjin.actions.catalog import traits
from genjin.events import CUSTOMER, EMPLOYEE, key_text
from genjin.machine.messages import Message, Verdict
from genjin.machine.state import Effect, Thread

if TYPE_CHECKING:
    from genjin.machine.threads import Threads

_MOST_KEPT = 20
_LONGEST_TEXT = 4000
# With these the flow itself chose not to send, so nothing went missing.
_CHOSEN = ("condition", "branch")


def track(machine: Threads, effect: Effect, verdict: Verdict, *, due_at: int | None = None) -> None:
    """Does nothing for an effect that is no customer message."""
    if not traits(effect.action).customer_message:
        return
    given = machine.state.trigger.data | effect.arguments
    text = effect.arguments.get("text")
    message = Message(
        key=effect.key,
        step=machine.place(effect),
        customer_id=key_text(effect.arguments.get("groupId")) or key_text(given.get(CUSTOMER)),
        employee_id=key_text(given.get(EMPLOYEE)),
        text=text[:_LONGEST_TEXT] if isinstance(text, str) else "",
        due_at=due_at or (effect.message.due_at if effect.message else effect.accepted_at),
    )
    _keep(machine, message, verdict)


def abandon(machine: Threads, thread: Thread, verdict: Verdict) -> None:
    """The thread leaves its step. If its message was held, or was to be tried again, it will never go."""
    message = machine.state.messages.get(thread.effect_key or "")
    if message and message.status == "waiting" and message.key not in machine.state.effects:
        _keep(machine, message, verdict)


def why_unwanted(machine: Threads) -> str:
    return "branch" if machine.running else machine.state.status


def _keep(machine: Threads, known: Message, verdict: Verdict) -> None:
    message = replace(
        known, status=verdict.status, reason=verdict.reason, detail=verdict.detail, sent_at=verdict.sent_at
    )
    state = machine.state
    state.messages[message.key] = machine.changed_messages[message.key] = message
    if message.status not in ("waiting", "delivered") and message.reason not in _CHOSEN and state.missed is None:
        arrival = "may not have arrived" if message.status == "unknown" else "did not arrive"
        cause = message.detail if message.status == "unknown" and message.detail else message.explanation()
        state.missed = f"the message of {message.step} {arrival}: {cause}"
    if len(state.messages) > _MOST_KEPT and (
        old := next((m for m in state.messages.values() if m.status != "waiting"), None)
    ):
        del state.messages[old.key]
