"""The employees whom WeCom has named, and how far the import of each one's customers has got."""

from adapters.mongo.batched import Batched
from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.mongo.stored import Stored
from adapters.services import Service, Services
from genjin.jsondata import digest


class Employee(Stored):
    id: str
    name: str | None = None
    import_began_at: int = 0
    """Names the import that last read a page of their contacts."""
    import_cursor: str | None = None
    """WeCom's cursor for the next page. It is None after the last."""
    imported: int = 0
    """How many contacts that import has read."""


class Import(Stored):
    """The import of a whole workspace."""

    began_at: int = 0
    ended_at: int = 0
    """Before `began_at`, if the latest one was interrupted."""


class Employees(Service):
    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("employees")
        self._imports = services.get(Mongo).own("imports")
        self._batched = Batched(services, self.collection)

    async def get(self, workspace: str, employee: str) -> Employee | None:
        found = await self._batched.read(_key(workspace, employee))
        return Employee.model_validate(found) if found else None

    async def put(self, workspace: str, employee: Employee) -> None:
        """Writes the fields that were given. A name that is known stays, if WeCom no longer gives one."""
        values = employee.model_dump(by_alias=True, exclude_unset=True, exclude=set() if employee.name else {"name"})
        change = {"$set": {"format": STORED_FORMAT, "workspace": workspace} | values}
        await self.collection.update_one({"_id": _key(workspace, employee.id)}, change, upsert=True)

    async def last_import(self, workspace: str) -> Import:
        return Import.model_validate(await self._imports.find_one({"_id": workspace}) or {})

    async def set_last_import(self, workspace: str, last: Import) -> None:
        values = {"format": STORED_FORMAT} | last.model_dump(by_alias=True)
        await self._imports.update_one({"_id": workspace}, {"$set": values}, upsert=True)


def _key(workspace: str, employee: str) -> str:
    return digest(workspace, employee.lower())
