"""Faults around one send: the gate and the ledger."""

import asyncio

from adapters.mongo.filters import InstanceFilter
from cli.sandbox.customer_messages import create_task
from engine.operations import instances as operations
from engine.reports.instances import list_instances
from tests.chaos.world import CREATE, PATIENCE_S, call, subject_of, text, wait


async def listed_as_unknown(world):
    listed = await list_instances(world.system.services, "default", InstanceFilter(unknown=True))
    return [item.id.rpartition(":")[2] for item in listed.items]


async def unrouted_void(world, sizes):
    """No router delivers the void, and then a timer fires, a call returns, a backoff ends or an operator retries."""
    await world.publish("timer", {"id": "pause", "delay": "5s"}, text("offer"))
    await world.publish("next", call("first"), text("offer"))
    await world.publish("backoff", call("first", retry={"delay": "5s"}), text("offer"))
    await world.publish("retried", call("first"), text("offer"))
    release = world.hold("/next/first")
    world.hook.answer("/backoff/first", 503, 200)
    world.hook.answer("/retried/first", 404, 200)
    await asyncio.gather(world.start("next", "next"), world.start("retried", "retried"))
    await world.system.ended(world.instance("retried", "retried"), timeout=90)
    await world.eventually(lambda: world.hook.at("/next/first"))
    # A call that turns slow makes its instance read the inbox once. After that, only the gate can see the void.
    await world.until("next", "next", step="first")
    await asyncio.gather(world.start("timer", "timer"), world.start("backoff", "backoff"))
    await world.until("timer", "timer", step="pause")
    await world.eventually(lambda: world.hook.at("/backoff/first"))
    await world.stop_routers()
    for name in (names := ("timer", "backoff", "next", "retried")):
        await world.void(name)
        world.expect(name, name, "voided", never=("offer",))
    release.set()
    retried = InstanceFilter(id=world.instance("retried", "retried"))
    await operations.retry(world.system.services, "default", retried, by="tester", dry_run=False)
    for name in names:
        await world.until(name, name, status="voided")
    world.start_routers()


async def killed_then_voided(world, sizes):
    """A worker is killed at each write from the claim to the record, and a void follows."""
    await world.publish("offer", text("offer", onError="wait"), wait(), text("more"))
    # The last comes first, so that no customer's recovery runs into the next one's trap.
    after_the_call = ("recorded", "sent", "task.accepted", "task.made", "task.answered")
    for point in (*after_the_call, "task.calling", "checked", "claimed"):
        name = point.removeprefix("task.")
        world.arm(point, subject := subject_of(point, name))
        await world.start("offer", name)
        async with world.crashed(point, subject):
            await world.void(name)
        if point in after_the_call:
            world.expect("offer", name, "voided", sends=("offer",), never=("more",), messages={"offer": "withdrawn"})
        else:
            world.expect("offer", name, "voided", never=("offer", "more"))


async def killed_after_sending(world, sizes):
    """Reading back finds the customer's own task, never a neighbour's, and the flow goes on."""
    await world.publish("offer", text("offer"), call("after"))
    await world.publish("hook", call("first"), text("offer"))
    world.tapping |= {"recorded", "found", "resumed", "neighbour", "called"}
    world.trigger("offer", "neighbour")
    create_task(world.sandbox.company, {"external_userid": ["neighbour"], "text": {"content": "offer"}})
    for flow, point, name in (
        ("offer", "sent", "recorded"),
        ("offer", "task.answered", "found"),
        ("offer", "task.calling", "unsent"),
        ("offer", "checked", "resumed"),
        ("hook", "sent", "called"),
    ):
        world.arm(point, subject := subject_of(point, name))
        await world.start(flow, name)
        await world.revive(await world.sprung(point, subject))
    for name in ("recorded", "found", "resumed"):
        world.expect("offer", name, "completed", sends=("offer", "after"), messages={"offer": "delivered"})
    world.expect("offer", "unsent", "failed", sends=("offer",), never=("offer", "after"))
    world.expect("hook", "called", "completed", sends=("first", "offer"))
    await world.until("offer", "found", status="completed")
    await world.until("offer", "unsent", status="failed")
    assert await listed_as_unknown(world) == ["unsent"]


