"""The ledger entries of messages that go by mass-send tasks. An entry's `task` says where it is.

    claimed ─► queued in a gathering ─► queued in a task ─► accepted in a task ─► final
                                              ▲                      │
                                              └── in a gathering ◄───┘  when its task is replaced

Every change names the place that the entry is expected in, so a worker that has lost its lease moves nobody.
"""

from collections.abc import Sequence
from itertools import groupby

from pymongo import UpdateOne

from adapters.clock import now_ms
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Document
from adapters.mongo.ledger import LEAVERS, WITHDRAW_GRACE, Ledger, LedgerEntry, Membership
from adapters.sealing import Sealer
from adapters.services import Service, Services
from genjin.durations import DAY
from genjin.jsondata import JsonObject, to_bytes
from genjin.machine.outcomes import Accepted, Failed, Outcome

RECALLED = "recalled"
"""A reason to leave that counts only until the task is made: the step wants to think again."""

_IN_A_TASK = {"task": {"$exists": True}}


class TaskMembers(Service):
    def __init__(self, services: Services) -> None:
        self._ledger, self._sealer = services.get(Ledger), services.get(Sealer)
        self._collection = self._ledger.collection
        self._batched = Batched(services, self._collection)

    async def queue(self, key: str, owner: str, task: str, member: Membership, arguments: JsonObject) -> bool:
        """The owner of a claim hands its effect over. False if the claim is no longer theirs."""
        # A `withdrawAt` is what lets the reconciler withdraw it if its workflow is terminated.
        values = {"state": "queued", "task": task, "withdrawAt": now_ms() + 30 * DAY} | self._content(member, arguments)
        claimed = {"_id": key, "owner": owner, "state": "claimed"}
        operation = UpdateOne(claimed, {"$set": values, "$unset": {"leaseUntil": ""}})
        if await self._batched.write(operation) is Written.DONE:
            return True
        entry = await self._ledger.get(key)
        return entry is not None and (entry.owner, entry.task) == (owner, task)

    async def adopt(self, entry: LedgerEntry, task: str, member: Membership, arguments: JsonObject) -> None:
        """An entry that was made without a task: by format 1, or by `recover`."""
        values: Document = {"format": STORED_FORMAT, "task": task} | self._content(member, arguments)
        if entry.state == "accepted":
            values["deadline"] = entry.claimed_at + entry.timeout
        else:
            values |= {"state": "queued", "withdrawAt": now_ms() + 30 * DAY}
        await self._collection.update_one({"_id": entry.key}, {"$set": values, "$unset": {"leaseUntil": ""}})

    async def reword(self, entry: LedgerEntry, member: Membership, arguments: JsonObject) -> LedgerEntry:
        content = self._content(member, arguments)
        await self._batched.write(UpdateOne({"_id": entry.key, "task": entry.task}, {"$set": content}))
        return entry.model_copy(update={"member": member, "arguments": content["arguments"]})

    def _content(self, member: Membership, arguments: JsonObject) -> Document:
        return {"member": member.to_document(), "arguments": self._sealer.seal(to_bytes(arguments))}

    async def of(self, task: str, *, only_leaving: bool = False) -> list[LedgerEntry]:
        if only_leaving:
            return await self._find(_members_of(task) | {"leaving": {"$exists": True}}, hint=LEAVERS)
        return await self._find(_members_of(task))

    async def count(self, task: str) -> int:
        return await self._collection.count_documents(_members_of(task))

    async def addressed_to(self, workspace: str, recipients: Sequence[str]) -> list[LedgerEntry]:
        return await self._find({"member.recipient": {"$in": recipients}, "workspace": workspace, **_IN_A_TASK})

    async def without_a_task(self, action: str) -> list[LedgerEntry]:
        """Those of format 1 that are outstanding, or were under way when their worker died."""
        unfinished = [{"withdrawAt": {"$exists": True}}, {"leaseUntil": {"$exists": True}}]
        return await self._find({"$or": unfinished, "format": 1, "action": action, "repeatable": False})

    async def _find(self, query: Document, hint: str | None = None) -> list[LedgerEntry]:
        found = await self._collection.find(query, batch_size=5000, hint=hint).to_list()
        return sorted((LedgerEntry.model_validate(each) for each in found), key=lambda entry: entry.claimed_at)

    async def move(self, entries: Sequence[LedgerEntry], source: str, target: str) -> None:
        await self._change(entries, source, {"$set": {"task": target}})

    async def accept(self, entries: Sequence[LedgerEntry], task: str, outcome: Accepted) -> None:
        """One that was accepted before keeps its first result and its deadline."""
        assert outcome.at
        for timeout, alike in groupby(sorted(entries, key=lambda e: e.timeout), key=lambda e: e.timeout):
            deadline = outcome.at + timeout
            values = {"state": "accepted", "outcome": self._ledger.seal(outcome), "deadline": deadline}
            change = {"$set": values | {"withdrawAt": deadline + WITHDRAW_GRACE}}
            await self._change(list(alike), task, change, state="queued")

    async def settle(self, entries: Sequence[LedgerEntry], task: str, outcome: Outcome) -> None:
        """For one that was never accepted this is its attempt's outcome, and for the others it is final."""
        sealed, done = self._ledger.seal(outcome), {"withdrawAt": ""}
        state = ("unknown" if outcome.kind == "unknown" else "failed") if isinstance(outcome, Failed) else "released"
        queued = [entry for entry in entries if entry.state == "queued"]
        await self._change(queued, task, {"$set": {"state": state, "outcome": sealed}, "$unset": done}, state="queued")
        # `list --unknown` and `retry` go by the state.
        final = {"final": sealed} | ({"state": "unknown"} if state == "unknown" else {})
        accepted = [entry for entry in entries if entry.state == "accepted"]
        await self._change(accepted, task, {"$set": final, "$unset": done}, final=None)

    async def let_go(self, entries: Sequence[LedgerEntry], task: str) -> None:
        """Once their instances have been told."""
        # One of them may have joined again by now.
        await self._change(entries, task, {"$unset": {"task": ""}}, withdrawAt=None)

    async def ask_to_leave(self, key: str, reason: str) -> None:
        still_in = {"_id": key, "leaving": {"$in": [None, RECALLED]}, **_IN_A_TASK}
        await self._batched.write(UpdateOne(still_in, {"$set": {"leaving": reason}}))

    async def _change(self, entries: Sequence[LedgerEntry], task: str, change: Document, **only_if: object) -> None:
        if entries:
            query = {"_id": {"$in": [entry.key for entry in entries]}, "task": task, **only_if}
            await self._collection.update_many(query, change, hint="_id_")


def _members_of(task: str) -> Document:
    return {"task": {"$eq": task, "$exists": True}}
