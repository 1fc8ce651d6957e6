"""What became of each message to a customer. The interpreter and the watcher of tasks both judge with `verdict`."""

from dataclasses import dataclass
from typing import Literal, get_args

from genjin.machine.outcomes import Accepted, Confirmed, Failed, Held, NotYet, Outcome, Queued, Skipped, Withdrawn

MessageStatus = Literal["waiting", "delivered", "withdrawn", "unsent", "undelivered", "skipped", "unknown"]
MESSAGE_STATUSES: tuple[MessageStatus, ...] = get_args(MessageStatus)

REASONS = {
    "paused": "the flow is paused",
    "sendWindow": "it is held until the send window opens",
    "message_cap": "it is held by the message cap",
    "retrying": "it is to be tried again",
    "gathering": "its task is being made",
    "employee": "the employee has not sent the task yet",
    "sent": "the employee sent the task",
    "accepted": "it was accepted, and nothing can confirm more",
    "voided": "the instance was voided",
    "cancelled": "the instance was cancelled",
    "superseded": "the instance was superseded",
    "expired": "the instance expired",
    "failed": "the instance failed",
    "branch": "another branch ended the step",
    "timeout": "the employee did not send the task in time",
    "wording": "the instance was upgraded, and the new wording could not be filled in",
    "optedOut": "the customer has opted out",
    "noConsent": "the customer has not agreed to chat archiving",
    "noCode": "WeCom gave no welcome code",
    "tooLate": "it was too late to send it",
    "alreadyWelcomed": "the customer had been welcomed already",
    "condition": "the step's condition was no longer true",
    "not_a_contact": "the customer is no longer the employee's contact",
    "mass_send_cap": "the customer has had all the mass messages that WeCom allows",
    "unknown": "it may or may not have gone out",
}
"""Each reason in words. Any other reason is the code of an error, and the message's `detail` has its words."""


@dataclass(slots=True, kw_only=True)
class Message:
    key: str
    """Its effect's key."""
    step: str
    customer_id: str | None
    """For a message to a group, the group's id."""
    employee_id: str | None
    text: str
    due_at: int
    """When it was first free to go. While it is held, when it will be."""
    status: MessageStatus = "waiting"
    reason: str = "gathering"
    detail: str | None = None
    sent_at: int | None = None

    def explanation(self) -> str:
        return REASONS.get(self.reason) or self.detail or self.reason


@dataclass(frozen=True, slots=True)
class Verdict:
    status: MessageStatus
    reason: str
    detail: str | None = None
    sent_at: int | None = None


def verdict(outcome: Outcome, now: int) -> Verdict:
    """What an outcome means for a message, if no further attempt follows it."""
    match outcome:
        case Held():
            return Verdict("waiting", outcome.reason)
        case Skipped():
            return Verdict("skipped", outcome.reason)
        case Queued():
            return Verdict("waiting", "gathering")
        case NotYet():
            return Verdict("waiting", "retrying", outcome.message)
        case Accepted(outstanding=True):
            return Verdict("waiting", "employee")
        case Accepted(result={"sent": False, "reason": str(reason)}):
            return Verdict("skipped", reason)
        case Accepted(result={"sent": None}):
            return Verdict("unknown", "unknown")
        case Accepted():
            return Verdict("delivered", "accepted", sent_at=outcome.at or now)
        case Confirmed():
            sent_at = outcome.result.get("sentAt") if isinstance(outcome.result, dict) else None
            return Verdict("delivered", "sent", sent_at=sent_at if isinstance(sent_at, int) and sent_at else now)
        case Withdrawn():
            return Verdict("unsent" if outcome.reason == "timeout" else "withdrawn", outcome.reason or "branch")
        case Failed(kind="permanent" | "retryable"):
            return Verdict("undelivered", outcome.code, outcome.message)
        case Failed():
            return Verdict("unknown", "unknown", outcome.message)
    return Verdict("unknown", "unknown")
