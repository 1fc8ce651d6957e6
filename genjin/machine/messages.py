"""What became of each message to a customer. The interpreter and the watcher of tasks both judge with `verdict`."""

from dataclasses import dataclass
from typing import Literal, get_args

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
