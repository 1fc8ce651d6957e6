"""Each customer-service account's cursor, and the lease that gives it one reader at a time."""

import secrets
from collections.abc import Sequence

from pymongo import ReturnDocument

from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.mongo.notices import WorkNotices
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
        self._notices = services.get(WorkNotices)

    async def read_soon(self, workspace: str, account: str, time: int, token: str | None = None) -> None:
        """Make the account due for a read. Messages from before its first such request never become events."""
        known = {"format": STORED_FORMAT, "workspace": workspace, "account": account, "leaseUntil": 0}
        given = {"token": self._sealer.seal(token.encode()), "tokenUntil": now_ms() + _TOKEN_MS} if token else {}
        change = {
            "$setOnInsert": known | {"since": time - _BEFORE_FIRST_CALLBACK_MS},
            "$set": {"due": 0, **given},
            # A count of these requests, by which a reader sees that one came during its read.
            "$inc": {"rings": 1},
        }
        await self.collection.update_one({"_id": digest(workspace, account)}, change, upsert=True)
        self._notices.announce(KF_BELL)

    async def take(self, workspaces: Sequence[str]) -> Document | None:
        """Lease an account that is due."""
        now = now_ms()
        free = {"workspace": {"$in": workspaces}, "due": {"$lte": now}, "leaseUntil": {"$lte": now}}
        # Usually none is due, and a read says so more cheaply than a journaled write.
        if not await self.collection.find_one(free, {"_id": True}):
            return None
        lease = {"$set": {"holder": secrets.token_hex(8), "leaseUntil": now + _LEASE_MS}}
        taken: Document | None = await self.collection.find_one_and_update(
            free, lease, return_document=ReturnDocument.AFTER
        )
        return taken

    def token(self, leased: Document) -> str | None:
        return self._sealer.open(leased["token"]).decode() if leased.get("tokenUntil", 0) > now_ms() else None

    async def advance(self, leased: Document, cursor: str) -> bool:
        """Store the account's new cursor. False if another reader has the account now."""
        change = {"$set": {"cursor": cursor, "leaseUntil": now_ms() + _LEASE_MS}}
        return bool((await self.collection.update_one(_still_ours(leased), change)).matched_count)

    async def release(self, leased: Document, again_in_ms: int, *, failures: int = 0) -> None:
        """If a read was requested during this one, the account stays due."""
        due = {"$cond": [{"$eq": ["$rings", leased["rings"]]}, now_ms() + again_in_ms, 0]}
        await self.collection.update_one(
            _still_ours(leased), [{"$set": {"due": due, "leaseUntil": 0, "failures": failures}}]
        )
        self._notices.announce_here(KF_BELL, 0)


def _still_ours(leased: Document) -> Document:
    return {"_id": leased["_id"], "holder": leased["holder"]}
