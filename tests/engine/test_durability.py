"""The fault suite tries these against a replica set that fails over, and a standalone that is killed."""

import pytest

from adapters.mongo.connection import Mongo
from adapters.services import Services
from adapters.settings import Settings


@pytest.mark.parametrize("query", ["", "?w=majority", "?directConnection=true"])
async def test_a_standalone_is_asked_for_its_journal_and_not_for_a_majority(mongo_url, query):
    async with Services(Settings(mongo_url=f"{mongo_url}/durability{query}")) as services:
        await services.get(Mongo).connect()
        assert services.get(Mongo).own("inbox").write_concern.document == {"w": 1, "j": True}


@pytest.mark.parametrize("query", ["", "?w=1", "?replicaSet=main"])
async def test_any_other_server_is_asked_for_a_majority_within_a_deadline_whatever_the_address_says(query):
    async with Services(Settings(mongo_url=f"mongodb://127.0.0.1:1/durability{query}")) as services:
        concern = services.get(Mongo).own("inbox").write_concern.document
        assert concern == {"w": "majority", "j": True, "wtimeout": 8000}
