"""Hands out turns no faster than leaves half of a core free, however quick or busy the machine is."""

import random
import time
from collections.abc import Callable

_CORES = 0.5
_SHORTEST_TURN_S, _LONGEST_TURN_S = 0.005, 0.06
_MOST_OVERSPENT_S = 0.15
_LONGEST_WAIT_S = 5.0


class Pace:
    def __init__(
        self, wall: Callable[[], float] = time.monotonic, cpu: Callable[[], float] = time.process_time
    ) -> None:
        self._wall, self._cpu = wall, cpu
        self._balance = cpu() - _CORES * wall()
        self._overspent = self._next_turn = 0.0

    def wait_for(self, turns: int) -> float:
        """Books the next turns, and returns the seconds until the first."""
        now = self._wall()
        before, self._balance = self._balance, self._cpu() - _CORES * now
        self._overspent = min(max(self._overspent + self._balance - before, 0), _MOST_OVERSPENT_S)
        length = _SHORTEST_TURN_S + (_LONGEST_TURN_S - _SHORTEST_TURN_S) * self._overspent / _MOST_OVERSPENT_S
        wait = max(0, self._next_turn - now)
        if wait > _LONGEST_WAIT_S:
            # An activity times out if it waits longer, and those left over must not all go at once.
            return random.uniform(0, _LONGEST_WAIT_S)
        self._next_turn = now + wait + min(turns * length, _LONGEST_WAIT_S)
        return wait
