"""One document for each mass-send task, and for each gathering of messages that will become tasks.

Workers lease a document to take its next step. `activities/tasks/` has the steps.

    gathering ─► planned ─► called ─► made ─► open ─► cancelling ─► cancelled
                    │          │                │                       │
                    └──────────┴────────────────┴───────────────────────┴─► done
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from cachetools import TTLCache
from pydantic import Field
from pydantic.alias_generators import to_camel
from pymongo import IndexModel, InsertOne, UpdateOne
from pymongo.errors import DuplicateKeyError, PyMongoError

from adapters.batching import Batcher, Tick
from adapters.clock import now_ms, sleep
from adapters.lanes import Lane
from adapters.mongo import leases
from adapters.mongo.batched import Batched
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.mongo.leases import LEASE
from adapters.mongo.notices import WorkNotices
from adapters.mongo.stored import Stored
from adapters.services import Service, Services
from genjin.durations import DAY, SECOND
from genjin.errors import Conflict
from genjin.jsondata import JsonObject
from genjin.times import from_ms

State = Literal["gathering", "planned", "called", "made", "open", "cancelling", "cancelled", "done"]

_QUEUE = leases.WorkQueue("_id")


class Origin(Stored):
    """Where a task's messages come from. A task hands it on to the one that replaces it."""

    workspace: str
    flow: str
    batched: bool
    zone: str
    window: JsonObject | None = None
    gathering: str
    """The id of the gathering that they go back to if the task is not made."""
    employee: str | None = None
    """Set if it is the instances' own employee who sends, so that only that employee's instances can add to it."""
    replaces: str | None = None
    """WeCom's id of the task that was cancelled."""
    to_tell: list[str] = Field(default_factory=list)
    """The employees who had that task, until they have been told."""


class Task(Stored):
    id: str = Field(alias="_id")
    state: State
    origin: Origin
    changes: int = 0
    """Grows whenever something happens to a member, so that the worker that has the lease takes another step."""
    changes_seen: int = -1
    tries: int = 0

    # Of a gathering, since it was last closed.
    opened_at: int = 0
    ready_at: int = 0
    """It is not closed before this."""
    due_ats: list[int] = Field(default_factory=list)

    # Of a task.
    sender: str | None = None
    to_groups: bool = False
    called_at: int = 0
    searching_since: int = 0
    msgid: str | None = None
    refused: list[str] = Field(default_factory=list)
    """The recipients that WeCom left out."""
    size: int = 1
    deadline: int = 0
    """The earliest of its members'."""
    read_at: int = 0
    remind_at: int | None = None
    reminders: int = 0
    absent: list[str] = Field(default_factory=list)
    """Recipients who were voided, and were left in because they are no longer contacts."""
    cancelling_since: int = 0
    holders: list[str] = Field(default_factory=list)
    """The employees who had not sent it when it was cancelled."""
    last_read: Literal["just_before", "earlier", "failed"] = "just_before"
    """How the last read stood to the cancel, which says how sure it is that the task was unsent."""


class LeaseLost(Conflict):
    def __init__(self) -> None:
        super().__init__("another worker has taken over this task")


