"""Who was put on the list for which flow and campaign. The inbox forgets an event's id in time, and these stay."""

from collections.abc import Mapping, Sequence

from pymongo import UpdateOne

from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.services import Service, Services


class Enrolments(Service):
    def __init__(self, services: Services) -> None:
        self._collection = services.get(Mongo).own("enrolments")

    async def attempts(self, marks: Sequence[str]) -> dict[str, int]:
        """For each mark that is known: how many of its enrolments the router refused."""
        found = await self._collection.find({"_id": {"$in": marks}}, batch_size=len(marks) + 1).to_list()
        return {document["_id"]: document["attempt"] for document in found}

    async def remember(self, workspace: str, flow: str, attempts: Mapping[str, int]) -> None:
        about = {"format": STORED_FORMAT, "workspace": workspace, "flow": flow}
        operations = [
            UpdateOne({"_id": mark}, {"$max": {"attempt": attempt}, "$setOnInsert": about}, upsert=True)
            for mark, attempt in attempts.items()
        ]
        await self._collection.bulk_write(operations, ordered=False)
