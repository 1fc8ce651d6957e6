"""An object's chat: its participants and its dialog."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from bson import ObjectId

from adapters.crm import documents, fields
from adapters.crm.database import CrmDatabase, insert_once, refusals_explained
from adapters.crm.documents import StoredId, mismatch
from adapters.mongo.connection import Document
from adapters.services import Service, Services
from genjin.crm.names import plain_spelling


class Chats(Service):
    def __init__(self, services: Services) -> None:
        self._crm = services.get(CrmDatabase)
        self._chats = self._crm.collection(self._crm.names.chats)
        self._messages = self._crm.collection(self._crm.names.dialog_messages)
        self._schema = self._crm.schema

    async def _chat(self, workspace: str, model: str, object_id: StoredId) -> Document:
        """The object's chat, which is created if it has none."""
        names = self._schema.chats
        await self._crm.require_fit(self._chats, fields.CHATS)
        await self._crm.ensure_index(self._chats, [(names["objectId"], 1)])
        of_object = names.in_workspace(workspace) | names.write(objectId=object_id)
        wanted = of_object | names.write(model=self._schema.stored_models[model])
        if chat := await self._chats.find_one(wanted):
            return chat
        await self._refuse_other_spelling(of_object, model, object_id)
        # The id is derived, so that two jobs which both find no chat create only one.
        chat_id = documents.derived_id("chat", str(documents.stored_id(workspace)), model, str(object_id))
        chat = {"_id": chat_id, **wanted, **names.write(participants=[], createdAt=datetime.now(UTC))}
        await insert_once(self._chats, names.one(workspace, chat_id), chat)
        return await self._chats.find_one({"_id": chat_id}) or chat

    async def _refuse_other_spelling(self, of_object: Document, model: str, object_id: StoredId) -> None:
        """The object may have a chat after all, in which the CRM calls its model something else."""
        field, known = self._schema.chats["model"], list(self._schema.stored_models.values())
        for stored in await self._chats.distinct(field, of_object | {field: {"$nin": known}}):
            # Only an ObjectId is unique across models.
            if isinstance(object_id, ObjectId) or plain_spelling(str(stored)) == plain_spelling(model):
                raise mismatch(f"this {model} has a chat whose {field} is {str(stored)[:40]!r}", "[crm.stored_models]")

    async def add_participants(
        self, workspace: str, model: str, object_id: StoredId, employees: Sequence[StoredId], key: str
    ) -> list[StoredId]:
        """Return those who were not in the chat before."""
        participants = self._schema.chats["participants"]
        # The chat remembers which job last added whom, so that a repeat of that job gives the same answer.
        last_addition = self._schema.chats["lastAddition"]
        while True:
            chat = await self._chat(workspace, model, object_id)
            if chat.get(last_addition, {}).get("key") == key:
                return list(chat[last_addition]["added"])
            present = self._schema.participants(chat)
            added = [employee for employee in dict.fromkeys(employees) if employee not in present]
            if not added:
                return []
            with refusals_explained(self._chats):
                written = await self._chats.update_one(
                    {"_id": chat["_id"], participants: {"$nin": added}},
                    {"$push": {participants: {"$each": added}}, "$set": {last_addition: {"key": key, "added": added}}},
                )
            if written.matched_count:
                return added

    async def record(self, workspace: str, model: str, object_id: StoredId, payload: Any, key: str) -> None:
        names = self._schema.dialog_messages
        await self._crm.require_fit(self._messages, fields.DIALOG_MESSAGES)
        message = names.write(
            chatId=(await self._chat(workspace, model, object_id))["_id"],
            model=self._schema.stored_models[model],
            objectId=object_id,
            payload=payload,
            createdAt=datetime.now(UTC),
        )
        await insert_once(self._messages, names.one(workspace, documents.derived_id(workspace, key)), message)
