"""One of each client per process: made when first asked for, and closed together."""

from types import TracebackType
from typing import Self, cast

from adapters.settings import Settings


class Service:
    def __init__(self, services: Services) -> None:
        pass

    async def close(self) -> None:
        pass


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        """Replaced when a running process reloads its workspaces."""
        self._made: dict[type[Service], Service] = {}

    def get[ServiceT: Service](self, kind: type[ServiceT]) -> ServiceT:
        if kind not in self._made:
            self._made[kind] = kind(self)
        return cast(ServiceT, self._made[kind])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # A service is made after those that it asked for, so it closes before them.
        while self._made:
            await self._made.popitem()[1].close()
