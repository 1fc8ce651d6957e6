import asyncio

import pytest

from adapters.background import for_each


async def test_a_failure_is_raised_only_once_the_other_work_has_ended():
    done = []

    async def work(number):
        if number == 0:
            raise ConnectionError
        await asyncio.sleep(0.01)
        done.append(number)

    with pytest.raises(ConnectionError):
        await for_each(range(4), work, at_once=2)
    assert done == [1, 2, 3]
