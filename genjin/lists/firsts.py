"""Keeps the first item that was given for each key, which is how repeats in a list are found."""

from collections.abc import Sequence


class Firsts[ItemT]:
    """In memory. A key is made of texts, whole numbers, None and tuples."""

    def __init__(self) -> None:
        self._items: dict[object, ItemT] = {}

    def keep(self, key: object, item: ItemT) -> ItemT:
        """Returns `item` itself if the key is new, and otherwise the earlier item."""
        return self._items.setdefault(key, item)

    def in_order(self) -> Sequence[ItemT]:
        return list(self._items.values())
