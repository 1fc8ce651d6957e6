"""The store of customers' records. `genjin.customers.record` says what is in one, and how it changes."""

import re
import unicodedata
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass

from pymongo import IndexModel, UpdateOne

from adapters.batching import Batcher, Tick
from adapters.clock import now_ms
from adapters.lanes import Lane
from adapters.mongo import leases
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo, long_operation
from adapters.services import Service, Services
from genjin import limits
from genjin.customers.aliases import Alias
from genjin.customers.edits import AliasTaken
from genjin.customers.record import UPDATED, CustomerRecord
from genjin.durations import SECOND
from genjin.jsondata import digest, from_text

_READS_OF_WECOM = leases.WorkQueue("_id")
_BY_NAME = "workspace_1_id_1_names_1"
# A new customer's welcome goes first.
_READ_A_NEW_CONTACT_AFTER = SECOND


def customer_key(workspace: str, customer: str) -> str:
    return digest(workspace, customer[: limits.ID_BYTES])


def alias_key(workspace: str, alias: Alias) -> str:
    return digest(workspace, *alias)


def plain_name(text: str) -> str:
    """As names are searched: without letter case, width or control characters."""
    return "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text).casefold())).strip()


@dataclass(frozen=True, kw_only=True)
class CustomerFilter:
    ids: Sequence[str] | None = None
    name: str | None = None
    """Any part of the customer's name, or of an employee's remark on them."""
    whole_name: bool = False
    tag: str | None = None
    employee: str | None = None
    not_listed_since: int | None = None
    """With `employee`: those for whom WeCom has not confirmed that contact since then."""
    contacts_only: bool = False


@dataclass(frozen=True, slots=True)
class Unread:
    """A record that waits for a read of WeCom."""

    workspace: str
    customer: str
    changed_at: int


