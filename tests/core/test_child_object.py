import os
from contextlib import closing
from functools import partial

import pytest

from adapters.child_object import ChildObject
from genjin.errors import Unavailable


async def test_the_object_keeps_its_state_and_its_errors_reach_the_caller():
    with closing(ChildObject(partial(list, [1]))) as child:
        await child.call(list.append, 2)
        with pytest.raises(ValueError, match="not in list"):
            await child.call(list.index, 3)
        assert await child.call(list.copy) == [1, 2]


async def test_a_child_that_dies_gives_an_error_and_no_wait():
    with closing(ChildObject(int)) as child, pytest.raises(Unavailable, match="child process stopped"):
        await child.call(os._exit)
