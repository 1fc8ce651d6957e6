"""Finds and removes what MongoDB holds about one customer. Every collection that can name one must be handled here."""

import re
from collections import Counter
from collections.abc import Collection as Among
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from adapters.mongo.audit import Audit
from adapters.mongo.caps import Caps
from adapters.mongo.connection import Collection, Document, long_operation
from adapters.mongo.console_work import ConsoleWork
from adapters.mongo.customers import Customers
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from adapters.mongo.locks import Locks
from adapters.mongo.messages import Messages
from adapters.mongo.opt_outs import OptOuts
from adapters.mongo.tasks import Tasks
from adapters.mongo.verdicts import Verdicts
from adapters.sealing import Sealer, SealError
from adapters.services import Services
from adapters.wecom.kf_unanswered import UnansweredMessages
from adapters.wecom.notes import Notes
from genjin import limits
from genjin.customers.aliases import Alias
from genjin.identity import instance_id
from genjin.jsondata import JsonObject, decode_text, digest, from_text

ERASED = "(erased)"

# A record that Temporal still has a workflow for must stay, or the database would seem to be an older copy.
# These fields name nobody, and keep the counts in `stats` as they were.
_KEPT_OF_A_RECORD = (
    *("_id", "format", "workspace", "kind", "flow", "version", "pins", "lane", "zone", "status", "revision", "launch"),
    *("startedAt", "createdAt", "endedAt", "step", "reached", "splits", "convertedAt", "conversionValue"),
)
_PAGE = 200
_FIELD = re.compile(r'"([^"\\]{1,200})"\s*:\s*(?:"([^"\\]{1,200})"|(\d{1,200}))')


