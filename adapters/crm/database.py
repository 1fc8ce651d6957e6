"""The CRM's collections, by the names in the settings, and the check that their documents fit those names."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from cachetools import TTLCache
from pymongo.errors import BulkWriteError, DuplicateKeyError, WriteError

from adapters import trial
from adapters.clock import monotonic_ms
from adapters.crm import fields
from adapters.crm.documents import Schema, StoredId, mismatch
from adapters.crm.fields import DATE_FIELDS, Needs
from adapters.mongo.connection import Collection, Document, Mongo
from adapters.services import Service, Services
from genjin.durations import SECOND
from genjin.errors import PermanentError

# Finding that no document has a field takes a scan of the whole collection, so a backlog of jobs shares one answer.
_REMEMBER_A_MISFIT = 10 * SECOND
_LINKS_TO_COMPARE = 10


class CrmDatabase(Service):
    def __init__(self, services: Services) -> None:
        self._settings = services.settings.crm
        own = services.get(Mongo).database
        self._database = own.client.get_database(
            self._settings.database or own.name, write_concern=own.write_concern, read_preference=own.read_preference
        )
        self.names = self._settings.collections
        self.models = self._settings.models
        self.requisition_model = self._settings.requisition_model
        self.schema = Schema(self._settings)
        self._is_trial = trial.is_trial(services.settings)
        self._indexed: set[str] = set()
        self._fitting: set[tuple[str, str]] = set()
        self._misfits = TTLCache[tuple[str, str], str](maxsize=1000, ttl=_REMEMBER_A_MISFIT, timer=monotonic_ms)

    def collection(self, name: str) -> Collection:
        if self._is_trial:
            trial.require_trial_database(self._database.name)
        return self._database[name]

    def objects(self, model: str, field: str = "model") -> Collection:
        if model not in self._settings.models:
            listed = ", ".join(self._settings.models)
            raise PermanentError("unknown_model", f"{field}: {model[:40]!r} is not listed in crm.models ({listed})")
        return self.collection(self._settings.models[model])

    async def require_fit(self, collection: Collection, needs: Needs) -> None:
        """Under a wrong name a query finds nothing, and that would pass for an answer."""
        for field in needs.required:
            if problem := await self.misfit(collection, needs.table, field):
                raise mismatch(problem, f"[crm.fields.{needs.table}]")

    async def misfit(self, collection: Collection, table: str, field: str) -> str | None:
        """What is wrong, if the collection has documents and genjin can use this field in none of them."""
        names = self.schema.tables[table]
        key = collection.name, names[field]
        if key in self._fitting:
            return None
        if problem := self._misfits.get(key):
            return problem
        if not await collection.find_one({}, {"_id": 1}):
            return None
        if await collection.find_one(names.usable(field), {"_id": 1}):
            self._fitting.add(key)
            return None
        problem = f"no document in {collection.name} has {names[field]}"
        if await collection.find_one({names[field]: {"$exists": True}}, {"_id": 1}):
            problem += " as a date" if field in DATE_FIELDS else " as an ObjectId"
        self._misfits[key] = problem
        return problem

    async def require_object(self, workspace: str, model: str, object_id: StoredId, field: str) -> None:
        await self.require_objects(workspace, model, {field: object_id})

    async def require_objects(self, workspace: str, model: str, by_field: dict[str, StoredId]) -> list[Document]:
        """Return the id and the first few links of each. Another workspace's object counts as one that is missing."""
        objects = self.objects(model)
        await self.require_fit(objects, fields.OBJECTS)
        wanted = {"_id": True} | self.schema.objects.write(links={"$slice": _LINKS_TO_COMPARE})
        found = await objects.find(self.schema.objects.some(workspace, by_field.values()), wanted).to_list()
        ids = {document["_id"] for document in found}
        for field, object_id in by_field.items():
            if object_id not in ids:
                raise PermanentError("not_found", f"{field}: this workspace has no such {model}")
        return found

    async def refuse_foreign(self, workspace: str, name: str, table: str, ids: Iterable[StoredId], field: str) -> None:
        """An id need not be in the collection at all: an employee may be known only by a WeCom name."""
        collection = self.collection(name)
        await self.require_fit(collection, Needs(table, ("_wsId",)))
        if await collection.find_one(self.schema.tables[table].in_another_workspace(workspace, ids), {"_id": 1}):
            raise PermanentError("wrong_workspace", f"{field}: an id there belongs to another workspace")

    async def ensure_index(self, collection: Collection, keys: list[tuple[str, int]], **options: Any) -> None:
        """The collection is the CRM's, so an index that it already has on these keys is used as it is."""
        if (known := f"{collection.name} {keys}") not in self._indexed:
            if keys not in [index["key"] for index in (await collection.index_information()).values()]:
                await collection.create_index(keys, **options)
            self._indexed.add(known)


async def insert_once(collection: Collection, identity: Document, document: Document) -> None:
    """`identity` is the new document's id and workspace. If an earlier attempt inserted it, nothing happens."""
    with refusals_explained(collection):
        try:
            await collection.insert_one(document | identity)
        except DuplicateKeyError:
            if not await collection.find_one(identity, {"_id": 1}):
                raise


@contextmanager
def refusals_explained(collection: Collection) -> Iterator[None]:
    """A unique index or a validator would refuse another attempt too. MongoDB's own message would quote values."""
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
