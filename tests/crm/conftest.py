import pytest

from tests.crm.harness import bench_with, own_database
from tests.support.targets import Target, target


@pytest.fixture
async def web():
    """For actions that need no database."""
    async with bench_with() as bench:
        yield bench


@pytest.fixture(scope="session")
def crm_url(mongo_url):
    return own_database(mongo_url)


@pytest.fixture
async def crm(crm_url):
    async with bench_with(mongo_url=crm_url) as bench:
        yield bench
        # Creating collections is what takes the time, so they are emptied and kept.
        for name in await bench.collection("any").database.list_collection_names():
            await bench.collection(name).delete_many({})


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
