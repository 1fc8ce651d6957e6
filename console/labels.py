"""The words for the engine's codes."""

from console.editor.labels import EVENTS, STEPS
from console.language import Language, translatable, translations

STATUSES = {
    "running": translatable("Running"),
    "completed": translatable("Completed"),
    "voided": translatable("Voided"),
    "cancelled": translatable("Cancelled"),
    "superseded": translatable("Superseded"),
    "expired": translatable("Expired"),
    "failed": translatable("Failed"),
    "waiting": translatable("Waiting"),
    "delivered": translatable("Delivered"),
    "withdrawn": translatable("Withdrawn"),
    "unsent": translatable("Unsent"),
    "undelivered": translatable("Undelivered"),
    "skipped": translatable("Skipped"),
    "unknown": translatable("Unknown"),
}
"""Of instances, and of messages."""

PERIODS = {
    "today": translatable("Today"),
    "7d": translatable("Last 7 days"),
    "30d": translatable("Last 30 days"),
    "all": translatable("All time"),
}

LETTER_KINDS = {
    "message": translatable("Unreadable message"),
    "job": translatable("Failed job"),
    "event": translatable("Unrouted event"),
}

CHANGES = {
    "publish": translatable("Published"),
    "discard draft": translatable("Discarded a draft"),
    "rollback": translatable("Rolled back"),
    "upgrade": translatable("Upgraded instances"),
    "pause": translatable("Paused"),
    "resume": translatable("Resumed"),
    "enroll": translatable("Enrolled a list"),
    "run": translatable("Ran on schedule"),
    "cancel": translatable("Cancelled instances"),
    "retry": translatable("Retried instances"),
    "approve": translatable("Answered an approval"),
    "redrive": translatable("Redrove dead letters"),
    "discard": translatable("Discarded dead letters"),
    "read dead letter": translatable("Read a dead letter"),
    "recover": translatable("Recovered instances"),
    "opt out": translatable("Opted a customer out"),
    "opt in": translatable("Opted a customer in"),
    "erase": translatable("Erased a customer"),
    "import customers": translatable("Imported customers"),
    "export customers": translatable("Exported customers"),
    "create-link": translatable("Made a contact link"),
    "revoke token": translatable("Revoked a token"),
    "console-link": translatable("Made a sign-in link"),
    "end-sessions": translatable("Ended a person's sessions"),
}
"""The actions in the audit."""

WORK = {
    "check-list": translatable("Checking a list"),
    "enrol": translatable("Enrolling a list"),
    "upgrade": translatable("Upgrading instances"),
    "cancel": translatable("Cancelling instances"),
    "retry": translatable("Retrying instances"),
    "redrive": translatable("Redriving dead letters"),
    "discard": translatable("Discarding dead letters"),
}
"""The kinds of long work that have a page of their own."""

_TABLES = {
    "status": STATUSES,
    "period": PERIODS,
    "letter": LETTER_KINDS,
    "change": CHANGES,
    "work": WORK,
    "event": EVENTS,
    "step": {kind: name for kind, (name, _) in STEPS.items()},
}


def label(language: Language, code: str, table: str) -> str:
    """A code that the table lacks, such as a company's own event or action, stands for itself."""
    known = _TABLES[table].get(code)
    return translations(language).gettext(known) if known else code
