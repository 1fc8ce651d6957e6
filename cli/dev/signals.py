"""Ctrl-C, SIGTERM and a closed terminal all mean: stop, cleanly."""

import signal
from types import FrameType
from typing import Self


class StopRequest:
    """While entered, the first signal raises KeyboardInterrupt. Later ones leave the clean-up to finish."""

    def __init__(self) -> None:
        self._asked = False

    def check(self) -> None:
        """Python drops an exception that is raised inside a finaliser, so a long loop must call this as well."""
        if self._asked:
            raise KeyboardInterrupt

    def __enter__(self) -> Self:
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        self._previous = {number: signal.signal(number, self._interrupt) for number in numbers}
        return self

    def __exit__(self, *exc_info: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if not self._asked:
            self._asked = True
            raise KeyboardInterrupt
