"""Who is signed in to the console, and the links that would sign someone in.

A browser or a link holds a random secret. Only its hash is stored, so a copy of the database signs nobody in.
"""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import Literal

from pymongo import IndexModel

from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.mongo.stored import Stored
from adapters.rights import Right
from adapters.services import Service, Services
from genjin.durations import SECOND

Kind = Literal["link", "session"]

_IGNORING_CASE = {"locale": "en", "strength": 2}


class Person(Stored):
    name: str
    """An employee's WeCom id, or the name that a link was made for."""
    corp_id: str | None = None
    """The company whose WeCom vouched for them. Their rights are then read from the settings at each request."""
    only_workspace: str | None = None
    """Where a link's rights hold. None means everywhere."""
    rights: tuple[Right, ...] = ()
    """What a link grants."""

    @property
    def actor(self) -> str:
        """The name in the audit."""
        return f"console:{self.name}"


class ConsoleSessions(Service):
    INDEXES = (IndexModel("expiresAt", expireAfterSeconds=0),)

    def __init__(self, services: Services) -> None:
        self._mongo = services.get(Mongo)
        self.collection = self._mongo.own("console_sessions")

    async def add(self, kind: Kind, person: Person, *, lifetime_ms: int) -> str:
        """Returns the secret."""
        await self._mongo.connect()
        secret = secrets.token_urlsafe(32)
        fields = {"kind": kind, "person": person.to_document(), "expiresAt": _time(now_ms() + lifetime_ms)}
        await self.collection.insert_one({"_id": _hash(secret), "format": STORED_FORMAT, **fields})
        return secret

    async def use_link(self, secret: str) -> Person | None:
        return _person(await self.collection.find_one_and_delete(_unexpired("link", secret)))

    async def signed_in(self, secret: str) -> Person | None:
        return _person(await self.collection.find_one(_unexpired("session", secret)))

    async def end(self, secret: str) -> None:
        await self.collection.delete_one({"_id": _hash(secret)})

    async def end_all_of(self, person: Person) -> None:
        """Only those of the same company or workspace, since another may have someone of the same name."""
        same = {"person.corpId": person.corp_id, "person.onlyWorkspace": person.only_workspace}
        await self.collection.delete_many({"person.name": person.name, **same}, collation=_IGNORING_CASE)

    async def end_all_named(self, name: str) -> int:
        """Every session and unused link under that name. Returns how many there were."""
        return (await self.collection.delete_many({"person.name": name}, collation=_IGNORING_CASE)).deleted_count


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _time(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / SECOND, UTC)


def _unexpired(kind: Kind, secret: str) -> Document:
    # MongoDB removes expired documents only once a minute.
    return {"_id": _hash(secret), "kind": kind, "expiresAt": {"$gt": _time(now_ms())}}


def _person(document: Document | None) -> Person | None:
    return None if document is None else Person.model_validate(document["person"])
