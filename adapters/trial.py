"""A trial runs real CRM messages without reaching production.

The queue's name is what makes a deployment a trial, so a trial cannot be left consuming the real queue.
"""

from adapters.settings import Settings
from genjin.errors import PermanentError

QUEUE_PREFIX = "trial."
DATABASE_PREFIX = "trial"


def is_trial(settings: Settings) -> bool:
    return settings.queue.startswith(QUEUE_PREFIX)


def trial_queue(queue: str) -> str:
    return QUEUE_PREFIX + queue.removeprefix(QUEUE_PREFIX)


def require_trial_database(name: str) -> None:
    if not name.startswith(DATABASE_PREFIX):
        message = f"a trial works on a copy of the CRM's database whose name starts with {DATABASE_PREFIX}, not {name}"
        raise PermanentError("trial", message)
