import asyncio
import uuid
from contextlib import AsyncExitStack

import pytest

from adapters.mongo.connection import Mongo
from adapters.services import Services
from adapters.settings import Settings
from adapters.token_cache import TokenCache
from genjin.durations import HOUR
from genjin.errors import PermanentError, RetryableError


class Issuer:
    def __init__(self, lifetime=2 * HOUR):
        self.identity = f"secret-{uuid.uuid4()}"
        self.lifetime = lifetime
        self.fetches = 0
        self.error = None

    async def fetch(self):
        self.fetches += 1
        await asyncio.sleep(0.05)
        if self.error:
            raise self.error
        return f"token-{self.fetches}", self.lifetime

    async def ask(self, process):
        return await process.get(TokenCache).get(self.identity, self.fetch)


@pytest.fixture
async def process(mongo_url):
    async with AsyncExitStack() as stack:
        yield lambda key="k" * 32: stack.enter_async_context(Services(Settings(mongo_url=mongo_url, secret_key=key)))


async def test_many_callers_in_many_processes_share_one_fetch_which_survives_a_restart(process):
    issuer, processes = Issuer(), [await process() for _ in range(4)]
    assert set(await asyncio.gather(*map(issuer.ask, processes * 20))) == {"token-1"}
    assert await issuer.ask(await process()) == "token-1"
    assert issuer.fetches == 1


async def test_neither_token_nor_identity_is_readable_in_the_store(process):
    issuer, one = Issuer(), await process()
    await issuer.ask(one)
    stored = repr(await one.get(Mongo).own("tokens").find().to_list())
    assert "sealed" in stored and "token-1" not in stored and issuer.identity not in stored


async def test_a_late_eviction_leaves_the_new_token_alone(process):
    issuer, one, other = Issuer(), await process(), await process()
    assert [await issuer.ask(one), await issuer.ask(other)] == ["token-1", "token-1"]
    for each in (one, other):
        await each.get(TokenCache).evict(issuer.identity, "token-1")
        assert await issuer.ask(each) == "token-2"


async def test_an_expired_token_and_one_under_another_key_are_fetched_again(process):
    issuer, one = Issuer(lifetime=0), await process()
    await issuer.ask(one)
    issuer.lifetime = 2 * HOUR
    assert await issuer.ask(one) == "token-2"
    assert await issuer.ask(await process("another key, long enough")) == "token-3"


async def test_only_a_refusal_with_a_waiting_time_is_remembered(process):
    issuer = Issuer()
    issuer.error = RetryableError("busy", "busy")
    with pytest.raises(RetryableError):
        await issuer.ask(await process())
    issuer.error = PermanentError("40001", "wrong secret", retry_after_ms=60_000)
    for _ in range(3):
        with pytest.raises(PermanentError, match="wrong secret"):
            await issuer.ask(await process())
    assert issuer.fetches == 2
