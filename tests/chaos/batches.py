"""Faults in the life of a batch. Each fault has a batch of its own, and all have the same employee and words."""

from adapters.mongo.enrolments import Enrolments
from tests.chaos.judge import records
from tests.chaos.world import CANCEL, CREATE, EMPLOYEE, PATIENCE_S, READ, SEARCH, subject_of, text

_BEFORE_THE_CALL = ("queued", "task.closing", "task.planned", "task.filled", "task.calling")
_AFTER_THE_CALL = ("task.answered", "task.made", "task.accepted")
_SIZE = 5


class Batch:
    """The employee sends its task only once those who are going to buy are out of it."""

    def __init__(self, world, name, *, buyers):
        self.world = world
        self.customers = [f"{name.removeprefix('task.')}{number}" for number in range(_SIZE)]
        self.buyers, self.others = self.customers[:buyers], self.customers[buyers:]
        self._not_bought = iter(self.buyers)
        world.tapping |= set(self.others)

    async def start(self):
        async with self.world.system.services.get(Enrolments).under_way("default", "offer"):
            await self.world.send(*(self.world.trigger("offer", name) for name in self.customers))

    async def start_until_watched(self):
        """WeCom's id of its task, just after a routine read, so that the next read is the one for a void."""
        await self.start()
        [task] = await self.world.eventually(self.tasks)
        assert sorted(task["holders"]) == self.customers, task
        watched = {"msgid": task["msgid"], "readAt": {"$gt": 0}, "lease": None}
        await self.world.eventually(lambda: records(self.world, "tasks").count_documents(watched))
        return task["msgid"]

    def tasks(self):
        return [task for task in self.world.sandbox.tasks() if set(task["holders"]) & set(self.customers)]

    async def buy(self, *, exact=True):
        await self.world.void(next(self._not_bought), exact=exact)

    async def ends(self, *, tasks, buyers="withdrawn", others="delivered"):
        """`tasks` is how many the employee may have been given, since a fault must not split a batch."""
        for name in self.buyers:
            self.world.expect("offer", name, "voided", messages={"offer": buyers} if buyers else {})
        for name in self.others:
            self.world.expect("offer", name, "completed", sends=("offer",), messages={"offer": others})
        for name in self.customers:
            await self.world.system.ended(self.world.instance("offer", name), timeout=PATIENCE_S)
        assert len(self.tasks()) <= tasks, self.tasks()


async def _publish(world):
    await world.publish("offer", text("offer"), batch=True)


async def killed_making(world, sizes, *, with_void):
    """A worker is killed at each write from joining a gathering to settling a sent task. Nobody ends as unknown."""
    await _publish(world)
    for point in (*_BEFORE_THE_CALL, *_AFTER_THE_CALL, "task.emptied", *(() if with_void else ("task.settled",))):
        batch = Batch(world, point, buyers=int(with_void))
        # A task is emptied by the worker that finds it filled and abandoned, so that takes two deaths.
        traps = [("task.filled", "anyone")] if point == "task.emptied" else []
        traps.append((point, subject_of(point, batch.customers[-1])))
        for trap in traps:
            world.arm(*trap)
        await batch.start()
        for trap in traps:
            async with world.crashed(*trap):
                if with_void and trap == traps[-1]:
                    await batch.buy()
        # A buyer may be voided before their step begins, and then has no message.
        await batch.ends(tasks=1 + (with_void and point in _AFTER_THE_CALL), buyers=point != "queued" and "withdrawn")


async def killed_replacing(world, sizes):
    """A worker is killed at each write from a void to the new task, and a second customer buys meanwhile."""
    await _publish(world)
    stopping = ("task.cancelling", "task.read", "task.stopped", "task.cancelled", "task.settled", "task.regathered")
    for point in (*stopping, "task.calling"):
        batch = Batch(world, point, buyers=2)
        await batch.start_until_watched()
        world.arm(point, "anyone")
        await batch.buy()
        async with world.crashed(point):
            await batch.buy()
        # Nothing says how long before the cancel the task was read, and WeCom can no longer be asked.
        is_in_doubt = point == "task.stopped"
        await (batch.ends(tasks=1, others="unknown") if is_in_doubt else batch.ends(tasks=2))


async def frozen_workers(world, sizes):
    """A worker sleeps through its lease, and wakes once the other has seen the batch to its end."""
    await _publish(world)
    for point in ("task.filled", "task.calling", "task.answered"):
        batch = Batch(world, point, buyers=1)
        world.arm(point, "anyone", "SIGSTOP")
        await batch.start()
        async with world.frozen(point):
            await batch.buy()
            await batch.ends(tasks=1 + (point in _AFTER_THE_CALL))
    batch = Batch(world, "read", buyers=1)
    await batch.start_until_watched()
    world.arm("task.read", "anyone", "SIGSTOP")
    await batch.buy()
    async with world.frozen("task.read"):
        await batch.ends(tasks=2)


async def lost_answers(world, sizes):
    """WeCom does as it is asked, and its answer is lost: to the first call, to the cancel, and to the replacement."""
    await _publish(world)

    def lose(path):
        world.sandbox.inject(path, lose=True)
        world.faults += 1

    unsearchable = Batch(world, "unsearchable", buyers=0)
    lose(CREATE)
    world.sandbox.inject(SEARCH, errcode=-1, times=4)
    await unsearchable.start()
    await unsearchable.ends(tasks=1)

    voided = Batch(world, "voided", buyers=1)
    lose(CREATE)
    world.sandbox.after(CREATE, lambda call: voided.buy())
    await voided.start()
    await voided.ends(tasks=2)

    replaced = Batch(world, "replaced", buyers=2)
    await replaced.start_until_watched()
    for path in (READ, CANCEL, CREATE):
        lose(path)
    world.sandbox.after(CREATE, lambda call: replaced.buy())
    await replaced.buy()
    await replaced.ends(tasks=3)


async def taps_around_the_last_read(world, sizes):
    """The employee sends a task just as a customer in it buys."""
    await _publish(world)

    before = Batch(world, "before", buyers=1)
    msgid = await before.start_until_watched()
    world.sandbox.before(READ, lambda call: world.sandbox.tap(task=call["body"]["msgid"]), containing=msgid)
    await before.buy()
    await before.ends(tasks=1, buyers="delivered")

    crashed = Batch(world, "crashed", buyers=1)
    msgid = await crashed.start_until_watched()
    world.arm("task.read", "anyone")
    await crashed.buy()
    async with world.crashed("task.read"):
        world.sandbox.tap(task=msgid)
    await crashed.ends(tasks=1, buyers="delivered")

    # The stated limit. This employee heeds the notice, so the new task waits until its customers are voided too.
    after = Batch(world, "after", buyers=_SIZE)
    world.tapped_unseen.add(msgid := await after.start_until_watched())
    world.sandbox.before(CANCEL, lambda call: world.sandbox.tap(task=call["body"]["msgid"]), containing=msgid)
    await after.buy()
    _, new = await world.eventually(lambda: after.tasks()[1:] and after.tasks())
    [notice] = world.sandbox.received(EMPLOYEE)
    assert "请不要再发送新任务" in notice["text"] and notice["at"] <= new["at"]
    for _ in after.customers[1:]:
        await after.buy()
    await after.ends(tasks=2)
    world.faults += 2
