"""One entry for each effect: who claimed it, and what came of it."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from cachetools import TTLCache
from pydantic import Field
from pymongo import IndexModel, InsertOne, UpdateOne

from adapters.clock import now_ms
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.mongo.leases import LEASE
from adapters.mongo.stored import Stored
from adapters.sealing import Sealer
from adapters.services import Service, Services
from genjin import limits
from genjin.durations import MINUTE
from genjin.errors import PermanentError
from genjin.identity import ref_of
from genjin.jsondata import JsonObject, from_text, to_bytes
from genjin.machine.outcomes import Accepted, Failed, Outcome, outcome_from_json, outcome_to_json
from genjin.machine.state import Effect

# The workflow withdraws on time. This much later, the reconciler stops relying on it.
WITHDRAW_GRACE = 10 * MINUTE
LEAVERS = "leavers"
"""The index of the members that are to be taken out of their tasks."""
_LARGEST_CACHED = 16 * limits.KIB


class Membership(Stored):
    recipient: str
    is_group: bool
    content: str
    """A fingerprint of all that the members of one task must share."""
    wording: str
    """A fingerprint of the step's `with`."""
    step_waits: bool
    """Whether its instance is woken as soon as the task is made."""


class LedgerEntry(Stored):
    key: str = Field(alias="_id")
    state: Literal["claimed", "queued", "released", "failed", "unknown", "accepted"]
    """
    claimed   Its owner may be performing it.
    queued    It waits for its mass-send task to be made. See `task_members.py`.
    released  Nothing was done, so any attempt may claim it.
    failed    Nothing was done, so a later attempt may claim it.
    unknown   It may have been done. Only its owner's late result can change that.
    accepted  It was done. `final` then says whether it was confirmed or withdrawn.
    """
    workspace: str
    action: str
    step: str
    serial: int
    owner: str
    claimed_at: int
    lease_until: int | None = None
    timeout: int
    repeatable: bool
    arguments: bytes | None = None
    outcome: bytes | None = None
    final: bytes | None = None
    member: Membership | None = None
    """For a message that goes by a mass-send task."""
    task: str | None = None
    """The task, or the gathering, that it is in now."""
    deadline: int | None = None
    withdraw_at: int | None = None
    """Set for as long as it can still take effect."""
    leaving: str | None = None
    """Why it is to be taken out of its task."""

    @property
    def ref(self) -> str:
        return ref_of(self.key)


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    effect: Effect
    workspace: str
    repeatable: bool
    owner: str = field(default_factory=lambda: secrets.token_hex(8))
    made_at: int = field(default_factory=now_ms)


