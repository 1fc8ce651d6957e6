"""A short, seeded slice of the fault suite. `make chaos` plays all of it."""

import asyncio

from tests.chaos.scenarios import SCENARIOS, Scenario, Sizes, play
from tests.chaos.soak import under_load


async def played(stack, folders, *scenarios):
    """Side by side, since each spends most of its time waiting for a lease or a timeout."""
    results = await asyncio.gather(*(play(one, stack, folders.mktemp("chaos"), Sizes(), 1) for one in scenarios))
    assert [failure for _, failures in results for failure in failures] == []
    return [verdict for verdict, _ in results]


async def short_soak(world, sizes):
    await under_load(world, ["lose WeCom's answers", "kill a bridge", "kill a worker"], 200)


async def test_kills_lose_nothing_and_repeat_nothing(stack, tmp_path_factory):
    soaked, _ = await played(stack, tmp_path_factory, Scenario(short_soak), SCENARIOS["killed-in-a-branch"])
    assert soaked.events >= 200
    assert soaked.faults == 3


async def test_welcomes_go_ahead_of_their_workflows_in_a_flood_and_still_pass_the_gate(stack, tmp_path_factory):
    [flooded] = await played(stack, tmp_path_factory, SCENARIOS["welcomes-in-a-flood"])
    assert flooded.messages


async def test_the_gate_stops_a_send_that_no_router_has_voided_and_the_suite_sees_it_missing(stack, tmp_path_factory):
    _, without = await played(stack, tmp_path_factory, SCENARIOS["unrouted-void"], SCENARIOS["gate-off"])
    assert without.violations["sent after a void"]
