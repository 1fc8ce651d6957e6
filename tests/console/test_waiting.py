"""Counts and long work, for which a page does not wait."""

import asyncio

import pytest

from adapters.mongo.console_work import ConsoleWork
from console.counting import Counts
from genjin.errors import NotFound


async def test_a_slow_count_is_made_once_and_holds_up_no_page():
    counts, may_end, begun = Counts(None), asyncio.Event(), []

    async def count():
        begun.append(True)
        await may_end.wait()
        return 7

    for answer in await asyncio.gather(counts.get("key", count), counts.get("key", count)):
        assert (answer.value, answer.is_counting) == (None, True)
    await counts.get("key", count)
    may_end.set()
    for _ in range(2):
        answer = await counts.get("key", count)
        assert (answer.value, answer.is_counting) == (7, False)
    assert len(begun) == 1


async def test_a_count_that_fails_tells_the_page_and_is_tried_again():
    counts = Counts(None)

    async def fail():
        raise NotFound("gone")

    with pytest.raises(NotFound):
        await counts.get("key", fail)
    assert (await counts.get("key", lambda: asyncio.sleep(0, 7))).value == 7


async def test_work_whose_console_died_is_shown_as_interrupted(console, workspace, client):
    store = console.services.get(ConsoleWork)
    work = await store.add(workspace, "retry", by="console:li", about={}, file=None)
    await store.report(work, 1200, 5000)
    assert "1,200 / 5,000" in (await client.get(f"/work/{work}")).text
    await store.collection.update_one({"_id": work}, {"$inc": {"seenAt": -60_000}})
    assert "stopped before this had finished" in (await client.get(f"/work/{work}")).text