async def killed_in_a_branch(world, sizes):
    """An event that comes before the re-run must not send the customer down the other branch as well."""
    await world.publish(
        "fork",
        {"id": "fork", "switch": [{"when": "ctx.replied", "next": "thanks"}, {"next": "offer"}]},
        text("offer", next="end"),
        text("thanks"),
        context={"replied": False},
        listen=[{"on": "chaos.note", "set": {"replied": True}}],
    )
    world.tapping.add("c1")
    world.arm("recorded", "c1")
    await world.start("fork", "c1")
    killed = await world.sprung("recorded", "c1")
    await world.tell("chaos.note", "c1")
    world.expect("fork", "c1", "completed", sends=("offer",), never=("thanks",))
    await world.revive(killed)


async def frozen_sender(world, sizes):
    """A sender sleeps through its lease, and wakes after another worker has made its send or given it up."""
    await world.publish("offer", text("offer", onError="wait"), wait())
    for point in ("claimed", "checked", "task.calling", "task.answered"):
        name, is_given_up = point.removeprefix("task."), point == "task.calling"
        world.arm(point, subject := subject_of(point, name), "SIGSTOP")
        await world.start("offer", name)
        async with world.frozen(point, subject):
            await world.until("offer", name, step="wait")
            assert (name in await listed_as_unknown(world)) == is_given_up
            await world.void(name)
            await world.until("offer", name, status="voided")
        if is_given_up:
            world.expect("offer", name, "voided", never=("offer",))
        else:
            world.expect("offer", name, "voided", sends=("offer",), messages={"offer": "withdrawn"})
        await world.system.ended(world.instance("offer", name), timeout=PATIENCE_S)


async def hanging_target(world, sizes):
    """Calls that hang hold up neither a void nor another customer's message."""
    await world.publish("hang", call("first"), text("offer"))
    await world.publish("other", text("offer"))
    names = [f"c{n}" for n in range(30)]
    releases = [world.hold(f"/{name}/first") for name in names]
    await world.send(*(world.trigger("hang", name) for name in names))
    await world.eventually(lambda: len({received.path for received in world.hook.calls}) == len(names))
    world.faults += 1
    world.tapping |= {"other", *names[10:]}
    await world.start("other", "other")
    for name in names[:10]:
        await world.void(name)
        world.expect("hang", name, "voided", never=("offer",))
    for name in names[:10]:
        await world.until("hang", name, status="voided")
    await world.until("other", "other", status="completed")
    for name, release in zip(names, releases, strict=True):
        release.set()
        if name in world.tapping:
            world.expect("hang", name, "completed", sends=("first", "offer"))


async def slow_answers(world, sizes):
    """WeCom is so slow to make a task that another worker asks what came of it. The flow goes on before any tap."""
    await world.publish("offer", text("offer"), call("after"))
    names = [f"c{n}" for n in range(12)]
    world.sandbox.inject(CREATE, delay=4, times=len(names))
    world.faults += 1
    await world.send(*(world.trigger("offer", name) for name in names))
    await world.eventually(lambda: len({received.path for received in world.hook.calls}) == len(names))
    world.tapping |= set(names)
    for name in names:
        world.expect("offer", name, "completed", sends=("offer", "after"), messages={"offer": "delivered"})


async def wrong_key(world, sizes):
    """Workers that cannot unseal an instance fail it in plain words, and a retry under the right key finishes it."""
    welcome = {"id": "welcome", "action": "sendWelcome", "with": {"text": "welcome"}}
    await world.publish("sealed", welcome, wait(), call("after", retry={"attempts": 1}), on="friend.added")
    await world.sandbox.add_customer("li", "c1")
    await world.until("sealed", "c1", step="wait")

    async def restart_with(key):
        world.system.written["secret_key"] = key
        world.system.write_settings()
        await asyncio.gather(*map(world.restart, world.system.workers))

    right = world.system.written["secret_key"]
    await restart_with("0" * len(right))
    await world.tell("chaos.next", "c1")
    instance = world.instance("sealed", "c1")
    assert "secret_key" in (await world.system.ended(instance, timeout=60))["reason"]
    await restart_with(right)
    await operations.retry(world.system.services, "default", InstanceFilter(id=instance), by="tester", dry_run=False)
    world.expect("sealed", "c1", "completed", sends=("welcome", "after"))