@dataclass(slots=True)
class Leased:
    """A task that this worker may change. Each change fails if another worker has taken over."""

    store: Tasks
    task: Task
    lease: str
    until: int

    async def change(self, **values: object) -> None:
        await self._update(_setting(values))
        self.task = self.task.model_copy(update=values)

    async def start_afresh(self) -> None:
        """A gathering is about to be closed. The next message that joins it opens it again."""
        await self._update({"$unset": {"openedAt": "", "readyAt": "", "dueAts": ""}})

    async def come_back(self, at: int, *, lane: Lane = "live", **values: object) -> None:
        """Give up the lease until then, or only for a moment if something has happened to a member meanwhile."""
        given = _setting({"tries": 0} | values)["$set"]
        await self._leave({"$set": given | {"queue": lane, "due": at}, "$unset": {"lease": ""}}, given)
        if at < now_ms() + LEASE:
            self.store.notices.announce_here(f"tasks.{lane}", max(0, at - now_ms()) + 1)

    async def try_again(self, after: int = 0) -> None:
        """The gaps grow with each step in a row that got nowhere."""
        await self.come_back(now_ms() + max(after, self.task.tries * SECOND // 2), tries=self.task.tries)

    async def finish(self) -> None:
        """It stays for a day, so that a search for a lost task knows whose this one is."""
        state = {} if self.task.state == "gathering" else {"state": "done"}
        done = {
            "$set": state | {"dropAt": from_ms(now_ms() + DAY), "tries": 0},
            "$unset": dict.fromkeys((*leases.FIELDS, "absent", "refused"), ""),
        }
        await self._leave(done, state)

    def require_lease(self) -> None:
        """Just before a call to WeCom that must not be made twice."""
        if now_ms() > self.until - SECOND:
            raise LeaseLost

    async def _leave(self, change: Document, otherwise: Document) -> None:
        unchanged = {"_id": self.task.id, "lease": self.lease, "changes": self.task.changes}
        if not (await self.store.collection.update_one(unchanged, change)).matched_count:
            await self._update({"$set": otherwise | {"queue": "live", "due": now_ms()}, "$unset": {"lease": ""}})
            self.store.notices.announce_here("tasks.live", 0)

    async def _update(self, change: Document) -> None:
        if not (
            await self.store.collection.update_one({"_id": self.task.id, "lease": self.lease}, change)
        ).matched_count:
            raise LeaseLost

    async def _keep_renewing(self) -> None:
        while True:
            await sleep(LEASE / 4)
            with suppress(PyMongoError):
                await self._update({"$set": {"due": (until := now_ms() + LEASE)}})
                self.until = until

    @asynccontextmanager
    async def renewed(self) -> AsyncIterator[None]:
        renewing = asyncio.create_task(self._keep_renewing())
        try:
            yield
        finally:
            renewing.cancel()
            await asyncio.gather(renewing, return_exceptions=True)


class Tasks(Service):
    INDEXES = (
        _QUEUE.index(),
        IndexModel(["msgid"], unique=True, partialFilterExpression={"msgid": {"$exists": True}}),
        IndexModel(["absent"], partialFilterExpression={"absent": {"$exists": True}}),
        IndexModel(["dropAt"], expireAfterSeconds=0),
    )

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("tasks")
        self.notices = services.get(WorkNotices)
        self._stirring = Batcher(self._stir_all, services.get(Tick))
        self._opening = Batcher(self._open_all, services.get(Tick))
        self._batched = Batched(services, self.collection)
        self._opened: TTLCache[str, bool] = TTLCache(10_000, ttl=3600)

    async def add(self, task: Task, *, due: int, lease: str | None = None) -> None:
        """Safe to repeat."""
        document = task.to_document() | {"format": STORED_FORMAT, "changes": 0, "queue": "live", "due": due}
        await self._batched.write(InsertOne(document | ({"lease": lease} if lease else {})))

    async def add_leased(self, task: Task) -> Leased:
        await self.add(task, due=(until := now_ms() + LEASE), lease=task.id)
        return Leased(self, task, task.id, until)

    async def open_gathering(self, origin: Origin, ready_at: int, due_at: int | None = None) -> None:
        """One that is open already keeps its times."""
        await self._opening.submit((origin, ready_at, due_at))
        self._opened[origin.gathering] = True

    def was_opened_here(self, gathering: str) -> bool:
        """Then its document is there, and `stir` will find it."""
        return gathering in self._opened

    async def _open_all(self, asked: list[tuple[Origin, int, int | None]]) -> list[None]:
        operations = []
        for origin, ready_at, due_at in {(each[0].gathering, each[2]): each for each in reversed(asked)}.values():
            opened = {
                "$inc": {"changes": 1},
                "$set": {"format": STORED_FORMAT, "state": "gathering", "origin": origin.to_document()},
                "$min": {"openedAt": now_ms(), "readyAt": ready_at},
                "$addToSet": {"dueAts": {"$each": [due_at] if due_at else []}},
                "$unset": {"dropAt": ""},
            }
            waiting = {"$set": {"queue": "live"}, "$min": {"due": ready_at}}
            operations += [
                UpdateOne({"_id": origin.gathering}, opened, upsert=True),
                UpdateOne({"_id": origin.gathering, "lease": None}, waiting),
            ]
        await self.collection.bulk_write(operations)
        return [None] * len(asked)

    async def stir(self, task: str) -> None:
        """Something has happened to a member, so the task's next step is due at once."""
        await self._stirring.submit(task)

    async def _stir_all(self, ids: list[str]) -> list[None]:
        await self._stir_where({"_id": {"$in": list(set(ids))}})
        return [None] * len(ids)

    async def stir_flow(self, workspace: str, flow: str) -> None:
        await self._stir_where(_of_flow(workspace, flow))

    async def stir_where_absent(self, customers: Sequence[str]) -> None:
        """A task that still names one of these customers can reach them again."""
        if customers:
            await self._stir_where({"absent": {"$in": customers, "$exists": True}})

    async def _stir_where(self, query: Document) -> None:
        if (await self.collection.update_many(query, {"$inc": {"changes": 1}})).matched_count:
            change = {"$set": {"queue": "live", "due": now_ms()}, "$unset": {"dropAt": ""}}
            await self.collection.update_many(query | {"lease": None}, change)
            self.notices.announce("tasks.live")

    async def take(self, lane: Lane, limit: int) -> list[Leased]:
        until = now_ms() + LEASE
        found, lease = await _QUEUE.take(self.collection, lane, limit, {"_id": True})
        # They are read again, since one may have changed between being found and being leased.
        ours = {"_id": {"$in": [each["_id"] for each in found]}, "lease": lease}
        documents = await self.collection.find(ours).to_list() if found else []
        return [Leased(self, Task.model_validate(document), lease, until) for document in documents]

    async def report_late_answer(self, task: Task, msgid: str, refused: list[str]) -> bool:
        """By a worker that lost its lease during the call. False if the task has gone on without this answer."""
        with suppress(DuplicateKeyError):
            await self._overrule(task, ["called"], {"state": "made", "msgid": msgid, "refused": refused})
        return bool(await self.owned([msgid]))

    async def report_no_call(self, task: Task) -> None:
        """By a worker that lost its lease before the call, so that nobody searches for a task that was never made."""
        await self._overrule(task, ["planned", "called", "done"], {"state": "planned"})

    async def _overrule(self, task: Task, states: list[State], values: Document) -> None:
        change = {"$set": values | {"queue": "live", "due": now_ms()}, "$unset": {"lease": "", "dropAt": ""}}
        await self.collection.update_one({"_id": task.id, "state": {"$in": states}}, change)

    async def is_being_made_alone(self, task: str) -> bool:
        """Whether its one member's own activity still has it. That activity wakes nobody with the outcome."""
        query = {"_id": task, "lease": task, "origin.batched": False}
        return await self.collection.find_one(query, ["_id"]) is not None

    async def has_planned(self, gathering: str) -> bool:
        """Whether a task that has not been made holds members of this gathering."""
        query = {"queue": {"$eq": "live", "$exists": True}, "state": "planned", "origin.gathering": gathering}
        return await self.collection.find_one(query, ["_id"]) is not None

    async def has_rival(self, task: Task) -> bool:
        """Whether the answer is missing for another task of this kind and sender too."""
        alike = {"state": "called", "sender": task.sender, "toGroups": task.to_groups or None}
        query = {"queue": {"$exists": True}, "_id": {"$ne": task.id}, **alike}
        return await self.collection.find_one(query, ["_id"]) is not None

    async def count_stirred(self, workspace: str, flow: str) -> int:
        """The flow's tasks that WeCom may have, and that no worker has looked at since they were last stirred."""
        at_wecom = {"state": {"$in": ["called", "made", "open", "cancelling"]}}
        unseen = {"$expr": {"$ne": ["$changes", "$changesSeen"]}}
        return await self.collection.count_documents(_of_flow(workspace, flow) | at_wecom | unseen)

    async def with_msgid(self, msgid: str) -> Task | None:
        found = await self.collection.find_one({"msgid": {"$eq": msgid, "$exists": True}})
        return Task.model_validate(found) if found else None

    async def owned(self, msgids: Sequence[str]) -> set[str]:
        return set(await self.collection.distinct("msgid", {"msgid": {"$in": msgids, "$exists": True}}))

    async def unsettled_by_a_restore(self) -> list[Task]:
        """Those that may have been made since the copy, although the copy does not say so."""
        query = {"queue": {"$exists": True}, "state": {"$in": ["gathering", "planned", "called", "cancelled"]}}
        return [Task.model_validate(document) async for document in self.collection.find(query)]


def _of_flow(workspace: str, flow: str) -> Document:
    return {"queue": {"$exists": True}, "origin.workspace": workspace, "origin.flow": flow}


def _setting(values: dict[str, object]) -> Document:
    return {
        "$set": {
            to_camel(name): each.to_document() if isinstance(each, Stored) else each for name, each in values.items()
        }
    }
