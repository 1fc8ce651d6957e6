"""Named moments between two writes. The fault suite listens here to kill or freeze a process at exactly one."""

from collections.abc import Callable

listeners: list[Callable[[str, str | None], None]] = []


def checkpoint(name: str, subject: str | None) -> None:
    """`subject` says whose work it is: as a rule, the customer."""
    for listener in listeners:
        listener(name, subject)
