"""Faults around an instance's start and end: routers, locks and Temporal's own tools."""

import asyncio
import json

from tests.chaos.judge import records, settle
from tests.chaos.world import COUNTING, EMPLOYEE, call, text, wait


def exclusive(priority):
    return {"exclusive": {"group": "nurture", "priority": priority}}


async def trigger_races_void(world, sizes):
    """A process is killed at each write from the trigger to the start, while the void goes through the other."""
    await world.publish("low", wait(), **exclusive(1))
    await world.publish("high", text("offer"), wait(), **exclusive(2))

    async def race(name):
        await world.start("high", name)
        await world.void(name, exact=False)
        world.expect("high", name, "voided")

    await asyncio.gather(*(race(f"c{n}") for n in range(40)))
    points = ("stored", "leased", "locked", "superseded", "created", "started")
    await world.send(*(world.trigger("low", point) for point in points))
    for point in points:
        await world.until("low", point, step="wait")
        world.arm(point, point)
        await world.start("high", point)
        killed = await world.sprung(point, point)
        await world.void(point, exact=False)
        world.expect("high", point, "voided")
        await world.revive(killed)
    await world.start("high", "waking")
    await world.until("high", "waking", step="wait")
    world.arm("waking", "waking")
    await world.void("waking")
    world.expect("high", "waking", "voided", sends=("offer",))
    await world.revive(await world.sprung("waking", "waking"))


async def events_race_the_end(world, sizes):
    """Each trigger that comes as an instance ends gets one entry of its own, however often it is delivered."""
    numbered = call("ping")
    numbered["with"]["url"] += "${{ trigger.n }}"
    await world.publish("again", numbered, reenter="afterEnd")
    names, rounds = [f"c{n}" for n in range(6)], range(15)

    async def pester(name):
        for n in rounds:
            await world.send(trigger := world.trigger("again", name, n=n))
            await asyncio.sleep(world.random.uniform(0, 0.1))
            await world.send(trigger)

    await asyncio.gather(*map(pester, names), world.kill(world.system.workers[0]))
    await settle(world)
    for name in names:
        # A trigger is refused only while the entry before it is still waiting for its call.
        refused = await records(world, "verdicts").count_documents({"customer": name, "reason": "running"})
        entries = await records(world, "instances").find({"customer": name}).to_list(None)
        assert len(entries) + refused == len(rounds), (name, len(entries), refused)
        steps = tuple(f"ping{json.loads(entry['trigger'])['data']['n']}" for entry in entries)
        world.expect("again", name, "completed", sends=steps)


async def flood(world, sizes):
    """One customer's events race each continue-as-new and a kill, and each counts once."""
    await world.publish("busy", call("first"), wait(), call("last"), **COUNTING)
    await world.publish("other", call("first"))
    await world.start("busy", "c1")
    await world.until("busy", "c1", step="wait")

    async def pour(total, padding):
        for start in range(0, total, 100):
            notes = [world.event("chaos.note", "c1", padding="x" * padding) for _ in range(min(100, total - start))]
            await world.send(*notes)

    # These are more than one workflow task may read, whatever the size of the flood.
    await world.stop_routers()
    await pour(large := 400, 6000)
    world.start_routers()
    await asyncio.gather(pour(sizes.flood, 300), world.kill(world.system.workers[0]))
    await world.start("other", "c2")
    await world.tell("chaos.next", "c1")
    world.expect("busy", "c1", "completed", sends=("first", "last"), ctx={"notes": large + sizes.flood})
    world.expect("other", "c2", "completed", sends=("first",))
    await settle(world)
    runs = await (await world.system.temporal()).count_workflows("ExecutionStatus = 'ContinuedAsNew'")
    assert runs.count, "the workflow never continued as new"


