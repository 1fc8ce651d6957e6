"""Each customer-service account's cursor, and the lease that gives it one reader at a time."""

import secrets
from collections.abc import Sequence

from pymongo import ReturnDocument

from adapters.clock import now_ms
from adapters.mongo.bell import Bell
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.sealing import Sealer
from adapters.services import Service, Services
from genjin.durations import MINUTE, SECOND
from genjin.jsondata import digest

KF_BELL = "kf"

_LEASE_MS = 15 * SECOND
_TOKEN_MS = 9 * MINUTE
# The first callback comes a little after the message that caused it.
_BEFORE_FIRST_CALLBACK_MS = MINUTE


class KfAccounts(Service):
    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("kf_accounts")
        self._sealer = services.get(Sealer)
        self._bell = services.get(Bell)

    async def ring(self, workspace: str, account: str, time: int, token: str | None = None) -> None:
        """Have the account read soon. Messages from before it was first known are never events."""
        known = {"format": STORED_FORMAT, "workspace": workspace, "account": account, "leaseUntil": 0}
        given = {"token": self._sealer.seal(token.encode()), "tokenUntil": now_ms() + _TOKEN_MS} if token else {}
        change = {
            "$setOnInsert": known | {"since": time - _BEFORE_FIRST_CALLBACK_MS},
            "$set": {"due": 0, **given},
            "$inc": {"rings": 1},
        }
        await self.collection.update_one({"_id": digest(workspace, account)}, change, upsert=True)
        self._bell.ring(KF_BELL)

    async def take(self, workspaces: Sequence[str]) -> Document | None:
        now = now_ms()
        free = {"workspace": {"$in": workspaces}, "due": {"$lte": now}, "leaseUntil": {"$lte": now}}
        # A plain read first, since a journaled write that matches nothing still costs more.
        if not await self.collection.find_one(free, {"_id": True}):
            return None
        lease = {"$set": {"holder": secrets.token_hex(8), "leaseUntil": now + _LEASE_MS}}
        taken: Document | None = await self.collection.find_one_and_update(
            free, lease, return_document=ReturnDocument.AFTER
        )
        return taken

    def token(self, held: Document) -> str | None:
        return self._sealer.open(held["token"]).decode() if held.get("tokenUntil", 0) > now_ms() else None

    async def advance(self, held: Document, cursor: str) -> bool:
        """False if another reader has the account now."""
        change = {"$set": {"cursor": cursor, "leaseUntil": now_ms() + _LEASE_MS}}
        return bool((await self.collection.update_one(_ours(held), change)).matched_count)

    async def release(self, held: Document, again_in_ms: int, *, failures: int = 0) -> None:
        """A ring that came during the read leaves the account due."""
        due = {"$cond": [{"$eq": ["$rings", held["rings"]]}, now_ms() + again_in_ms, 0]}
        await self.collection.update_one(_ours(held), [{"$set": {"due": due, "leaseUntil": 0, "failures": failures}}])
        self._bell.ring_here(KF_BELL, 0)


def _ours(held: Document) -> Document:
    return {"_id": held["_id"], "holder": held["holder"]}
