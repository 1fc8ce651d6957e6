"""Every scenario by name, and how one is played and judged."""

import asyncio
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from tests.chaos import batches, crowd, customers, disasters, limits, outages, races, senders, soak, welcomes
from tests.chaos.judge import judge
from tests.chaos.world import PATIENCE_S, new_world
from tests.support import servers

MOST_UNKNOWN = 0.005


@dataclass(frozen=True, kw_only=True)
class Sizes:
    events: int = 10_000
    faults: int = 100
    waiting: int = 1_000
    flood: int = 10_000
    fan_out: int = 250
    crowd: int = 8_000


@dataclass(frozen=True)
class Scenario:
    play: Callable
    alone: bool = False
    """It kills a shared server, or needs the whole machine."""
    by_name_only: bool = False
    """It is too long for every run."""
    workspace: dict | None = None
    servers: Callable = lambda stack, folder: nullcontext(stack)
    """Gives the servers to play on, if they are not the shared ones."""
    skews: dict | None = None
    """By process, how many seconds its clock is ahead."""
    without: str | None = None
    must_find: str | None = None
    """A control: with a part of the engine switched off, the suite must report this kind of violation."""


# Those that mostly wait come first, so that the others fill the time.
SCENARIOS = {
    "batch-killed-replacing": Scenario(batches.killed_replacing),
    "batch-killed-then-voided": Scenario(partial(batches.killed_making, with_void=True)),
    "batch-killed-making": Scenario(partial(batches.killed_making, with_void=False)),
    "batch-frozen": Scenario(batches.frozen_workers),
    "batch-lost-answers": Scenario(batches.lost_answers),
    "batch-taps": Scenario(batches.taps_around_the_last_read),
    "opt-out-races-a-send": Scenario(customers.opt_out_races_a_send),
    "killed-during-a-run": Scenario(customers.killed_during_a_run),
    "frozen-sender": Scenario(senders.frozen_sender),
    "temporal-tools": Scenario(races.temporal_tools),
    "killed-then-voided": Scenario(senders.killed_then_voided),
    "killed-after-sending": Scenario(senders.killed_after_sending),
    "killed-after-answering": Scenario(outages.killed_after_answering, servers=servers.own_mongo),
    "stopped-without-temporal": Scenario(outages.stopped_without_temporal, servers=servers.own_temporal),
    "trigger-races-void": Scenario(races.trigger_races_void),
    "unrouted-void": Scenario(senders.unrouted_void),
    "killed-in-a-branch": Scenario(senders.killed_in_a_branch),
    "deadlines-in-an-outage": Scenario(races.deadlines_in_an_outage),
    "events-race-the-end": Scenario(races.events_race_the_end),
    "hanging-target": Scenario(senders.hanging_target),
    "slow-answers": Scenario(senders.slow_answers),
    "wrong-key": Scenario(senders.wrong_key),
    "lost-claim": Scenario(outages.lost_claim),
    "gate-off": Scenario(senders.unrouted_void, without="gate", must_find="sent after a void"),
    "ledger-off": Scenario(senders.killed_after_sending, without="ledger", must_find="sent twice"),
    "failover": Scenario(disasters.failover, servers=partial(servers.replica_set, named=True)),
    "temporal-lost": Scenario(disasters.temporal_lost, servers=servers.own_temporal),
    "flood": Scenario(races.flood),
    "limits": Scenario(limits.at_the_limits),
    "failover-unnamed": Scenario(disasters.failover, servers=partial(servers.replica_set, named=False)),
    "rolling-restart": Scenario(outages.rolling_restart),
    "contenders": Scenario(outages.contenders, servers=servers.own_mongo, workspace=outages.CAP),
    "silent-connections": Scenario(disasters.silent_connections, servers=servers.mongo_behind_a_proxy),
    "skewed-clocks": Scenario(disasters.skewed_clocks, skews=disasters.SKEWS),
    "mongo-restored": Scenario(disasters.mongo_restored),
    # Beside other scenarios on two cores, the servers get too little time for the bulk work of these two.
    "killed-during-an-import": Scenario(customers.killed_during_an_import, alone=True),
    "fan-out-and-chain": Scenario(races.fan_out_and_chain, alone=True),
    "welcomes-in-a-flood": Scenario(welcomes.in_a_flood, alone=True),
    "welcomes-without-temporal": Scenario(welcomes.without_temporal, alone=True),
    "batch-soak": Scenario(soak.batch_soak, alone=True),
    "batch-alone": Scenario(crowd.one_at_a_time, alone=True),
    "soak": Scenario(soak.soak, alone=True),
    "batch-crowd": Scenario(crowd.due_at_one_instant, alone=True, by_name_only=True),
}


async def play(scenario, stack, folder, sizes, seed, *, started=lambda: None):
    """The verdict, and what in it fails the scenario. `started` is called once its processes are ready."""
    how = {"workspace": scenario.workspace, "without": scenario.without, "skews": scenario.skews}
    async with scenario.servers(stack, folder) as own, new_world(own, folder, seed=seed, **how) as world:
        started()
        if scenario.must_find:
            return await _control(scenario, world, sizes)
        try:
            await scenario.play(world, sizes)
        except Exception:
            return await judge(world, patiently=False), [traceback.format_exc()[-3000:]]
        verdict = await judge(world)
    # One unknown in a short soak says nothing about the rate.
    too_many = scenario.play is soak.soak and verdict.unknown > 1 and verdict.unknown >= MOST_UNKNOWN * verdict.messages
    return verdict, verdict.found + ([f"{verdict.unknown} of {verdict.messages} are unknown"] if too_many else [])


async def _control(scenario, world, sizes):
    playing = asyncio.create_task(scenario.play(world, sizes))
    try:
        for _ in range(PATIENCE_S):
            await asyncio.sleep(1)
            if (verdict := await judge(world, patiently=False)).violations[scenario.must_find]:
                # The scenario was cut short, so what else the judge misses is merely unfinished.
                verdict.violations = {scenario.must_find: verdict.violations[scenario.must_find]}
                return verdict, []
        return verdict, [f"with the {scenario.without} off, nothing was {scenario.must_find}"]
    finally:
        playing.cancel()
        await asyncio.gather(playing, return_exceptions=True)
