"""What a caller of the API, or a person in the console, may do."""

from collections.abc import Iterable
from enum import StrEnum


class Right(StrEnum):
    READ = "read"
    SEND_EVENTS = "send_events"
    CAN_MANAGE_WORKFLOW = "can_manage_workflow"
    MANAGE_AUTOMATION = "manage_automation"


_INCLUDES = {
    Right.READ: {Right.READ},
    Right.SEND_EVENTS: {Right.SEND_EVENTS},
    Right.CAN_MANAGE_WORKFLOW: {Right.CAN_MANAGE_WORKFLOW, Right.READ, Right.SEND_EVENTS},
    Right.MANAGE_AUTOMATION: set(Right),
}


def allows(granted: Iterable[Right], wanted: Right) -> bool:
    return any(wanted in _INCLUDES[right] for right in granted)
