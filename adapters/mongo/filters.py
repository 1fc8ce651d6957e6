"""What a person can choose instances and dead letters by."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class InstanceFilter:
    """`since` and `until` bound when it was created."""

    id: str | None = None
    flow: str | None = None
    version: int | None = None
    status: str | None = None
    step: str | None = None
    customer: str | None = None
    since: int | None = None
    until: int | None = None
    jobs: bool = False
    unknown: bool = False
    """Only those with a message that may or may not have gone out."""
    stuck: bool = False
    """Only those that cannot move until somebody acts."""


@dataclass(frozen=True, kw_only=True)
class LetterFilter:
    id: str | None = None
    kind: str | None = None
    """message (it could not be read), job (it failed for good) or event (it could not be routed)."""
    type: str | None = None
    since: int | None = None
    until: int | None = None
