"""What batches cost: the employees' taps, the calls to WeCom, and the wait of a message that is due alone."""

import asyncio
from collections import Counter

from adapters.clock import now_ms
from engine.operations.enroll import enroll
from genjin.durations import SECOND
from genjin.times import format_time
from tests.chaos.judge import records
from tests.chaos.world import Expected, text

_EMPLOYEES = 40
_STARTS_A_SECOND = 80
_LONGEST_WAIT_ALONE = 3 * SECOND
# One to make it, one for its results, and reads at gaps that double.
_MOST_CALLS_A_TASK = 12


async def _count_reaches(world, collection, query, total):
    """Waits for as long as the count grows."""
    count = 0

    async def has_grown():
        await asyncio.sleep(1)
        return (found := await records(world, collection).count_documents(query)) > count and found

    while count < total:
        count = await world.eventually(has_grown)


async def due_at_one_instant(world, sizes):
    """Forty employees' customers wait for the same moment, and make forty tasks."""
    await world.publish(
        "sale", {"id": "opening", "until": "time(trigger.due)", "late": "1h"}, text("offer"), batch=True
    )
    due = (now_ms() // SECOND + 10 + sizes.crowd // _STARTS_A_SECOND) * SECOND
    rows = ["employeeId,customerId,due"]
    for number in range(_EMPLOYEES):
        employee, names = f"e{number}", [f"c{n}" for n in range(number, sizes.crowd, _EMPLOYEES)]
        world.sandbox.add_customers(employee, names)
        for name in names:
            rows.append(f"{employee},{name},{format_time(due)}")
            expected = Expected(name, "completed", sends=("offer",), messages={"offer": "delivered"})
            world.expected[f"default:sale:{employee}:{name}"] = expected
    await enroll(world.system.services, "default", "sale", "\n".join(rows).encode(), by="tester", file="crowd.csv")
    world.events += sizes.crowd
    await _count_reaches(world, "instances", {"resting": True}, sizes.crowd)
    await asyncio.sleep(max(0, due - now_ms()) / SECOND)
    waiting = await records(world, "instances").count_documents({"startedAt": {"$lt": due}})
    await _count_reaches(world, "ledger", {}, sizes.crowd)
    await _count_reaches(world, "ledger", {"state": "accepted"}, sizes.crowd)

    tasks = world.sandbox.tasks()
    assert len(tasks) == _EMPLOYEES, Counter(len(task["holders"]) for task in tasks)
    world.sandbox.tap()
    await _count_reaches(world, "messages", {"status": "delivered"}, sizes.crowd)
    calls = world.sandbox.call_counts()
    world.figures.append(
        f"{sizes.crowd} customers, of whom {waiting} were waiting when it fell due, made {len(tasks)} tasks in"
        f" {(tasks[-1]['at'] - due) / SECOND:.0f} s, with {sum(calls.values())} calls to WeCom: {calls}"
    )
    assert sum(calls.values()) <= _MOST_CALLS_A_TASK * len(tasks)


async def one_at_a_time(world, sizes):
    """A batched message that nobody joins waits only a moment, even while others are due later."""
    await world.publish("sale", {"id": "pause", "delay": "1m", "when": "trigger.waits"}, text("offer"), batch=True)
    await world.start("sale", "later", waits=True)
    waits = []
    for name in (f"c{number}" for number in range(5)):
        world.tapping.add(name)
        await world.start("sale", name, waits=False)
        [task] = await world.eventually(lambda name=name: world.sandbox.tasks(name))
        waits.append(task["at"] - (await records(world, "messages").find_one({"customer": name}))["dueAt"])
        world.expect("sale", name, "completed", messages={"offer": "delivered"})
    await world.void("later")
    world.figures.append(f"a message that was due alone waited {min(waits)} to {max(waits)} ms for its task")
    assert max(waits) <= _LONGEST_WAIT_ALONE
