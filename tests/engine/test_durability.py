import pytest

from adapters.mongo.connection import Mongo
from adapters.services import Services
from adapters.settings import Settings


@pytest.mark.parametrize(
    ("options", "acknowledged_by"), [("", 1), ("?replicaSet=main", "majority"), ("?w=majority", "majority")]
)
async def test_writes_wait_for_the_journal_and_only_a_replica_set_for_a_majority(mongo_url, options, acknowledged_by):
    async with Services(Settings(mongo_url=f"{mongo_url}/durability{options}")) as services:
        assert services.get(Mongo).own("inbox").write_concern.document == {"w": acknowledged_by, "j": True}
