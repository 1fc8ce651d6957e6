"""The CRM's collections, by the names in the settings."""

from typing import Any

from adapters.mongo.connection import Collection, Mongo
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
        self._indexed: set[str] = set()

    def collection(self, name: str) -> Collection:
        return self._database[name]

    def objects(self, model: str, field: str = "model") -> Collection:
        if model not in self._settings.models:
            listed = ", ".join(self._settings.models)
            raise PermanentError("unknown_model", f"{field}: {model[:40]!r} is not listed in crm.models ({listed})")
        return self.collection(self._settings.models[model])

    async def ensure_index(self, collection: Collection, keys: list[tuple[str, int]], **options: Any) -> None:
        """The collection is the CRM's, so an index that it already has on these keys is used as it is."""
        if (known := f"{collection.name} {keys}") not in self._indexed:
            if keys not in [index["key"] for index in (await collection.index_information()).values()]:
                await collection.create_index(keys, **options)
            self._indexed.add(known)
