"""The gate's rules: whether an effect may go out now. The worker and the simulator both decide with these functions."""

from collections.abc import Sequence
from dataclasses import dataclass

from genjin.actions.catalog import traits
from genjin.events import CUSTOMER, key_text
from genjin.jsondata import JsonObject
from genjin.language.holds import MessageCap
from genjin.machine.outcomes import Held, Skipped
from genjin.machine.state import Effect

PAUSED, WINDOW, CAP = "paused", "sendWindow", "message_cap"
OPT_OUT = "optedOut"


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    """What the rules need to know of the world at this moment."""

    now: int
    zone: str
    paused: bool
    """Whether the instance's own flow, or its workspace, is paused."""
    opted_out: bool = False
    """Whether the effect's `addressed_customer` has opted out."""
    cap: MessageCap | None = None
    """The cap that this effect counts against, if it counts against one."""
    recent_sends: Sequence[int] = ()
    """When the capped customer's other messages went out."""


def hold(effect: Effect, facts: Facts) -> Held | Skipped | None:
    """Why the effect must wait or be left out, or None if it may go."""
    if facts.paused:
        return Held(PAUSED)
    if facts.opted_out:
        return Skipped(OPT_OUT)
    if not can_wait(effect):
        return None
    due_at = effect.message.due_at if effect.message else None
    if effect.window and (opens_at := effect.window.opens_at(facts.now, facts.zone, due_at=due_at)) > facts.now:
        return Held(WINDOW, opens_at)
    if facts.cap and (free_at := facts.cap.frees_at(facts.recent_sends, facts.now)) > facts.now:
        return Held(CAP, free_at)
    return None


def can_wait(effect: Effect) -> bool:
    """Whether the send window and the message cap apply."""
    action = traits(effect.action)
    return action.customer_message and not action.welcome and effect.arguments.get("transactional") is not True


def capped_customer(effect: Effect, trigger: JsonObject) -> str | None:
    """Whose cap the effect counts against."""
    return addressed_customer(effect, trigger) if can_wait(effect) else None


def addressed_customer(effect: Effect, trigger: JsonObject) -> str | None:
    """Whose opt-out stops the effect. Nobody's stops a transactional message, or one to a group."""
    given = effect.arguments
    if not traits(effect.action).customer_message or given.get("transactional") is True or given.get("groupId"):
        return None
    return key_text(given.get(CUSTOMER, trigger.get(CUSTOMER)))
