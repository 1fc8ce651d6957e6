from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from adapters.scratch import Scratch
from genjin.lists.firsts import Firsts

_PARTS = st.sampled_from([1, "1", "'", "张", "\0", "\ud800", None, "None"])


@given(st.lists(_PARTS | st.tuples(_PARTS, _PARTS), max_size=30), st.slices(30))
def test_on_disk_it_keeps_the_same_items_as_in_memory(keys, part):
    with closing(Scratch()) as scratch:
        on_disk, in_memory = scratch.firsts(), Firsts()
        scratch.firsts().keep(1, "of another table")
        for number, key in enumerate(keys):
            item = {"line": number}
            kept, expected = on_disk.keep(key, item), in_memory.keep(key, item)
            assert (kept, kept is item) == (expected, expected is item)
        assert list(on_disk.in_order()) == in_memory.in_order()
        assert on_disk.in_order()[part] == in_memory.in_order()[part]
