"""The English for the codes and values in results. The lines of a trace are worded in `genjin/machine/trace.py`."""

from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from engine.results import to_the_second
from genjin.jsondata import JsonObject, to_text
from genjin.machine.messages import REASONS
from genjin.machine.trace import describe

if TYPE_CHECKING:
    from engine.reports.why import NotStarted, Received

REFUSALS = {
    "key": "the event lacked a field of the instance's key",
    "when": "the trigger's condition was false",
    "error": "the trigger's condition could not be evaluated",
    "running": "already in the flow",
    "reenter": "had been in the flow, and may not enter again",
    "rollout": "outside the rollout",
    "exclusive": "in another flow of the same group",
    "paused": "the flow was paused",
}
"""Why a trigger started nothing."""

OBSTACLES = {
    "alreadyEnded": "it has already ended as {status}",
    "changedMeanwhile": "it changed meanwhile",
    "notRetryable": "it is {status}, and only a failed or expired instance can be retried",
    "stillWithdrawing": "it is still withdrawing what it sent: try again in a moment",
    "ledgerPurged": "its ledger is past retention, so a retry could repeat a message",
    "inboxPurged": "it ended before the oldest event that the inbox keeps, so it may have missed a void",
    "enteredAgain": "it has entered again since",
    "unknownMessage": "the message of {step} may have gone out, and genjin never sends one twice",
    "groupTaken": "{instance} is now running in its exclusion group",
    "groupJustTaken": "another instance has just taken its exclusion group",
    "behind": "{detail}: run `genjin recover`",
    "failing": "{detail}: its workflow keeps trying by itself",
    "recordGone": "its job's record is gone",
    "unreadable": "{detail}",
}
"""Why an instance or a dead letter could not be changed."""

_SOURCES = {
    "wecom": "WeCom",
    "kf": "WeCom customer service",
    "gateway": "the gateway",
    "api": "the API",
    "queue": "the queue",
    "operator": "an operator",
    "flow": "a flow",
}
_ROUTING = {
    "unrouted": "not routed yet: it is waiting for a worker",
    "deadLetter": "routing failed: see `genjin dead-letters list`",
    "unused": "no flow has acted on it",
}


def message_reason(reason: str, detail: str | None) -> str:
    return REASONS.get(reason) or detail or reason


def stuck(detail: str) -> str:
    return f"stuck: {detail}"


def received(line: Received) -> str:
    source = _SOURCES.get(line.source, line.source)
    arrival = f"put on the list for {line.enrolled_in}" if line.enrolled_in else f"{line.type} came from {source}"
    parts = [arrival + _values({name: value for name, value in line.data.items() if name != "customerId"})]
    if line.came_late:
        parts.append(f"it happened at {to_the_second(line.time)}")
    if line.too_early_for:
        parts.append(f"passed over as too early by {', '.join(line.too_early_for)}, whose trigger happened after it")
    if line.unknown_aliases:
        aliases = " or the ".join(f"{name} {value}" for name, value in line.unknown_aliases.items())
        parts.append(f"no customer had the {aliases} at that time, so the event got no customerId")
    if line.routing in _ROUTING:
        parts.append(_ROUTING[line.routing])
    return "; ".join(parts)


def not_started(line: NotStarted) -> str:
    return f"did not start: {line.detail}{_values(line.values)}"


def in_timeline(line: JsonObject, zone: ZoneInfo) -> str:
    """A trace line among a customer's events. Those have lines of their own, so their data is not repeated."""
    if line["kind"] == "started":
        return f"started on version {line['version']}"
    if line["kind"] == "event":
        return f"saw {line['type']}"
    if line.get("error", {}).get("kind") == "unknown":
        return f"{describe(line, zone)}; it may or may not have gone out, and genjin does not repeat it"
    return describe(line, zone)


def _values(values: JsonObject) -> str:
    return f" ({', '.join(f'{name}={to_text(value)}' for name, value in values.items())})" if values else ""
