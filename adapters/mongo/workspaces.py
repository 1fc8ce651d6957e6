"""Which workspaces there are. A CRM names workspaces that the settings do not list, so the stored data is asked."""

import asyncio

from adapters.mongo.connection import Mongo, long_operation
from adapters.services import Service, Services
from genjin.errors import NotFound


class Workspaces(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._own = services.get(Mongo).own

    async def with_instances(self) -> list[str]:
        return await self._own("instances").distinct("workspace")

    async def with_dead_letters(self) -> list[str]:
        return await self._own("dead_letters").distinct("workspace", {"status": "open"})

    async def in_use(self) -> list[str]:
        """Those that are in the settings, or have a flow, an instance, a job or an event. It reads the whole inbox.

        A dead letter does not count, since a message that could not be read may name anything.
        """
        with long_operation():
            found = await asyncio.gather(
                self.with_instances(), self._own("workspaces").distinct("_id"), self._own("inbox").distinct("workspace")
            )
        return sorted(set(self._services.settings.workspaces).union(*found))

    async def of_instance(self, instance: str) -> str:
        """An id begins with its workspace, but a long id is cut short, so the record is asked."""
        query = {"$or": [{"id": instance}, {"caselessId": {"$eq": instance, "$exists": True}}]}
        if found := await self._own("instances").find_one(query, {"workspace": True}):
            return str(found["workspace"])
        raise NotFound(f"this deployment has no instance {instance}")

    async def of_dead_letter(self, letter_id: str) -> str:
        if found := await self._own("dead_letters").find_one({"_id": letter_id}, {"workspace": True}):
            return str(found["workspace"])
        raise NotFound(f"this deployment has no open dead letter {letter_id}")
