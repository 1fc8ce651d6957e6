"""The queries on messages that reports need. `messages.py` has the documents and their indexes."""

from datetime import datetime
from typing import Literal

from adapters.mongo.connection import Document, aggregate
from adapters.mongo.filters import MessageFilter
from adapters.mongo.messages import Messages, StoredMessage
from adapters.mongo.paging import between, equal, page
from adapters.mongo.stored import Stored
from adapters.services import Service, Services
from genjin.machine.messages import MESSAGE_STATUSES, MessageStatus

# A message that goes out by itself, such as a welcome, says nothing about how quick its employee is.
# WeCom gives the time of a send in whole seconds, so it can seem to come just before the message was due.
_TIME_TO_SEND = {
    "$cond": [{"$eq": ["$reason", "sent"]}, {"$max": [0, {"$subtract": ["$sentAt", "$dueAt"]}]}, "$$REMOVE"]
}
# MongoDB's own $median is approximate.
_MIDDLE = {"$divide": [{"$subtract": [{"$size": "$times"}, 1]}, 2]}
_MEDIAN = {"$avg": [{"$arrayElemAt": ["$times", {rounded: _MIDDLE}]} for rounded in ("$floor", "$ceil")]}


class StepGroup(Stored):
    """The messages of one step that fared alike."""

    version: int
    step: str
    status: MessageStatus
    reason: str
    count: int


class EmployeeGroup(Stored):
    """One employee's messages with one status."""

    employee: str | None = None
    employee_id: str | None = None
    status: MessageStatus
    count: int
    median_time_to_send: float | None = None


class TimeGroup(Stored):
    """The messages with one status that fell due in one hour or one day."""

    start: datetime
    status: MessageStatus
    count: int


class WaitingGroup(Stored):
    """The messages in the tasks that one employee has yet to send."""

    employee: str | None = None
    count: int
    since: int


class MessageSearch(Service):
    def __init__(self, services: Services) -> None:
        self._collection = services.get(Messages).collection

    async def page(
        self, workspace: str, wanted: MessageFilter, *, limit: int, after: str | None, newest_first: bool = False
    ) -> tuple[list[StoredMessage], str | None]:
        """In the order in which they fell due.

        MongoDB merges a few index ranges that are each in that order, where it would otherwise sort every match.
        For that the query names every value of the fields that the filter leaves open in its index.
        """
        query = _query(workspace, wanted)
        if (wanted.flow or wanted.employee or wanted.step) and not wanted.status:
            query["status"] = {"$in": MESSAGE_STATUSES}
        if wanted.status and not (wanted.flow or wanted.employee or wanted.customer):
            query["flow"] = {"$in": await self._collection.distinct("flow", {"workspace": workspace})}
        found, following = await page(
            self._collection, query, None, by="dueAt", limit=limit, after=after, newest_first=newest_first
        )
        return [StoredMessage.model_validate(document) for document in found], following

    async def of_entry(self, ref: str) -> list[StoredMessage]:
        """In the order in which they fell due. A message's key is its entry's ref, a dash and a digest."""
        found = await self._collection.find({"_id": {"$gt": f"{ref}-", "$lt": f"{ref}."}}).to_list()
        return sorted(map(StoredMessage.model_validate, found), key=lambda message: message.due_at)

    async def of_customer(self, workspace: str, customer: str, *, limit: int) -> list[StoredMessage]:
        """The latest first."""
        query, order = {"customer": customer, "workspace": workspace}, [("dueAt", -1), ("_id", -1)]
        found = await self._collection.find(query, sort=order, limit=limit).to_list()
        return [StoredMessage.model_validate(document) for document in found]

    async def by_step(self, workspace: str, wanted: MessageFilter) -> list[StepGroup]:
        groups = await self._groups(_query(workspace, wanted), ("version", "step", "status", "reason"))
        return [StepGroup.model_validate(group) for group in groups]

    async def latest_detail(self, workspace: str, wanted: MessageFilter) -> str | None:
        """The words that came with an error's code."""
        found = await self._collection.find_one(_query(workspace, wanted), {"detail": True}, sort=[("dueAt", -1)])
        return found.get("detail") if found else None

    async def by_employee(self, workspace: str, wanted: MessageFilter) -> list[EmployeeGroup]:
        groups = await self._groups(
            _query(workspace, wanted),
            ("employee", "status"),
            {"employeeId": {"$min": "$employeeId"}, "times": {"$push": _TIME_TO_SEND}},
            {"$set": {"times": {"$sortArray": {"input": "$times", "sortBy": 1}}}},
            {"$set": {"medianTimeToSend": _MEDIAN, "times": "$$REMOVE"}},
        )
        return [EmployeeGroup.model_validate(group) for group in groups]

    async def over_time(
        self, workspace: str, wanted: MessageFilter, unit: Literal["hour", "day"], zone: str
    ) -> list[TimeGroup]:
        start = {"$dateTrunc": {"date": {"$toDate": "$dueAt"}, "unit": unit, "timezone": zone}}
        group = {"_id": {"start": start, "status": "$status"}, "count": {"$sum": 1}}
        found = await aggregate(self._collection, [{"$match": _query(workspace, wanted)}, {"$group": group}])
        return [TimeGroup.model_validate(document | document["_id"]) for document in found]

    async def waiting_for_employees(self, workspace: str, employee: str | None = None) -> list[WaitingGroup]:
        query = _query(workspace, MessageFilter(status="waiting", reason="employee", employee=employee))
        if employee is None:
            query["flow"] = {"$in": await self._collection.distinct("flow", {"workspace": workspace})}
        groups = await self._groups(query, ("employee",), {"since": {"$min": "$dueAt"}})
        return [WaitingGroup.model_validate(group) for group in groups]

    async def _groups(
        self, query: Document, fields: tuple[str, ...], more: Document | None = None, *later_stages: Document
    ) -> list[Document]:
        """Count the matches that are alike in those fields."""
        group = {"_id": {field: f"${field}" for field in fields}, "count": {"$sum": 1}} | (more or {})
        found = await aggregate(self._collection, [{"$match": query}, {"$group": group}, *later_stages])
        return [document | document["_id"] for document in found]


def _query(workspace: str, wanted: MessageFilter) -> Document:
    return (
        equal(workspace=workspace, flow=wanted.flow, version=wanted.version, step=wanted.step)
        | equal(status=wanted.status, reason=wanted.reason, customer=wanted.customer)
        | equal(employee=wanted.employee and wanted.employee.lower())
        | between("dueAt", wanted.since, wanted.until)
    )