async def temporal_tools(world, sizes):
    """Each instance holds a lock and an unsent task when an operator steps in."""
    await world.publish("held", text("offer"), wait(), call("last"), **exclusive(2))
    await world.publish("heir", call("heir"), **exclusive(1))
    numbered = call("ping")
    numbered["with"]["url"] += "${{ trigger.n }}"
    await world.publish("twice", numbered, wait(), reenter="afterEnd")
    reset = ("reset", "--type", "FirstWorkflowTask", "--reason", "test")
    forgetful = (*reset, "--reapply-exclude", "All")

    async def operate(flow, name, *command):
        world.faults += 1
        await world.system.temporal_cli("workflow", *command, "-w", world.instance(flow, name))

    async def resting(flow, name, **data):
        await world.start(flow, name, **data)
        await world.until(flow, name, step="wait", status="running")
        handle = (await world.system.temporal()).get_workflow_handle(world.instance(flow, name))

        async def timer_is_set():
            return any(
                [event.HasField("timer_started_event_attributes") async for event in handle.fetch_history_events()]
            )

        await world.eventually(timer_is_set)
        return (await handle.describe()).run_id

    async def ended_by(name, *commands):
        await resting("held", name)
        for command in commands:
            await operate("held", name, *command)
            if command == ["delete"]:
                # A missing workflow may mean a wrong namespace or lost data, so only a person ends its instance.
                await world.until("held", name, reason="stuck: Temporal has no workflow for it")
                code, _, problem = await world.system.genjin("cancel", world.instance("held", name))
                assert code == 0, problem
            await world.system.ended(world.instance("held", name), timeout=120)
        await world.tell("chaos.next", name)
        await world.start("heir", name)
        world.expect("held", name, "cancelled", sends=("offer",), never=("last",))
        world.expect("heir", name, "completed", sends=("heir",))

    async def outlives(name, command):
        await resting("held", name)
        await operate("held", name, *command)
        world.tapping.add(name)
        await world.tell("chaos.next", name)
        world.expect("held", name, "completed", sends=("offer", "last"))

    async def reset_of_an_earlier_entry():
        first_run = await resting("twice", "earlier", n=1)
        await world.tell("chaos.next", "earlier")
        await world.system.ended(world.instance("twice", "earlier"), timeout=90)
        # An event from the trigger's own second would count for the new entry too.
        await asyncio.sleep(1)
        await resting("twice", "earlier", n=2)
        await operate("twice", "earlier", *reset, "--run-id", first_run)
        await world.tell("chaos.next", "earlier")
        world.expect("twice", "earlier", "completed", sends=("ping1", "ping2"))

    await asyncio.gather(
        ended_by("cancelled", ["cancel"]),
        ended_by("terminated", ["terminate"]),
        ended_by("deleted", ["delete"]),
        ended_by("cancelled-reset", ["cancel"], forgetful),
        ended_by("terminated-reset", ["terminate"], forgetful),
        outlives("reset", forgetful),
        # The server's own name and words, when it ends a run.
        outlives(
            "outgrown",
            ["terminate", "--identity", "history-service", "--reason", "Workflow history count exceeds limit."],
        ),
        reset_of_an_earlier_entry(),
    )


async def fan_out_and_chain(world, sizes):
    """A bridge dies between storing and answering, and a router between two pages of the instances to wake."""
    await world.publish("waits", call("first"), wait(), text("offer"))
    names = [f"c{n}" for n in range(sizes.fan_out)]
    await world.send(*(world.trigger("waits", name) for name in names))
    await world.eventually(lambda: len(world.hook.calls) >= len(names))
    world.arm("stored", "None")
    world.arm("woken", "anyone")
    await world.send({"id": "everyone", "type": "chaos.void", "data": {"employeeId": EMPLOYEE}})
    for name in names:
        world.expect("waits", name, "voided", never=("offer",))
    for trap in (("stored", "None"), ("woken", "anyone")):
        await world.revive(await world.sprung(*trap))
    world.arm("job stored", "createObject")
    await world.chain("chain")
    await world.revive(await world.sprung("job stored", "createObject"))


async def deadlines_in_an_outage(world, sizes):
    """With no worker running, what counts is whether an event was stored before its deadline."""
    await world.publish("asks", wait(timeout="8s", onTimeout="late"), call("inTime", next="end"), call("late"))
    await world.publish("timer", {"id": "pause", "delay": "8s"}, text("offer"))
    await world.send(world.trigger("asks", "quick"), world.trigger("asks", "slow"), world.trigger("timer", "gone"))
    for flow, name, step in (("asks", "quick", "wait"), ("asks", "slow", "wait"), ("timer", "gone", "pause")):
        await world.until(flow, name, step=step)
    for worker in world.system.workers:
        worker.kill()
        world.faults += 1
    await world.tell("chaos.next", "quick")
    await asyncio.sleep(8.5)
    await world.tell("chaos.next", "slow")
    await world.void("gone")
    await world.system.start(*world.system.workers)
    world.expect("asks", "quick", "completed", sends=("inTime",), never=("late",))
    world.expect("asks", "slow", "completed", sends=("late",), never=("inTime",))
    world.expect("timer", "gone", "voided", never=("offer",))
