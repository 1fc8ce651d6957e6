"""The core: events, the flow language, the interpreter and routing. It does no I/O.

The names here are all that an action of your own needs to import.
"""

from genjin.actions.custom import ActionCall, action
from genjin.errors import PermanentError, RetryableError, UnknownOutcome

__all__ = ["ActionCall", "PermanentError", "RetryableError", "UnknownOutcome", "action"]
