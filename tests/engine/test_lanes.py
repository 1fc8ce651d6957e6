"""How many instances a worker takes on, with no server."""

import asyncio
from types import SimpleNamespace

import pytest

from adapters.batching import Tick
from engine.runtime.lanes import Lanes

LONGER_THAN_THE_QUIET_TIME_S = 0.7


@pytest.fixture
def tick():
    return Tick(None)


@pytest.fixture
def lanes(tick):
    return Lanes(SimpleNamespace(get={Tick: tick}.get))


async def test_an_instance_keeps_its_place_through_a_slow_activity_and_loses_it_once_it_is_quiet(lanes):
    free = await lanes.wait_for_places("bulk")
    lanes.enter("bulk", "ref")
    lanes.expect_activity("ref", temporal_took=0)
    with lanes.in_activity("ref", keeps_place=True):
        await asyncio.sleep(LONGER_THAN_THE_QUIET_TIME_S)
        assert await lanes.wait_for_places("bulk") == free - 1
    await asyncio.sleep(LONGER_THAN_THE_QUIET_TIME_S)
    assert await lanes.wait_for_places("bulk") == free


async def test_a_slow_temporal_is_given_longer_to_hand_out_a_task(lanes):
    free = await lanes.wait_for_places("bulk")
    for ref, took in (("quick", 0), ("slow", 60_000)):
        lanes.enter("bulk", ref)
        lanes.expect_activity(ref, temporal_took=took)
    await asyncio.sleep(LONGER_THAN_THE_QUIET_TIME_S)
    assert await lanes.wait_for_places("bulk") == free - 1
    lanes.leave("slow")


async def test_only_the_bulk_lane_gives_way_to_the_check_of_a_large_batch(lanes, tick):
    live, bulk = await lanes.wait_for_places("live"), await lanes.wait_for_places("bulk")
    with tick.crowded_by(1000):
        assert await lanes.wait_for_places("live") == live
        assert 0 < await lanes.wait_for_places("bulk") < bulk
    assert await lanes.wait_for_places("bulk") == bulk