class Erasure:
    """What is theirs has their `customerId`, or has none and names one of their aliases."""

    def __init__(self, services: Services, workspace: str, customer: str, aliases: Among[Alias]) -> None:
        self._services, self._workspace, self._customer = services, workspace, customer[: limits.ID_BYTES]
        self._aliases, self._rules = aliases, services.settings.workspace(workspace).alias_rules
        self._theirs = {"workspace": workspace, "customer": self._customer}
        self._instances, self._inbox = services.get(Instances), services.get(Inbox)
        self._removed: Counter[str] = Counter()
        self._records: Document = self._theirs
        self._events: Document = self._theirs

    async def search(self) -> None:
        """Call this first. For a customer with aliases, it reads all that has no customer in the workspace."""
        if not self._aliases:
            return
        has_alias = {"$regex": "|".join(re.escape(f'"{alias.name}":') for alias in self._aliases)}
        nobodys = {"workspace": self._workspace, "customer": None}
        with long_operation():
            records = self._instances.collection.find(nobodys | {"kind": "flow", "trigger": has_alias}, ["trigger"])
            refs = [each["_id"] async for each in records if self._names_them(from_text(each["trigger"])["data"])]
            events = self._inbox.collection.find(nobodys | {"data": has_alias}, ["data"])
            keys = [each["_id"] async for each in events if self._names_them(from_text(each["data"]))]
        self._records = {"$or": [self._theirs, {"_id": {"$in": refs}}]}
        self._events = {"$or": [self._theirs, {"_id": {"$in": keys}}]}

    def _names_them(self, data: JsonObject) -> bool:
        return any(alias in self._aliases for alias in self._rules.among(data))

    async def has_any(self) -> bool:
        """Apart from their record, which the first release did not keep."""
        stores = (self._inbox, self._instances, self._services.get(Verdicts), self._services.get(UnansweredMessages))
        return any([await store.collection.find_one(self._theirs, ["_id"]) for store in stores])

    async def refs(self) -> list[str]:
        return await self._instances.collection.distinct("_id", self._records)

    async def is_at_rest(self) -> bool:
        """Whether no router, workflow or withdrawal can still need their data, or write more of it."""
        # In the order in which work is handed on, so that none slips between two reads.
        if await self._inbox.collection.find_one(self._events | {"queue": {"$exists": True}}, ["_id"]):
            return False
        if await self._instances.collection.find_one(self._records | {"open": True}, ["_id"]):
            return False
        unfinished = {"$or": [{"withdrawAt": {"$exists": True}}, {"state": "claimed"}]}
        for ref in await self.refs():
            entries = {"_id": {"$gt": f"{ref}-", "$lt": f"{ref}."}}
            if await self._services.get(Ledger).collection.find_one(entries | unfinished, ["_id"]):
                return False
        return True

    async def remove(self) -> Counter[str]:
        """Counts the documents by collection. What leads to the rest goes last, so that a repeat can finish it."""
        with long_operation():
            while records := await self._instances.collection.find(
                self._records | {"erased": None}, ["id"], limit=_PAGE
            ).to_list():
                await self._remove_entries([each["_id"] for each in records], {each["id"] for each in records})
            await self._remove_events()
            await self._remove_unreadable_messages()
            await self._delete(self._services.get(Messages).collection, self._theirs)
            await self._delete(self._services.get(UnansweredMessages).collection, self._theirs)
            await self._delete(self._services.get(Caps).collection, {"_id": digest(self._workspace, self._customer)})
            await self._remove_console_work()
            await self._redact_tasks()
            await self._redact_audit(f"(?<=customer=){re.escape(self._customer)}(?=, |$)")
        await self._services.get(OptOuts).erase(self._workspace, self._customer)
        await self._services.get(Customers).erase(self._workspace, self._customer)
        return +self._removed

    async def _remove_entries(self, refs: Sequence[str], ids: Among[str]) -> None:
        effects = {"$or": [{"_id": {"$gt": f"{ref}-", "$lt": f"{ref}."}} for ref in refs]}
        any_ref = {"$regex": "|".join(refs)}
        # First, since an instance that has lost its ledger must never be retried.
        await self._instances.collection.update_many({"_id": {"$in": refs}}, {"$set": {"purged": True}})
        await self._delete(self._services.get(Ledger).collection, effects)
        await self._delete(self._services.get(Messages).collection, effects)
        await self._delete(self._instances.traces, {"ref": {"$in": refs}})
        await self._delete(self._services.get(Locks).collection, {"holder": {"$in": refs}})
        await self._delete(self._services.get(Notes).collection, {"$or": [{"_id": any_ref}, {"value": any_ref}]})
        await self._redact_mentions(ids)
        anonymous = {
            "id": {"$concat": [{"$literal": instance_id(self._workspace, "erased", "")}, "$_id"]},
            "entry": 1,
            # A void's reason is its rule. Any other may quote an id or an error.
            "reason": {"$cond": [{"$eq": ["$status", "voided"]}, "$reason", ERASED]},
            "purged": True,
            "erased": True,
        }
        stub = {name: f"${name}" for name in _KEPT_OF_A_RECORD} | anonymous
        replaced = await self._instances.collection.update_many({"_id": {"$in": refs}}, [{"$replaceWith": stub}])
        self._removed[self._instances.collection.name] += replaced.modified_count

    async def _redact_mentions(self, ids: Among[str]) -> None:
        """An instance's id holds the customer's. It is quoted by the audit, and by those that it refused or ended."""
        pattern = rf"""(?<![^\s"'])(?:{"|".join(map(re.escape, ids))})(?=:? |["']|$)"""
        here, mentions = {"workspace": self._workspace}, {"$regex": pattern}
        await self._redact_audit(pattern)
        refused = here | {"reason": {"$in": ["running", "exclusive"]}, "detail": mentions}
        await _redact(self._services.get(Verdicts).collection, refused, pattern)
        superseded = here | {"kind": "flow", "status": "superseded", "reason": mentions}
        others = await self._instances.collection.distinct("_id", superseded)
        await _redact(self._instances.traces, {"ref": {"$in": others}}, pattern)
        await _redact(self._instances.collection, {"_id": {"$in": others}}, pattern)

    async def _redact_tasks(self) -> None:
        """A task that was left with them in it, as no longer a contact, can now not tell. So it is replaced."""
        tasks = self._services.get(Tasks)
        for field in ("absent", "refused"):
            naming = {"queue": {"$exists": True}, "origin.workspace": self._workspace, field: self._customer}
            await tasks.collection.update_many(naming, {"$set": {f"{field}.$": ERASED}})
        await tasks.stir_where_absent([ERASED])

    async def _redact_audit(self, pattern: str) -> None:
        query = {"workspace": self._workspace, "detail": {"$regex": pattern}}
        await _redact(self._services.get(Audit).collection, query, pattern)

    async def _remove_events(self) -> None:
        verdicts = self._services.get(Verdicts).collection
        await self._delete(verdicts, self._theirs)
        while events := await self._inbox.collection.find(self._events, ["id"], limit=_PAGE).to_list():
            keys, ids = [each["_id"] for each in events], [each["id"] for each in events]
            await self._delete(verdicts, {"workspace": self._workspace, "customer": None, "eventId": {"$in": ids}})
            await self._delete(self._services.get(DeadLetters).collection, {"_id": {"$in": keys}})
            await self._delete(self._inbox.collection, {"_id": {"$in": keys}})

    async def _remove_unreadable_messages(self) -> None:
        """These may not even be JSON, so their text is searched for a field that has their id or an alias."""
        letters = self._services.get(DeadLetters).collection
        # One that does not say which workspace it is for is kept under the default.
        query = {"workspace": {"$in": [self._workspace, "default"]}, "kind": "message"}
        async for letter in letters.find(query, ["body", "workspace"], batch_size=10):
            with suppress(SealError):
                body = decode_text(self._services.get(Sealer).open(letter["body"]))
                fields = [(name, text or digits) for name, text, digits in _FIELD.findall(body)]
                is_here = letter["workspace"] == self._workspace or any(value == self._workspace for _, value in fields)
                if is_here and any(self._is_their_field(name, value) for name, value in fields):
                    await self._delete(letters, {"_id": letter["_id"]})

    def _is_their_field(self, name: str, value: str) -> bool:
        return (value == self._customer and "customer" in name.lower()) or self._names_them({name: value})

    async def _remove_console_work(self) -> None:
        """An uploaded list may name them in any encoding and by any alias, so each that is still waiting goes."""
        names = "|".join(re.escape(name) for name in (self._customer, *(alias.value for alias in self._aliases)))
        may_name_them = [{"file": {"$exists": True}}, {"result": {"$regex": names}}, {"error": {"$regex": names}}]
        query = {"workspace": self._workspace, "$or": may_name_them}
        await self._delete(self._services.get(ConsoleWork).collection, query)

    async def _delete(self, collection: Collection, query: Document) -> None:
        self._removed[collection.name] += (await collection.delete_many(query)).deleted_count


async def _redact(collection: Collection, query: Document, pattern: str) -> None:
    def redacted(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: redacted(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(redacted, value))
        return re.sub(pattern, ERASED, value) if isinstance(value, str) else value

    async for document in collection.find(query):
        texts = {name: document[name] for name in ("detail", "reason", "state", "trace", "lines") if name in document}
        await collection.update_one({"_id": document["_id"]}, {"$set": redacted(texts)})
