"""The log record and the counter that tell whoever is on call about a new dead letter."""

from typing import get_args

import structlog
from prometheus_client import Counter

from adapters.mongo.filters import LetterKind

log = structlog.get_logger()

_ADDED = Counter("genjin_dead_letters_added", "Dead letters that this process has added", ["kind"])
_LONGEST_REASON = 300


def count_from_zero() -> None:
    """Prometheus sees no increase in a series that first appears with the value 1."""
    for kind in get_args(LetterKind):
        _ADDED.labels(kind)


def signal_added(letter_id: str, workspace: str, kind: LetterKind, reason: str, **details: object) -> None:
    _ADDED.labels(kind).inc()
    log.warning(
        "dead_letter.added", id=letter_id, workspace=workspace, kind=kind, reason=reason[:_LONGEST_REASON], **details
    )
