"""An object's chat: its participants and its dialog."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from adapters.crm import documents
from adapters.crm.database import CrmDatabase, insert_once, refusals_explained
from adapters.crm.documents import LAST_ADDITION, PARTICIPANTS, StoredId
from adapters.mongo.connection import Document
from adapters.services import Service, Services


class Chats(Service):
    def __init__(self, services: Services) -> None:
        self._crm = services.get(CrmDatabase)
        self._chats = self._crm.collection(self._crm.names.chats)
        self._messages = self._crm.collection(self._crm.names.dialog_messages)

    async def _chat(self, workspace: str, model: str, object_id: StoredId) -> Document:
        await self._crm.ensure_index(self._chats, documents.CHAT_INDEX)
        wanted = documents.chat_of(workspace, model, object_id)
        if chat := await self._chats.find_one(wanted):
            return chat
        # A derived id, so that two jobs which both find none create one chat between them.
        chat_id = documents.derived_id("chat", str(wanted[documents.WORKSPACE]), model, str(object_id))
        chat = {"_id": chat_id, **wanted, **documents.new_chat(datetime.now(UTC))}
        await insert_once(self._chats, workspace, chat_id, chat)
        return await self._chats.find_one({"_id": chat_id}) or chat

    async def add_participants(
        self, workspace: str, model: str, object_id: StoredId, employees: Sequence[StoredId], key: str
    ) -> list[StoredId]:
        """Return those who were not in the chat before."""
        while True:
            chat = await self._chat(workspace, model, object_id)
            if chat.get(LAST_ADDITION, {}).get("key") == key:
                return list(chat[LAST_ADDITION]["added"])
            present = chat.get(PARTICIPANTS) or []
            added = [employee for employee in dict.fromkeys(employees) if employee not in present]
            if not added:
                return []
            with refusals_explained(self._chats):
                written = await self._chats.update_one(
                    {"_id": chat["_id"], PARTICIPANTS: {"$nin": added}},
                    {"$push": {PARTICIPANTS: {"$each": added}}, "$set": {LAST_ADDITION: {"key": key, "added": added}}},
                )
            if written.matched_count:
                return added

    async def record(self, workspace: str, model: str, object_id: StoredId, payload: Any, key: str) -> None:
        message = documents.dialog_message(await self._chat(workspace, model, object_id), payload, datetime.now(UTC))
        await insert_once(self._messages, workspace, documents.derived_id(workspace, key), message)
