import pytest

from adapters.pace import Pace


class Machine:
    def __init__(self):
        self.now = self.used = 0.0
        self.pace = Pace(lambda: self.now, lambda: self.used)

    def work(self, seconds, *, turn_costs, other_cores):
        """One turn after another. Returns the turns a second, and the cores used."""
        turns = 0
        while self.now < seconds:
            wait = self.pace.wait_for(1)
            self.now, self.used, turns = self.now + wait, self.used + turn_costs + other_cores * wait, turns + 1
        return turns / self.now, self.used / self.now


@pytest.mark.parametrize("turn_costs, other_cores", [(0.004, 0), (0.004, 0.3), (0.008, 0.3)])
def test_turns_take_what_is_left_of_half_a_core(turn_costs, other_cores):
    _, cores = Machine().work(60, turn_costs=turn_costs, other_cores=other_cores)
    assert cores == pytest.approx(0.5, abs=0.02)


def test_turns_never_stop_however_busy_the_process_is():
    rate, _ = Machine().work(60, turn_costs=0.004, other_cores=1)
    assert 15 < rate < 20


def test_a_crowd_is_spread_out_and_none_waits_over_five_seconds():
    pace = Machine().pace
    waits = [pace.wait_for(7) for _ in range(400)]
    assert len(set(waits)) == len(waits)
    assert max(waits) <= 5