class Customers(Service):
    INDEXES = (
        IndexModel(["aliasKeys"], unique=True, sparse=True),
        _READS_OF_WECOM.index(),
        # With the names in it, a search for a part of one reads the index alone, in the order of a listing.
        IndexModel(["workspace", "id", "names"]),
        IndexModel(["workspace", "contacts.employee", "id"]),
        IndexModel(["workspace", "contacts.tags.name", "id"]),
    )

    def __init__(self, services: Services) -> None:
        self._services = services
        self.collection = services.get(Mongo).own("customers")
        self._batched = Batched(services, self.collection)
        self._unjournaled = services.get(Mongo).own("customers", journaled=False)
        self._owners = Batcher(self._find_owners, services.get(Tick))
        self._making_indexes, self._has_indexes = Batcher(self._make_indexes), False

    # Reading.

    async def get(self, workspace: str, customer: str) -> CustomerRecord:
        """An unknown customer has an empty record."""
        return _record(customer, await self._batched.read(customer_key(workspace, customer)))

    async def is_known(self, workspace: str, customer: str) -> bool:
        return "id" in (await self._batched.read(customer_key(workspace, customer)) or {})

    async def owner(self, workspace: str, aliases: Iterable[Alias]) -> str | None:
        """The customer who has the first of these aliases that anyone has."""
        return await self._owners.submit([alias_key(workspace, alias) for alias in aliases])

    async def owners(self, workspace: str, aliases: Sequence[Alias]) -> dict[Alias, str]:
        """For each of the aliases that a customer has, that customer."""
        found = await self._find_owners([[alias_key(workspace, alias)] for alias in aliases])
        return {alias: owner for alias, owner in zip(aliases, found, strict=True) if owner}

    async def _find_owners(self, asked: list[list[str]]) -> list[str | None]:
        keys = [key for keys in asked for key in keys]
        found = self.collection.find({"aliasKeys": {"$in": keys}}, ["id", "aliasKeys"], batch_size=len(keys) + 1)
        owners = {key: document["id"] for document in await found.to_list() for key in document["aliasKeys"]}
        return [next((owners[key] for key in keys if key in owners), None) for keys in asked]

    async def page(
        self, workspace: str, wanted: CustomerFilter, *, limit: int, after: str | None
    ) -> tuple[list[CustomerRecord], str | None]:
        """In the order of their ids, and what to pass as `after` for the next page, if there is one."""
        query, index = _query(workspace, wanted)
        query["id"] = query.get("id", {}) | {"$gt": after or ""}
        cursor = self.collection.find(query, sort=[("id", 1)], limit=limit + 1, batch_size=limit + 1, hint=index)
        found = [CustomerRecord.model_validate(document) for document in await cursor.to_list()]
        return found[:limit], found[limit - 1].id if len(found) > limit else None

    async def each(self, workspace: str, wanted: CustomerFilter, *, size: int) -> AsyncIterator[list[CustomerRecord]]:
        """A page at a time. No cursor stays open, so the caller may take as long as it likes over one."""
        page, after = await self.page(workspace, wanted, limit=size, after=None)
        yield page
        while after:
            page, after = await self.page(workspace, wanted, limit=size, after=after)
            yield page

    async def count(self, workspace: str, wanted: CustomerFilter) -> int:
        query, index = _query(workspace, wanted)
        with long_operation():
            return await self.collection.count_documents(query, hint=index)

    async def attribute_names(self, workspace: str, wanted: CustomerFilter) -> set[str]:
        query, index = _query(workspace, wanted)
        with long_operation():
            found = self.collection.find(query | {"attributes": {"$exists": True}}, ["attributes"], hint=index)
            return {name async for document in found for name in from_text(document["attributes"])}

    async def employees(self, workspace: str) -> list[str]:
        """Everyone who has a contact, in lower case."""
        with long_operation():
            found = await self.collection.distinct("contacts.employee", {"workspace": workspace})
        # When MongoDB answers from the index, a record with no contact gives a null.
        return [employee for employee in found if employee]

    # Changing.

    async def change(self, workspace: str, customer: str, change: Callable[[CustomerRecord], None]) -> CustomerRecord:
        """One atomic write, if `change` changes anything. It is called again if somebody else wrote meanwhile.

        Raises `AliasTaken`, and changes nothing, if the record would have another customer's alias.
        """
        key = customer_key(workspace, customer)
        while True:
            seen = await self._batched.read(key) or {}
            record = _record(customer, seen)
            before, aliases = _fields(record), record.aliases
            change(record)
            if _fields(record) == before:
                return record
            claimed = [Alias(*alias) for alias in record.aliases.items() - aliases.items()]
            if not self._has_indexes:
                # A command or a bridge may come before the first worker. Aliases and searches both rely on these.
                await self._making_indexes.submit(None)
            unchanged = {"_id": key, "revision": seen.get("revision", {"$exists": False})}
            operation = UpdateOne(unchanged, self._update(workspace, record, seen), upsert=True)
            if await self._batched.write(operation) is not Written.DUPLICATE:
                return record
            for alias in claimed:
                if (owner := await self.owner(workspace, [alias])) and owner != record.id:
                    raise AliasTaken(alias, owner)

    async def _make_indexes(self, asked: list[None]) -> list[None]:
        await self.collection.create_indexes(list(self.INDEXES))
        self._has_indexes = True
        return asked

    def _update(self, workspace: str, record: CustomerRecord, seen: Document) -> Document:
        names = filter(None, [record.name, *(contact.remark for contact in record.contacts)])
        values = _fields(record) | {"format": STORED_FORMAT, "workspace": workspace}
        values["names"] = "\n".join(dict.fromkeys(map(plain_name, names)))
        if record.aliases:
            values["aliasKeys"] = [alias_key(workspace, Alias(*alias)) for alias in record.aliases.items()]
        kept = {"_id", "revision"}
        if record.needs_reading and self._services.settings.workspace(workspace).wecom:
            kept |= {*leases.FIELDS, "tries"}
            if record.changed_at != seen.get("changedAt"):
                # An edit may be the opt-out tag, so it does not queue behind a flood of new contacts.
                is_edited = record.last[:1] and record.last[0][0] == UPDATED
                wait = 0 if is_edited else _READ_A_NEW_CONTACT_AFTER
                is_live = is_edited or seen.get("queue") == "live"
                values |= {"queue": "live" if is_live else "bulk", "due": now_ms() + wait}
        unset = dict.fromkeys(seen.keys() - values.keys() - kept, "")
        return {"$set": values, "$inc": {"revision": 1}} | ({"$unset": unset} if unset else {})

    async def drop_employee(self, workspace: str, employee: str, left_at: int) -> None:
        """The employee's contacts end. One who is only outside the app's range gets them back from a later import."""
        contact = {"employee": employee.lower(), "addedAt": {"$lte": left_at + SECOND}}
        change = {"$pull": {"contacts": contact}, "$inc": {"revision": 1}}
        with long_operation():
            query = {"workspace": workspace, "contacts": {"$elemMatch": contact}}
            await self.collection.update_many(query, change)

    async def erase(self, workspace: str, customer: str) -> None:
        """What stays names nobody. It keeps an import from bringing back a customer whom WeCom still lists."""
        stub = {"_id": "$_id", "format": STORED_FORMAT, "erasedAt": now_ms()}
        revision = {"revision": {"$add": [{"$ifNull": ["$revision", 0]}, 1]}}
        await self.collection.update_one(
            {"_id": customer_key(workspace, customer)}, [{"$replaceWith": stub | revision}], upsert=True
        )

    # The records that wait for a read of WeCom.

    async def take_unread(self, lane: Lane, limit: int) -> list[Unread]:
        fields = dict.fromkeys(("workspace", "id", "changedAt"), True)
        found, _ = await _READS_OF_WECOM.take(self._unjournaled, lane, limit, fields)
        return [Unread(document["workspace"], document["id"], document["changedAt"]) for document in found]

    async def read_later(self, unread: Unread, delay: int) -> None:
        waiting = {"_id": customer_key(unread.workspace, unread.customer), "changedAt": unread.changed_at}
        await self._unjournaled.update_one(waiting | {"queue": {"$exists": True}}, {"$set": {"due": now_ms() + delay}})


def _record(customer: str, document: Document | None) -> CustomerRecord:
    return CustomerRecord.model_validate({"id": customer[: limits.ID_BYTES]} | (document or {}))


def _fields(record: CustomerRecord) -> Document:
    return record.model_dump(by_alias=True, exclude_defaults=True)


def _query(workspace: str, wanted: CustomerFilter) -> tuple[Document, str]:
    """The query, and the index that serves it."""
    query: Document = {"workspace": workspace}
    index = _BY_NAME
    if wanted.contacts_only:
        query["contacts.0"] = {"$exists": True}
    if wanted.name is not None:
        pattern = re.escape(plain_name(wanted.name))
        query["names"] = {"$regex": f"(?m)^{pattern}$" if wanted.whole_name else pattern}
    if wanted.tag is not None:
        query["contacts.tags.name"], index = wanted.tag, "workspace_1_contacts.tags.name_1_id_1"
    if wanted.employee is not None:
        query["contacts.employee"], index = wanted.employee.lower(), "workspace_1_contacts.employee_1_id_1"
        if wanted.not_listed_since:
            stale = {"currentAt": {"$not": {"$gte": wanted.not_listed_since}}}
            query["contacts"] = {"$elemMatch": {"employee": wanted.employee.lower(), **stale}}
    if wanted.ids is not None:
        query["id"], index = {"$in": wanted.ids}, _BY_NAME
    return query, index
