"""The base of the WeCom adapter's own collections."""

from typing import ClassVar

from pymongo import IndexModel

from adapters.mongo.connection import Collection, Mongo
from adapters.services import Service, Services


class Store(Service):
    """It makes its indexes before its first write, so a deployment that never uses it has no such collection."""

    INDEXES: ClassVar[tuple[IndexModel, ...]]

    def __init__(self, services: Services, name: str, *, journaled: bool = True) -> None:
        self.collection = services.get(Mongo).own(name, journaled=journaled)
        self._has_indexes = False

    async def indexed(self) -> Collection:
        if not self._has_indexes:
            await self.collection.create_indexes(list(self.INDEXES))
            self._has_indexes = True
        return self.collection
