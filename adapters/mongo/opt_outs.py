"""When each customer last opted out and last opted in. It is kept for good, and does not hold the customer's id."""

import asyncio
from collections.abc import Iterable

from pymongo import UpdateOne

from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.mongo.customers import customer_key
from adapters.services import Service, Services
from genjin.customers.opt_outs import Choice, is_opted_out
from genjin.jsondata import digest

_EVENTS_REMEMBERED = 100


class OptOuts(Service):
    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("opt_outs")
        self._batched = Batched(services, self.collection, {"outAt": True, "inAt": True})

    async def is_opted_out(self, workspace: str, customer: str) -> bool:
        """One read by id, which concurrent callers share."""
        return _is_out(await self._batched.read(customer_key(workspace, customer)))

    async def was_opted_out_before(self, workspace: str, choice: Choice) -> bool:
        """Whether another event has opted the customer out already."""
        found = await self.collection.find_one({"_id": customer_key(workspace, choice.customer)}) or {}
        return _is_out(found) and _event_mark(choice) not in found.get("events", ())

    async def among(self, workspace: str, customers: Iterable[str]) -> set[str]:
        by_key = {customer_key(workspace, customer): customer for customer in customers}
        found = await self.collection.find({"_id": {"$in": list(by_key)}}, batch_size=len(by_key) + 1).to_list()
        return {by_key[document["_id"]] for document in found if _is_out(document)}

    async def record(self, workspace: str, choices: Iterable[Choice]) -> None:
        """For the choices of stored events, whose times never change. So it is safe to repeat."""
        await asyncio.gather(*(self._write(workspace, choice, {}, {}) for choice in choices))

    async def record_ahead(self, workspace: str, opt_outs: Iterable[Choice]) -> None:
        """For opt-outs whose events are about to be stored, and may turn out to be repeats.

        A repeat that has no time of its own is dated anew, and must not undo an opt-in that came after its first copy.
        """
        await asyncio.gather(*(self._record_once(workspace, choice) for choice in opt_outs))

    async def erase(self, workspace: str, customer: str) -> None:
        """Only the time of an opt-out that still holds is kept."""
        key = customer_key(workspace, customer)
        await self.collection.delete_one({"_id": key, "$expr": {"$gt": ["$inAt", "$outAt"]}})
        await self.collection.update_one({"_id": key}, {"$unset": {"inAt": "", "events": ""}})

    async def _record_once(self, workspace: str, choice: Choice) -> None:
        event = _event_mark(choice)
        remember = {"$push": {"events": {"$each": [event], "$slice": -_EVENTS_REMEMBERED}}}
        # The first try also fails if another opt-out of the customer makes the document at the same moment.
        for _ in range(2):
            if await self._write(workspace, choice, {"events": {"$ne": event}}, remember):
                return
        await self._batched.confirm_repeat(customer_key(workspace, choice.customer))

    async def _write(self, workspace: str, choice: Choice, only_if: Document, more: Document) -> bool:
        change = {"$max": {"outAt" if choice.opts_out else "inAt": choice.at}, "$set": {"format": STORED_FORMAT}}
        operation = UpdateOne({"_id": customer_key(workspace, choice.customer), **only_if}, change | more, upsert=True)
        return await self._batched.write(operation) is not Written.DUPLICATE


def _event_mark(choice: Choice) -> str:
    return digest(choice.event_id, length=16)


def _is_out(document: Document | None) -> bool:
    return document is not None and is_opted_out(document.get("outAt"), document.get("inAt"))
