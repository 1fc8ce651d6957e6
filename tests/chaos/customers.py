"""Faults during a scheduled run and an import, and opt-outs that race a send."""

import asyncio
import json
import signal
import sys

from adapters.clock import now_ms
from adapters.mongo.customers import CustomerFilter, Customers
from engine.operations.sync import sync_customers
from genjin.durations import SECOND
from genjin.times import from_ms
from tests.chaos.batches import Batch
from tests.chaos.judge import records, settle
from tests.chaos.world import EMPLOYEE, PATIENCE_S, Expected, text
from tests.support.waiting import eventually

_MORE_THAN_A_PAGE = 520
_PAGE_OF_WECOM = "externalcontact/batch/get_by_user"


async def killed_during_a_run(world, sizes):
    """A worker dies with half of the audience stored. Each customer starts once, and each employee gets one task."""
    audience = {f"c{number}": ("li", "wang")[number % 2] for number in range(_MORE_THAN_A_PAGE)}
    for name, employee in audience.items():
        world.sandbox.add_customers(employee, [name])
    await sync_customers(world.system.services, "default")
    world.tapping |= set(audience)
    world.arm("run stored", "weekly")
    once = from_ms(now_ms() + 5 * SECOND, world.system.settings.workspace("default").zone)
    trigger = {"schedule": {"once": f"{once:%Y-%m-%d %H:%M:%S}"}, "maxAudience": len(audience), "reenter": "afterEnd"}
    flow = {"trigger": trigger, "void": "never", "batch": True, "steps": [text("offer")]}
    await world.system.publish({"weekly.yaml": json.dumps(flow)})
    async with world.crashed("run stored", "weekly"):
        assert 0 < await records(world, "inbox").count_documents({"type": "genjin.scheduled"}) < len(audience)
    for name in audience:
        world.expected[f"default:weekly:{name}"] = Expected(
            name, "completed", ("offer",), messages={"offer": "delivered"}
        )
    # The backlog does not shrink before the tasks are made, so `settle` would give up on a slow machine.
    await eventually(world.sandbox.tasks, timeout=5 * PATIENCE_S)
    assert not await settle(world)
    assert await records(world, "instances").count_documents({}) == len(audience)
    assert sorted(len(task["holders"]) for task in world.sandbox.tasks()) == [len(audience) // 2] * 2


async def killed_during_an_import(world, sizes):
    """`genjin sync` and `genjin customers import` are each killed between two pages, and run again."""
    names, customers = [f"c{number}" for number in range(1200)], world.system.services.get(Customers)
    world.sandbox.add_customers(EMPLOYEE, names)
    await world.publish("greets", text("offer"), on="friend.added")
    await world.sandbox.remove_customer(EMPLOYEE, names[-1])

    async def killed_at(point, subject, *command):
        world.arm(point, subject)
        rigged = (sys.executable, "-m", "tests.chaos.rigged", *command)
        process = await asyncio.create_subprocess_exec(*rigged, env=world.system.env, cwd=world.system.folder)
        assert await process.wait() == -signal.SIGKILL
        await world.sprung(point, subject)

    async def finish(*command):
        status, out, err = await world.system.genjin(*command)
        assert status == 0, out + err

    await killed_at("imported", EMPLOYEE, "sync")
    assert 0 < await customers.count("default", CustomerFilter(contacts_only=True)) < len(names) - 1
    await finish("sync")
    pages = [json.dumps(call["body"]) for call in world.sandbox.calls(_PAGE_OF_WECOM)]
    assert len(pages) == len(set(pages)), "a page that had been imported was read again"
    assert await customers.count("default", CustomerFilter(contacts_only=True)) == len(names) - 1

    rows = "".join(f"{name},union-{name},{number}\n" for number, name in enumerate(names))
    (world.system.folder / "levels.csv").write_text(f"customerId,unionId,level\n{rows}")
    await killed_at("customers written", "None", "customers", "import", "levels.csv")
    assert 0 < await customers.collection.count_documents({"attributes": {"$exists": True}}) < len(names)
    # No record has half of its row.
    assert not await customers.collection.count_documents({"attributes": {"$exists": True}, "aliases": None})
    await finish("customers", "import", "levels.csv")
    found = await asyncio.gather(*(customers.get("default", name) for name in names))
    assert [(each.aliases["unionId"], int(each.attributes["level"])) for each in found] == [
        (f"union-{name}", number) for number, name in enumerate(names)
    ]
    assert await records(world, "instances").count_documents({}) == 0, "an import started a flow"


async def opt_out_races_a_send(world, sizes):
    """An opt-out counts as a void does: from its acknowledgement, wherever the message is and with no router."""
    await world.publish("alone", text("offer"))
    await world.publish("offer", text("offer"), batch=True)

    async def opt_out(name, *, exact):
        await world.tell("customer.replied", name, text="TD")
        world.voided_at[name] = now_ms()
        world.exact |= {name} if exact else set()

    async def race(name):
        await world.start("alone", name)
        await asyncio.sleep(world.random.uniform(0, 1))
        await opt_out(name, exact=False)
        world.expect("alone", name, "completed")

    await asyncio.gather(*(race(f"c{number}") for number in range(30)))
    await settle(world)

    # The sender stops just before its check, and then just after it.
    for point in ("claimed", "checked"):
        world.arm(point, point, "SIGSTOP")
        await world.start("alone", point)
        async with world.frozen(point, point):
            await world.stop_routers()
            await opt_out(point, exact=True)
        await world.system.ended(world.instance("alone", point), timeout=PATIENCE_S)
        world.start_routers()
        world.expect("alone", point, "completed", never=("offer",), messages={"offer": "skipped"})

    # The bridge dies between the opt-out and its event, and the reply is sent again.
    await world.start("alone", "unsent")
    await world.eventually(lambda: world.sandbox.tasks("unsent"))
    world.arm("opted out", "unsent")
    await opt_out("unsent", exact=True)
    await world.revive(await world.sprung("opted out", "unsent"))
    world.expect("alone", "unsent", "completed", messages={"offer": "withdrawn"})

    # A worker dies while it makes a batch, before and after WeCom has the task.
    for point, status in (("task.filled", "skipped"), ("task.answered", "withdrawn")):
        await settle(world)
        batch = Batch(world, point, buyers=1)
        world.arm(point, "anyone", "SIGKILL")
        await batch.start()
        async with world.crashed(point):
            await opt_out(batch.buyers[0], exact=True)
        world.expect("offer", batch.buyers[0], "completed", messages={"offer": status})
        for name in batch.others:
            world.expect("offer", name, "completed", sends=("offer",), messages={"offer": "delivered"})
