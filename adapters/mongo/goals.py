"""Each entry's goal and conversion. They are fields of its record, so one pass counts them by version and by arm."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from pydantic import Field
from pymongo import IndexModel

from adapters.mongo.connection import Document, aggregate
from adapters.mongo.instances import Instances
from adapters.mongo.paging import between
from adapters.mongo.stored import Stored
from adapters.mongo.transitions import Transition
from adapters.services import Service, Services
from genjin.customers.goals import Conversion, EntryGoal

_PAGE = 500


class Candidate(Stored):
    """An entry whose goal an event may meet."""

    ref: str = Field(alias="_id")
    workspace: str
    flow: str
    version: int
    zone: str
    trigger: str
    goal_keys: list[int]


@dataclass(frozen=True, slots=True, kw_only=True)
class GoalCount:
    """The entries of one version that took the same arms."""

    version: int
    splits: list[tuple[str, str]]
    entries: int
    conversions: int
    too_young: int
    value: float
    with_value: int


class Goals(Service):
    INDEXES = (IndexModel(["goalKeys", "goalUntil"], partialFilterExpression={"goalKeys": {"$exists": True}}),)

    def __init__(self, services: Services) -> None:
        self._instances = services.get(Instances)
        self.collection = self._instances.collection

    async def begin(self, ref: str, goal: EntryGoal) -> None:
        values = {"goalKeys": goal.subscription.match_keys(), "goalUntil": goal.until}
        await self._instances.apply_batched(ref, Transition(only_if={"trigger": {"$exists": True}}, values=values))

    async def convert(self, ref: str, conversion: Conversion) -> None:
        """The earliest event counts, in whatever order they are routed."""
        only_if = {"convertedAt": {"$not": {"$lte": conversion.at}}}
        values = {"convertedAt": conversion.at, "conversionValue": conversion.value}
        await self._instances.apply_batched(ref, Transition(only_if=only_if, values=values))

    async def candidates(self, match_keys: Sequence[int], earliest: int) -> AsyncIterator[list[Candidate]]:
        """Those that events with these match keys may convert, if the first of the events happened at `earliest`."""
        query = {
            "goalKeys": {"$in": match_keys, "$exists": True},
            "goalUntil": {"$gte": earliest},
            "convertedAt": {"$not": {"$lte": earliest}},
            "trigger": {"$exists": True},
        }
        fields = [field.alias or name for name, field in Candidate.model_fields.items()]
        found = self.collection.find(query, fields, hint="goalKeys_1_goalUntil_1")
        while page := await found.to_list(_PAGE):
            yield [Candidate.model_validate(document) for document in page]

    async def counts(
        self, workspace: str, flow: str, windows: dict[int, int], *, since: int | None, until: int | None, now: int
    ) -> list[GoalCount]:
        """`windows` has the `within` of each version to count. The period chooses entries by when they were made."""
        query = {"workspace": workspace, "version": {"$in": list(windows)}, "flow": flow}
        within = {"$arrayElemAt": [list(windows.values()), {"$indexOfArray": [list(windows), "$version"]}]}
        has_converted = {"$isNumber": "$convertedAt"}
        is_too_young = {"$and": [{"$not": has_converted}, {"$gt": [{"$add": ["$startedAt", within]}, now]}]}
        sums: Document = {
            "entries": 1,
            "conversions": {"$toInt": has_converted},
            "too_young": {"$toInt": is_too_young},
            "value": "$conversionValue",
            "with_value": {"$toInt": {"$isNumber": "$conversionValue"}},
        }
        by_arms = {"_id": {"version": "$version", "splits": "$splits"}}
        pipeline: list[Document] = [
            {"$match": query | between("createdAt", since, until)},
            {"$group": by_arms | {name: {"$sum": summed} for name, summed in sums.items()}},
        ]
        return [
            GoalCount(
                version=group["_id"]["version"],
                splits=[(step, arm) for step, arm in group["_id"].get("splits") or ()],
                **{name: group[name] for name in sums},
            )
            for group in await aggregate(self.collection, pipeline)
        ]
