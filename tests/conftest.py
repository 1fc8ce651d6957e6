"""Real servers, shared by the whole run. Each starts when a test first asks for it."""

import shutil

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "genjin",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("genjin")


@pytest.fixture(scope="session")
def _idle_stack(tmp_path_factory):
    from cli.stack.servers import Stack  # tests of the core need no database driver

    data_dir = tmp_path_factory.mktemp("stack")
    with Stack(data_dir, usual_ports=False, autostart=False) as stack:
        yield stack
        # The data is about to go, so there is nothing to flush.
        for server in (stack.temporal, stack.mongo, stack.rabbit):
            server.kill()
    shutil.rmtree(data_dir)


@pytest.fixture(scope="session")
def temporal_address(_idle_stack):
    _idle_stack.temporal.start()
    return _idle_stack.temporal_address


@pytest.fixture(scope="session")
def mongo_url(_idle_stack):
    _idle_stack.mongo.start()
    return _idle_stack.mongo_url


@pytest.fixture(scope="session")
def amqp_url(_idle_stack):
    _idle_stack.rabbit.start()
    return _idle_stack.amqp_url


@pytest.fixture(scope="session")
def stack(_idle_stack):
    _idle_stack.start()
    return _idle_stack
