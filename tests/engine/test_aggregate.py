import pytest
from pymongo.errors import OperationFailure

from adapters.mongo.connection import Mongo, aggregate
from adapters.services import Services
from adapters.settings import Settings

LIMITS = (
    "internalDocumentSourceGroupMaxMemoryBytes",
    "internalQuerySlotBasedExecutionHashAggApproxMemoryUseInBytesBeforeSpill",
)


async def test_a_count_with_more_groups_than_fit_in_memory_is_still_whole(mongo_url):
    async with Services(Settings(mongo_url=f"{mongo_url}/aggregate")) as services:
        rows, admin = services.get(Mongo).own("rows"), services.get(Mongo).database.client.admin
        await rows.insert_many({"route": f"route {n % 1000}"} for n in range(2000))
        pipeline = [{"$group": {"_id": "$route", "count": {"$sum": 1}}}]
        usual = {name: (await admin.command({"setParameter": 1, name: 10_000}))["was"] for name in LIMITS}
        try:
            with pytest.raises(OperationFailure):
                await rows.aggregate(pipeline, allowDiskUse=False)
            assert [group["count"] for group in await aggregate(rows, pipeline)] == [2] * 1000
        finally:
            await admin.command({"setParameter": 1, **usual})
