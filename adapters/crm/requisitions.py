"""The sweep: requisitions that have sat on their group's last stage are archived, or moved if they are important."""

from datetime import UTC, datetime, timedelta

from pymongo import UpdateMany

from adapters.crm import documents
from adapters.crm.database import CrmDatabase, refusals_explained
from adapters.crm.documents import ARCHIVED, IMPORTANT, SWEPT_BY
from adapters.mongo.connection import Document
from adapters.services import Service, Services
from genjin.errors import PermanentError

_BATCH = 1000


class Requisitions(Service):
    def __init__(self, services: Services) -> None:
        self._crm = services.get(CrmDatabase)
        self._requisitions = self._crm.objects(documents.REQUISITION)
        self._groups = self._crm.collection(self._crm.names.groups)

    async def move_group(self, workspace: str, group_id: str) -> Document:
        group = await self._groups.find_one(documents.one(workspace, documents.stored_id(group_id)))
        if group is None:
            raise PermanentError("not_found", "moveGroupId: this workspace has no such group")
        return group

    async def sweep(self, workspace: str, move_group: Document, days: float, key: str) -> dict[str, int]:
        """What was swept is no longer due, so a repeat after a crash goes on where the first run stopped."""
        await self._crm.ensure_index(self._requisitions, documents.DUE_INDEX)
        await self._crm.ensure_index(self._requisitions, [(SWEPT_BY, 1)], sparse=True)
        entered_by = datetime.now(UTC) - timedelta(days=days)
        for group in await self._groups.find(documents.in_workspace(workspace)).to_list():
            if documents.stages(group):
                due = documents.due(workspace, group, entered_by)
                if group["_id"] == move_group["_id"]:
                    due[IMPORTANT] = {"$ne": True}
                await self._sweep_group(due, move_group, key)
        swept = await self._requisitions.count_documents({SWEPT_BY: key})
        archived = await self._requisitions.count_documents({SWEPT_BY: key, ARCHIVED: True})
        return {"archived": archived, "moved": swept - archived}

    async def _sweep_group(self, due: Document, move_group: Document, key: str) -> None:
        async with self._requisitions.find(due, {"_id": 1}, batch_size=_BATCH) as found:
            while batch := await found.to_list(_BATCH):
                # The write asks again whether each is due, so one that changed since it was read is left alone.
                still_due = {"_id": {"$in": [requisition["_id"] for requisition in batch]}, "$and": [due]}
                now = datetime.now(UTC)
                changes = (
                    ({"$eq": True}, documents.moved(move_group, now)),
                    ({"$ne": True}, documents.archived(now)),
                )
                with refusals_explained(self._requisitions):
                    await self._requisitions.bulk_write(
                        [
                            UpdateMany(
                                still_due | {IMPORTANT: important}, {"$set": change | {SWEPT_BY: key}}, hint="_id_"
                            )
                            for important, change in changes
                        ]
                    )
