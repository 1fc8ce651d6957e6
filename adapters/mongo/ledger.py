"""One entry per effect: who claimed it, and what came of it.

`state` is one of:
    claimed   its owner may be performing it
    released  nothing was done, so any attempt may claim it
    failed    nothing was done, so a later attempt may claim it
    unknown   it may have been done; only its owner's late result can change that
    accepted  it was done. `final` then says whether it was confirmed or withdrawn
"""

import secrets
from collections import OrderedDict
from dataclasses import dataclass, field

from pymongo import IndexModel, UpdateOne

from adapters.clock import now_ms
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.sealing import Sealer
from adapters.services import Service, Services
from genjin import limits
from genjin.durations import MINUTE
from genjin.errors import PermanentError
from genjin.identity import ref_of
from genjin.jsondata import JsonObject, from_text, to_bytes
from genjin.machine.outcomes import Accepted, Failed, Outcome, outcome_from_json, outcome_to_json
from genjin.machine.state import Effect

LEASE_MS = 6000
# The workflow withdraws on time. This much later, the reconciler stops relying on it.
_WITHDRAW_GRACE = 10 * MINUTE
_RECENT_RESULTS = 256


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    effect: Effect
    workspace: str
    repeatable: bool
    owner: str = field(default_factory=lambda: secrets.token_hex(8))


class Ledger(Service):
    INDEXES = (
        IndexModel(["leaseUntil"], partialFilterExpression={"leaseUntil": {"$exists": True}}),
        IndexModel(["withdrawAt"], partialFilterExpression={"withdrawAt": {"$exists": True}}),
        IndexModel(["workspace", "claimedAt"], partialFilterExpression={"state": "unknown"}),
    )

    def __init__(self, services: Services) -> None:
        mongo = services.get(Mongo)
        self.collection = mongo.own("ledger")
        self._journaled = Batched(services, self.collection)
        self._unjournaled = Batched(services, mongo.own("ledger", journaled=False))
        self._sealer = services.get(Sealer)
        self._recent: OrderedDict[str, Accepted] = OrderedDict()

    async def claim(self, claim: Claim, *, abandoned_by: str | None = None) -> bool:
        """Safe to repeat after a lost answer. Only a repeatable effect may be taken from its owner."""
        # If the claim to a repeatable effect is lost in a crash, the effect is repeated, which is harmless.
        writes = self._unjournaled if claim.repeatable else self._journaled
        operation = self._claiming(claim, abandoned_by, {"state": "claimed", "leaseUntil": now_ms() + LEASE_MS})
        return await writes.write(operation) is not Written.DUPLICATE

    def _claiming(self, claim: Claim, abandoned_by: str | None, standing: Document) -> UpdateOne:
        effect = claim.effect
        claimable: list[Document] = [
            {"state": "released"},
            {"state": "failed", "serial": {"$lt": effect.serial}},
            {"state": "claimed", "owner": {"$in": [claim.owner, abandoned_by]}},
        ]
        values = {
            "format": STORED_FORMAT,
            "workspace": claim.workspace,
            "action": effect.action,
            "step": effect.step,
            "serial": effect.serial,
            "owner": claim.owner,
            "claimedAt": now_ms(),
            "timeout": effect.timeout,
            "repeatable": claim.repeatable,
            # Reading back needs them after the workflow is gone.
            "arguments": None if claim.repeatable else self._sealer.seal(to_bytes(effect.arguments)),
        }
        return UpdateOne({"_id": effect.key, "$or": claimable}, {"$set": values | standing}, upsert=True)

    async def renew(self, claim: Claim) -> None:
        mine = {"_id": claim.effect.key, "owner": claim.owner, "state": "claimed"}
        await self._unjournaled.write(UpdateOne(mine, {"$set": {"leaseUntil": now_ms() + LEASE_MS}}))

    async def record(
        self, key: str, owner: str, outcome: Outcome | None, *, timeout: int, claim: Claim | None = None
    ) -> None:
        """Anything but an acceptance or a failure releases the claim. The owner itself passes its `claim`."""
        values: Document = {"state": "released"}
        if isinstance(outcome, Accepted | Failed):
            plain = to_bytes(outcome_to_json(outcome))
            values = {"state": _state_of(outcome), "outcome": self._sealer.seal(plain)}
            if isinstance(outcome, Accepted) and outcome.outstanding:
                values["withdrawAt"] = now_ms() + timeout + _WITHDRAW_GRACE
        mine = {"_id": key, "owner": owner}
        in_time = UpdateOne(mine | {"state": "claimed"}, {"$set": values, "$unset": {"leaseUntil": ""}})
        missed = await self._journaled.write(in_time) is not Written.DONE
        if missed and claim and claim.repeatable and isinstance(outcome, Accepted):
            # A crash of MongoDB may have taken the claim, and a report or a withdrawal needs the result.
            await self._journaled.write(self._claiming(claim, None, values))
        elif missed:
            # A late result replaces `unknown`. The instance has moved on by now, so nobody is watching it.
            late = values | ({"withdrawAt": now_ms()} if "withdrawAt" in values else {})
            await self._journaled.write(UpdateOne(mine | {"state": "unknown"}, {"$set": late}))
        if isinstance(outcome, Accepted) and len(plain) < 16 * limits.KIB:
            self._recent[key] = outcome
            if len(self._recent) > _RECENT_RESULTS:
                self._recent.popitem(last=False)

    async def get(self, key: str) -> Document | None:
        return await self._journaled.read(key)

    async def accepted(self, key: str) -> Accepted:
        if recent := self._recent.pop(key, None):
            return recent
        entry = await self.get(key)
        outcome = self.outcome(entry) if entry and entry["state"] == "accepted" else None
        if not isinstance(outcome, Accepted):
            raise PermanentError("no_result", "the ledger no longer has the result")
        return outcome

    def outcome(self, entry: Document, name: str = "outcome") -> Outcome:
        return outcome_from_json(from_text(self._sealer.open(entry[name])))

    def arguments(self, entry: Document) -> JsonObject:
        arguments: JsonObject = from_text(self._sealer.open(entry["arguments"]))
        return arguments

    async def conclude(self, key: str, final: Outcome) -> None:
        """Nothing more can come of it: it was confirmed, withdrawn, or failed after it was accepted."""
        sealed = self._sealer.seal(to_bytes(outcome_to_json(final)))
        await self._journaled.write(UpdateOne({"_id": key}, {"$set": {"final": sealed}, "$unset": {"withdrawAt": ""}}))

    async def withdraw_at(self, entries: Document, when: int) -> None:
        await self.collection.update_many(entries | {"withdrawAt": {"$exists": True}}, {"$set": {"withdrawAt": when}})


def entries_of(ref: str) -> Document:
    """A filter for one entry's effects, whose keys start with its ref."""
    return {"_id": {"$gt": f"{ref_of(ref)}-", "$lt": f"{ref_of(ref)}."}}


def _state_of(outcome: Accepted | Failed) -> str:
    if isinstance(outcome, Accepted):
        return "accepted"
    return "unknown" if outcome.kind == "unknown" else "failed"