class Ledger(Service):
    INDEXES = (
        IndexModel(["leaseUntil"], partialFilterExpression={"leaseUntil": {"$exists": True}}),
        IndexModel(["withdrawAt"], partialFilterExpression={"withdrawAt": {"$exists": True}}),
        IndexModel(["task"], partialFilterExpression={"task": {"$exists": True}}),
        IndexModel(["task", "leaving"], name=LEAVERS, partialFilterExpression={"leaving": {"$exists": True}}),
        IndexModel(["member.recipient", "workspace"], partialFilterExpression={"task": {"$exists": True}}),
        IndexModel(["workspace", "claimedAt"], partialFilterExpression={"state": "unknown"}),
    )

    def __init__(self, services: Services) -> None:
        mongo = services.get(Mongo)
        self.collection = mongo.own("ledger")
        self._journaled = Batched(services, self.collection)
        self._unjournaled = Batched(services, mongo.own("ledger", journaled=False))
        self._sealer = services.get(Sealer)
        self._just_accepted: TTLCache[str, tuple[Accepted, int]] = TTLCache(256, ttl=10)

    # Claiming and recording.

    async def claim(self, claim: Claim, *, abandoned_by: str | None = None) -> bool:
        """Safe to repeat after a lost answer. Only a repeatable effect may be taken from its owner."""
        # If the claim to a repeatable effect is lost in a crash, the effect is repeated, which is harmless.
        writes = self._unjournaled if claim.repeatable else self._journaled
        values = {"state": "claimed", "claimedAt": now_ms(), "leaseUntil": now_ms() + LEASE}
        # Nearly every claim is the first, and an insert costs MongoDB a sixth of what an upsert does.
        first = InsertOne({"_id": claim.effect.key} | self._description(claim) | values)
        if await writes.write(first) is not Written.DUPLICATE:
            return True
        return await writes.write(self._claiming(claim, abandoned_by, values)) is not Written.DUPLICATE

    def _claiming(self, claim: Claim, abandoned_by: str | None, state: Document) -> UpdateOne:
        effect = claim.effect
        claimable: list[Document] = [
            {"state": "released"},
            {"state": "failed", "serial": {"$lt": effect.serial}},
            {"state": "claimed", "owner": {"$in": [claim.owner, abandoned_by]}},
        ]
        earlier = dict.fromkeys({"outcome", "task", "leaving"} - state.keys(), "")
        change = {"$set": self._description(claim) | state, "$unset": earlier}
        return UpdateOne({"_id": effect.key, "$or": claimable}, change, upsert=True)

    def _description(self, claim: Claim) -> Document:
        effect = claim.effect
        return {
            "format": STORED_FORMAT,
            "workspace": claim.workspace,
            "action": effect.action,
            "step": effect.step,
            "serial": effect.serial,
            "owner": claim.owner,
            "claimedAt": claim.made_at,
            "timeout": effect.timeout,
            "repeatable": claim.repeatable,
            # Reading back needs them after the workflow is gone.
            "arguments": None if claim.repeatable else self._sealer.seal(to_bytes(effect.arguments)),
        }

    async def renew(self, claim: Claim) -> None:
        mine = {"_id": claim.effect.key, "owner": claim.owner, "state": "claimed"}
        await self._unjournaled.write(UpdateOne(mine, {"$set": {"leaseUntil": now_ms() + LEASE}}))

    async def record(self, claim: Claim, outcome: Outcome | None) -> None:
        """By the claim's owner. Anything but an acceptance or a failure releases the claim."""
        key, values = claim.effect.key, self._result(outcome, claim.effect.timeout)
        if not await self._end_claim(key, claim.owner, values):
            if claim.repeatable and isinstance(outcome, Accepted):
                # A crash of MongoDB may have taken the claim, and a report or a withdrawal needs the result.
                await self._journaled.write(self._claiming(claim, None, values))
            else:
                # A late result replaces `unknown`. The instance has moved on by now, so nobody is watching it.
                late = values | ({"withdrawAt": now_ms()} if "withdrawAt" in values else {})
                given_up = {"_id": key, "owner": claim.owner, "state": "unknown"}
                await self._journaled.write(UpdateOne(given_up, {"$set": late}))
        if isinstance(outcome, Accepted) and len(values["outcome"]) < _LARGEST_CACHED:
            self._just_accepted[key] = outcome, claim.made_at

    async def record_for_owner(self, entry: LedgerEntry, outcome: Outcome | None) -> None:
        """For a claim that its owner has abandoned."""
        await self._end_claim(entry.key, entry.owner, self._result(outcome, entry.timeout))

    async def put_back(self, claim: Claim, outcome: Outcome) -> None:
        """An effect that was performed before a restore lost its entry."""
        entry = await self.get(claim.effect.key)
        if entry is None or entry.state != "accepted":
            await self.collection.delete_one({"_id": claim.effect.key})
            await self._journaled.write(self._claiming(claim, None, self._result(outcome, claim.effect.timeout)))

    async def _end_claim(self, key: str, owner: str, values: Document) -> bool:
        claimed = {"_id": key, "owner": owner, "state": "claimed"}
        operation = UpdateOne(claimed, {"$set": values, "$unset": {"leaseUntil": ""}})
        return await self._journaled.write(operation) is Written.DONE

    def _result(self, outcome: Outcome | None, timeout: int) -> Document:
        if not isinstance(outcome, Accepted | Failed):
            return {"state": "released"}
        values: Document = {"outcome": self.seal(outcome)}
        if isinstance(outcome, Failed):
            return values | {"state": "unknown" if outcome.kind == "unknown" else "failed"}
        if outcome.outstanding:
            values["withdrawAt"] = now_ms() + timeout + WITHDRAW_GRACE
        return values | {"state": "accepted"}

    # Reading.

    async def get(self, key: str) -> LedgerEntry | None:
        found = await self._journaled.read(key)
        return LedgerEntry.model_validate(found) if found else None

    def just_accepted(self, key: str) -> tuple[Accepted, int] | None:
        """An acceptance that this process recorded a moment ago, and when it was claimed. One never changes."""
        return self._just_accepted.get(key)

    async def accepted(self, key: str) -> Accepted:
        if recent := self.just_accepted(key):
            return recent[0]
        entry = await self.get(key)
        outcome = self.open(entry.outcome) if entry and entry.state == "accepted" else None
        if not isinstance(outcome, Accepted):
            raise PermanentError("no_result", "the ledger no longer has the result")
        return outcome

    def open(self, sealed: bytes | None) -> Outcome:
        assert sealed
        return outcome_from_json(from_text(self._sealer.open(sealed)))

    def seal(self, outcome: Outcome) -> bytes:
        return self._sealer.seal(to_bytes(outcome_to_json(outcome)))

    def arguments(self, entry: LedgerEntry) -> JsonObject:
        assert entry.arguments
        arguments: JsonObject = from_text(self._sealer.open(entry.arguments))
        return arguments

    async def refs_with_unknown(self, workspace: str) -> list[str]:
        keys = await self.collection.distinct("_id", {"workspace": workspace, "state": "unknown"})
        return [ref_of(key) for key in keys]

    async def count_unknown(self) -> int:
        return await self.collection.count_documents({"state": "unknown", "workspace": {"$gte": ""}})

    # Withdrawing and repairing.

    async def conclude(self, key: str, final: Outcome) -> None:
        """Nothing more can come of it: it was confirmed, withdrawn, or failed after it was accepted."""
        change = {"$set": {"final": self.seal(final)}, "$unset": {"withdrawAt": ""}}
        await self._journaled.write(UpdateOne({"_id": key}, change))

    async def withdraw_at(self, key: str, when: int) -> None:
        await self._withdraw_at({"_id": key}, when)

    async def withdraw_all(self, ref: str) -> None:
        """Have the reconciler withdraw whatever the instance still has outstanding."""
        await self._withdraw_at(_entries_of(ref), now_ms())

    async def _withdraw_at(self, entries: Document, when: int) -> None:
        await self.collection.update_many(entries | {"withdrawAt": {"$exists": True}}, {"$set": {"withdrawAt": when}})

    async def outstanding(self, ref: str) -> list[LedgerEntry]:
        return await self._find(_entries_of(ref) | {"withdrawAt": {"$exists": True}})

    async def abandoned(self, lease_ended_before: int, limit: int) -> list[LedgerEntry]:
        return await self._find({"leaseUntil": {"$lte": lease_ended_before}}, limit)

    async def due_for_withdrawal(self, limit: int) -> list[LedgerEntry]:
        return await self._find({"withdrawAt": {"$lte": now_ms()}}, limit)

    async def _find(self, query: Document, limit: int = 0) -> list[LedgerEntry]:
        return [LedgerEntry.model_validate(each) for each in await self.collection.find(query, limit=limit).to_list()]

    async def purge(self, refs: Sequence[str]) -> None:
        if refs:
            await self.collection.delete_many({"$or": [_entries_of(ref) for ref in refs]})


def _entries_of(ref: str) -> Document:
    """The keys of an instance's effects start with its ref."""
    return {"_id": {"$gt": f"{ref}-", "$lt": f"{ref}."}}
