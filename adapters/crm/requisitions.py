"""The sweep: requisitions that have sat on their group's last stage are archived, or moved if they are important."""

from datetime import UTC, datetime, timedelta

from pymongo import UpdateMany

from adapters.crm import documents, fields
from adapters.crm.database import CrmDatabase, refusals_explained
from adapters.mongo.connection import Document
from adapters.services import Service, Services
from genjin.errors import PermanentError

_BATCH = 1000
_DUE_INDEX = ("_wsId", "groupId", "stageId", "inArchive", "stageEnteredAt")


class Requisitions(Service):
    def __init__(self, services: Services) -> None:
        self._crm = services.get(CrmDatabase)
        self._requisitions = self._crm.objects(self._crm.requisition_model, "crm.requisition_model")
        self._groups = self._crm.collection(self._crm.names.groups)
        self._schema = self._crm.schema
        self._names = self._schema.objects

    async def move_group(self, workspace: str, group_id: str) -> Document:
        await self._crm.require_fit(self._groups, fields.GROUPS)
        group = await self._groups.find_one(self._schema.groups.one(workspace, documents.stored_id(group_id)))
        if group is None:
            raise PermanentError("not_found", "moveGroupId: this workspace has no such group")
        return group

    async def sweep(self, workspace: str, move_group: Document, days: float, key: str) -> dict[str, int]:
        """What was swept is no longer due, so a repeat after a crash goes on where the first run stopped."""
        names = self._names
        await self._crm.require_fit(self._requisitions, fields.REQUISITIONS)
        await self._crm.ensure_index(self._requisitions, [(names[field], 1) for field in _DUE_INDEX])
        await self._crm.ensure_index(self._requisitions, [(names["sweptBy"], 1)], sparse=True)
        entered_by = datetime.now(UTC) - timedelta(days=days)
        groups = await self._groups.find(self._schema.groups.in_workspace(workspace)).to_list()
        for group in [group for group in groups if self._schema.stages(group)]:
            due = self.due(workspace, group, entered_by)
            if group["_id"] == move_group["_id"]:
                due |= names.write(isImportant={"$ne": True})
            await self._sweep_group(due, move_group, key)
        # Each requisition is marked with the sweep that changed it, so that the counts are right after a crash.
        swept = await self._requisitions.count_documents(names.write(sweptBy=key))
        archived = await self._requisitions.count_documents(names.write(sweptBy=key, inArchive=True))
        return {"archived": archived, "moved": swept - archived}

    def due(self, workspace: str, group: Document, entered_by: datetime) -> Document:
        return self._names.in_workspace(workspace) | self._names.write(
            groupId=group["_id"],
            stageId={"$eq": self._schema.stages(group)[-1]},
            inArchive={"$ne": True},
            stageEnteredAt={"$lte": entered_by},
        )

    async def _sweep_group(self, due: Document, move_group: Document, key: str) -> None:
        write, first_stage = self._names.write, next(iter(self._schema.stages(move_group)), None)
        async with self._requisitions.find(due, {"_id": 1}, batch_size=_BATCH) as found:
            while batch := await found.to_list(_BATCH):
                # The write asks again whether each is due, so one that changed since it was read is left alone.
                still_due = {"_id": {"$in": [requisition["_id"] for requisition in batch]}, "$and": [due]}
                now = datetime.now(UTC)
                moved = write(groupId=move_group["_id"], stageId=first_stage, stageEnteredAt=now)
                changes = (({"$eq": True}, moved), ({"$ne": True}, write(inArchive=True)))
                updates = [
                    UpdateMany(
                        still_due | write(isImportant=important),
                        {"$set": change | write(updatedAt=now, sweptBy=key)},
                        hint="_id_",
                    )
                    for important, change in changes
                ]
                with refusals_explained(self._requisitions):
                    await self._requisitions.bulk_write(updates)
