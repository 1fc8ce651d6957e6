"""The CRM's collections, by the names in the settings."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pymongo.errors import BulkWriteError, DuplicateKeyError, WriteError

from adapters.crm import documents
from adapters.crm.documents import StoredId
from adapters.mongo.connection import Collection, Document, Mongo
from adapters.services import Service, Services
from genjin.errors import PermanentError


class CrmDatabase(Service):
    def __init__(self, services: Services) -> None:
        self._settings = services.settings.crm
        own = services.get(Mongo).database
        self._database = own.client.get_database(
            self._settings.database or own.name, write_concern=own.write_concern, read_preference=own.read_preference
        )
        self.names = self._settings.collections
        self.models = self._settings.models
        self._indexed: set[str] = set()

    def collection(self, name: str) -> Collection:
        return self._database[name]

    def objects(self, model: str, field: str = "model") -> Collection:
        if model not in self._settings.models:
            listed = ", ".join(self._settings.models)
            raise PermanentError("unknown_model", f"{field}: {model[:40]!r} is not listed in crm.models ({listed})")
        return self.collection(self._settings.models[model])

    async def require_object(self, workspace: str, model: str, object_id: StoredId, field: str) -> None:
        await self.require_objects(workspace, model, {field: object_id})

    async def require_objects(self, workspace: str, model: str, by_field: dict[str, StoredId]) -> None:
        """Another workspace's object gets the same answer as one that does not exist."""
        found = set(await self.objects(model).distinct("_id", documents.some(workspace, by_field.values())))
        for field, object_id in by_field.items():
            if object_id not in found:
                raise PermanentError("not_found", f"{field}: this workspace has no such {model}")

    async def refuse_foreign(self, workspace: str, collection: str, ids: Iterable[StoredId], field: str) -> None:
        """For ids that need not be in the collection at all, such as an employee who is known by a WeCom name."""
        if await self.collection(collection).find_one(documents.in_another_workspace(workspace, ids), {"_id": 1}):
            raise PermanentError("wrong_workspace", f"{field}: an id there belongs to another workspace")

    async def ensure_index(self, collection: Collection, keys: list[tuple[str, int]], **options: Any) -> None:
        """The collection is the CRM's, so an index that it already has on these keys is used as it is."""
        if (known := f"{collection.name} {keys}") not in self._indexed:
            if keys not in [index["key"] for index in (await collection.index_information()).values()]:
                await collection.create_index(keys, **options)
            self._indexed.add(known)


async def insert_once(collection: Collection, workspace: str, document_id: StoredId, document: Document) -> None:
    identity = documents.one(workspace, document_id)
    with refusals_explained(collection):
        try:
            await collection.insert_one(document | identity)
        except DuplicateKeyError:
            if not await collection.find_one(identity, {"_id": 1}):
                raise


@contextmanager
def refusals_explained(collection: Collection) -> Iterator[None]:
    """The CRM's own unique indexes and validators would refuse a repeat too. The server's message quotes values."""
    try:
        yield
    except DuplicateKeyError as error:
        fields = ", ".join((error.details or {}).get("keyPattern", ()))
        raise PermanentError("duplicate", f"{collection.name} already has a document with the same {fields}") from None
    except (WriteError, BulkWriteError) as error:
        refusals = (error.details or {}).get("writeErrors", [error.details])
        if not refusals:
            raise
        raise PermanentError(
            "write_refused", f"MongoDB refused a write to {collection.name}, with code {refusals[0]['code']}"
        ) from None
