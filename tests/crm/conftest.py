import asyncio

import pytest

from tests.crm.harness import bench_with, own_database
from tests.crm.schemas import SCHEMAS
from tests.support.targets import Target, target


@pytest.fixture(scope="module", params=SCHEMAS)
def schema(request):
    """Each test that depends on a name runs twice, and only the settings tell genjin of the second schema."""
    return SCHEMAS[request.param]


@pytest.fixture
async def web(schema):
    """For actions that need no database."""
    async with bench_with(schema) as bench:
        yield bench


@pytest.fixture(scope="session")
def crm_url(mongo_url):
    return own_database(mongo_url)


@pytest.fixture
async def crm(schema, crm_url):
    async with bench_with(schema, mongo_url=crm_url) as bench:
        yield bench
        # Creating collections is what takes the time, so they are emptied and kept.
        database = bench.collection("any").database
        await asyncio.gather(*(database[name].delete_many({}) for name in await database.list_collection_names()))


@pytest.fixture(scope="session")
async def _targets():
    async with target() as first, target() as second:
        yield first, second


def _fresh(served: Target):
    served.reset()
    return served


@pytest.fixture
def hook(_targets):
    return _fresh(_targets[0])


@pytest.fixture
def elsewhere(_targets):
    """A second origin."""
    return _fresh(_targets[1])
