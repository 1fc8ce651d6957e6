"""Batches on the real engine. Each test has an employee of its own."""

import asyncio
import json
from zoneinfo import ZoneInfo

import pytest

from adapters.clock import now_ms
from adapters.mongo.enrolments import Enrolments
from adapters.mongo.instances import Instances
from adapters.mongo.messages import Messages
from adapters.mongo.task_members import TaskMembers
from adapters.mongo.tasks import Task, Tasks
from engine.operations.enroll import enroll
from engine.operations.versions import set_paused
from genjin.durations import MINUTE, SECOND
from genjin.times import from_ms, parse_time
from tests.support.waiting import eventually
from tests.wecom.play import Play, kinds

CREATE, READ = "externalcontact/add_msg_template", "externalcontact/get_groupmsg_task"
RESULTS = "externalcontact/get_groupmsg_send_result"
CANCEL, REMIND = "externalcontact/cancel_groupmsg_send", "externalcontact/remind_groupmsg_send"


class Batch:
    """A batched flow, and an employee's customers who are enrolled in it together."""

    def __init__(self, play, workspace="default"):
        self.play, self.system, self.sandbox, self.workspace = play, play.system, play.sandbox, workspace
        self.flow, self.employee = play.flow, f"e-{play.flow}"

    async def publish(self, text="九折", step=None, after=(), **more):
        flow = {
            "trigger": {"on": "lead.listed", "instanceKey": ["employeeId", "customerId"], "reenter": "never"},
            "void": [{"on": "deal.won"}, {"on": "friend.removed"}],
            "batch": True,
            "steps": [{"id": "offer", "action": "sendText", "with": {"text": text}} | (step or {}), *after],
        }
        await self.system.publish({f"{self.flow}.yaml": json.dumps(flow | more, ensure_ascii=False)}, self.workspace)

    async def enrol(self, count, *, strangers=0):
        self.customers = [f"{self.flow}-{number}" for number in range(count)]
        self.sandbox.add_customers(self.employee, self.customers[strangers:])
        rows = "employeeId,customerId\n" + "".join(f"{self.employee},{name}\n" for name in self.customers)
        await enroll(self.system.services, self.workspace, self.flow, rows.encode(), by="tester", file="list.csv")
        return self.customers

    async def start(self, count, **flow):
        """The customers, and their task once it can be read."""
        await self.publish(**flow)
        customers = await self.enrol(count)
        task = (await self.tasks(1))[0]
        await asyncio.sleep(self.sandbox.company.rules.dispatch_ms / SECOND)
        return customers, task

    async def tasks(self, count):
        await eventually(lambda: len(self.sandbox.tasks(employee=self.employee)) >= count)
        return self.sandbox.tasks(employee=self.employee)

    def instance(self, customer):
        return f"{self.workspace}:{self.flow}:{self.employee}:{customer}"

    async def buys(self, customer):
        await self.system.send("deal.won", {"customerId": customer})

    async def statuses(self):
        found = self.system.services.get(Messages).collection.find({"flow": self.flow})
        return {each["customer"]: (each["status"], each["reason"]) async for each in found}

    async def ends(self):
        """Each customer's message, once every instance has ended."""
        for customer in self.customers:
            await self.system.ended(self.instance(customer))
        statuses = await self.statuses()
        return [statuses[customer] for customer in self.customers]

    def received(self):
        return [self.play.texts(customer) for customer in self.customers]


@pytest.fixture
def batch(play):
    return Batch(play)


SENT, VOIDED, UNKNOWN = ("delivered", "sent"), ("withdrawn", "voided"), ("unknown", "unknown")


async def test_large_batches_take_turns_at_being_made_and_at_being_settled(batch, sandbox, system):
    customers_of = {f"{batch.employee}-{e}": [f"{batch.flow}-{e}-{n}" for n in range(51)] for e in range(3)}
    for employee, customers in customers_of.items():
        sandbox.add_customers(employee, customers)
    under_way = most_at_once = 0

    async def answer_slowly(call):
        nonlocal under_way, most_at_once
        under_way += 1
        most_at_once = max(most_at_once, under_way)
        await asyncio.sleep(1.5)
        under_way -= 1

    sandbox.after(CREATE, answer_slowly, containing=batch.employee, times=3)
    await batch.publish()
    rows = "".join(f"{employee},{name}\n" for employee, names in customers_of.items() for name in names)
    listed = f"employeeId,customerId\n{rows}".encode()
    await enroll(system.services, "default", batch.flow, listed, by="tester", file="list.csv")
    await eventually(lambda: all(sandbox.tasks(employee=employee) for employee in customers_of), timeout=90)
    for employee, customers in customers_of.items():
        assert [sorted(task["holders"]) for task in sandbox.tasks(employee=employee)] == [sorted(customers)]
    assert most_at_once <= 2

    tasks, watched = system.services.get(Tasks).collection, {"origin.flow": batch.flow, "state": "open"}
    await eventually(lambda: equals(tasks.count_documents(watched), 3))
    await asyncio.sleep(sandbox.company.rules.dispatch_ms / SECOND)
    sandbox.after(RESULTS, answer_slowly, containing=batch.employee, times=3)
    for employee in customers_of:
        sandbox.tap(task=sandbox.tasks(employee=employee)[0]["msgid"])
    await tasks.update_many(watched | {"lease": None}, {"$set": {"readAt": 0, "due": 0}})
    await eventually(lambda: equals(tasks.count_documents(watched), 0), timeout=90)
    assert set((await batch.statuses()).values()) == {SENT}
    assert most_at_once <= 2


async def test_a_gathering_that_has_been_open_for_long_closes_soon_after_the_last_customer(batch, system):
    await batch.publish()
    tasks, gathering = system.services.get(Tasks), {"origin.flow": batch.flow, "state": "gathering"}
    async with system.services.get(Enrolments).under_way("default", batch.flow):
        await batch.enrol(2)
        await eventually(lambda: equals(tasks.collection.count_documents(gathering), 1))
        await tasks.collection.update_one(gathering, {"$set": {"openedAt": now_ms() - 10 * MINUTE}})
        await asyncio.sleep(3)
    # A gap that grew with the gathering's age alone would now be over two minutes.
    await eventually(lambda: batch.sandbox.tasks(employee=batch.employee), timeout=30)


async def test_a_gathering_waits_for_the_members_that_a_dead_worker_had_moved_out_of_it(batch, system):
    await batch.publish()
    tasks, members = system.services.get(Tasks), system.services.get(TaskMembers)
    async with system.services.get(Enrolments).under_way("default", batch.flow):
        customers = await batch.enrol(3)
        found = await eventually(lambda: tasks.collection.find_one({"origin.flow": batch.flow, "state": "gathering"}))
        gathering = Task.model_validate(found)
        await eventually(lambda: equals(members.count(gathering.id), 3))
        abandoned = Task(id=f"abandoned-{batch.flow}", state="planned", origin=gathering.origin)
        await members.move((await members.of(gathering.id))[:2], gathering.id, abandoned.id)
        await tasks.add_leased(abandoned)
    assert sorted((await batch.tasks(1))[0]["holders"]) == customers


async def test_an_enrolment_is_one_tap_and_no_instance_is_woken_until_it(batch, sandbox, system):
    await batch.publish()
    stranger, *contacts = await batch.enrol(60, strangers=1)
    [task] = await batch.tasks(1)
    assert sorted(task["holders"]) == sorted(contacts)
    failed = await system.ended(batch.instance(stranger))
    assert (failed["status"], failed["error"]["code"]) == ("failed", "41048")

    await eventually(lambda: sandbox.calls(READ, task["msgid"]))
    assert {(await batch.statuses())[name] for name in contacts} == {("waiting", "employee")}
    history = await (await system.temporal()).get_workflow_handle(batch.instance(contacts[0])).fetch_history()
    assert not any(event.HasField("workflow_execution_signaled_event_attributes") for event in history.events)

    assert sandbox.tap(employee=batch.employee) == 1
    assert await batch.ends() == [("undelivered", "41048")] + [SENT] * 59
    assert batch.received() == [[]] + [["九折"]] * 59
    assert len(sandbox.calls(containing=task["msgid"])) <= 6
    shown = await system.show(batch.instance(contacts[0]))
    [made] = [line["at"] for line in shown["trace"] if line["kind"] == "attempt"]
    assert parse_time(made, ZoneInfo("UTC")) <= task["at"]
    assert (shown["reason"], kinds(shown)[-3:]) == ("it reached the end", ["attempt", "confirmed", "ended"])


async def test_a_buyer_leaves_and_the_others_get_a_new_task_with_their_old_deadline(batch, sandbox, system):
    (first, second, *others), old = await batch.start(5, step={"timeout": "11s"})
    await batch.buys(first)
    await system.ended(batch.instance(first))
    assert [call["path"] for call in sandbox.calls(containing=old["msgid"])][-2:] == [READ, CANCEL]
    await batch.buys(second)

    old, new = await batch.tasks(2)
    assert (old["status"], sorted(new["holders"])) == ("cancelled", others)
    [notice] = batch.play.texts(batch.employee)
    assert "九折" in notice and "请不要再发送新任务" in notice
    assert await batch.ends() == [VOIDED] * 2 + [("unsent", "timeout")] * 3
    old, new = await batch.tasks(2)
    assert new["cancelledAt"] - old["at"] < 11 * SECOND + 4 * SECOND
    assert kinds(await system.show(batch.instance(first)))[-4:] == ["attempt", "event", "ended", "withdrawn"]
    shown = await system.show(batch.instance(others[0]))
    assert shown["status"] == "completed" and "did not arrive: the employee did not send" in shown["reason"]


async def test_a_tap_just_before_the_last_read_is_seen_and_nothing_is_replaced(batch, sandbox):
    (buyer, *_), task = await batch.start(3)
    sandbox.before(READ, lambda call: sandbox.tap(task=task["msgid"]), containing=task["msgid"])
    await batch.buys(buyer)
    assert await batch.ends() == [SENT] * 3
    assert (len(await batch.tasks(1)), sandbox.calls(CANCEL, task["msgid"])) == (1, [])


async def test_the_stated_limit_a_tap_between_the_read_and_the_cancel_is_known_to_the_employee_alone(batch, sandbox):
    (buyer, *_), task = await batch.start(3)
    sandbox.before(CANCEL, lambda call: sandbox.tap(task=task["msgid"]), containing=task["msgid"])
    await batch.buys(buyer)
    await batch.tasks(2)
    assert len(batch.play.texts(batch.employee)) == 1
    # This employee does not heed the notice.
    sandbox.tap(employee=batch.employee)
    assert await batch.ends() == [VOIDED, SENT, SENT]
    assert batch.received() == [["九折"], ["九折"] * 2, ["九折"] * 2]


async def test_a_cancel_that_came_long_after_the_read_makes_no_new_task(batch, sandbox):
    (buyer, *_), task = await batch.start(3)
    sandbox.inject(CANCEL, delay=2.2, containing=task["msgid"])
    await batch.buys(buyer)
    assert await batch.ends() == [VOIDED, UNKNOWN, UNKNOWN]
    assert len(await batch.tasks(1)) == 1


async def test_a_customer_who_left_costs_no_new_task_unless_they_come_back(batch, sandbox, system):
    (gone, other), _ = await batch.start(2)
    await sandbox.remove_customer(batch.employee, gone)
    await system.ended(batch.instance(gone))
    assert [task["status"] for task in await batch.tasks(1)] == ["waiting"]

    await sandbox.add_customer(batch.employee, gone)
    assert [(task["status"], *task["holders"]) for task in await batch.tasks(2)][1] == ("waiting", other)
    sandbox.tap(employee=batch.employee)
    assert (await batch.ends(), batch.received()) == ([VOIDED, SENT], [[], ["九折"]])


@pytest.mark.parametrize("fault", [{"lose": True}, {"errcode": -1}])
async def test_a_lost_answer_or_a_busy_wecom_still_makes_one_task(batch, sandbox, fault):
    sandbox.inject(CREATE, containing=batch.employee, **fault)
    customers, task = await batch.start(8, step={"retry": {"delay": "100ms"}})
    assert sorted(task["holders"]) == customers
    sandbox.tap(employee=batch.employee)
    assert (await batch.ends(), len(await batch.tasks(1))) == ([SENT] * 8, 1)


async def test_each_member_passes_the_gate_when_the_task_is_made(batch, sandbox, system):
    listen = [{"on": "lead.replied", "set": {"replied": True}}]
    await batch.publish(step={"when": "!ctx.replied"}, context={"replied": False}, listen=listen)
    enrolments = system.services.get(Enrolments)
    async with enrolments.under_way("default", batch.flow):
        buyer, replier, *others = await batch.enrol(4)

        async def all_wait(reason):
            return list((await batch.statuses()).values()).count(("waiting", reason))

        await eventually(lambda: equals(all_wait("gathering"), 4))
        await batch.buys(buyer)
        await system.send("lead.replied", {"customerId": replier})
        await system.ended(batch.instance(replier))
        await set_paused(system.services, "default", batch.flow, True, by="tester")
    await eventually(lambda: equals(all_wait("paused"), 2))
    assert sandbox.tasks(employee=batch.employee) == []

    # An instance that has not yet saved that it is held is released a few seconds later, into a task of its own.
    held = {"flow": batch.flow, "paused": True, "resting": True}
    await eventually(lambda: equals(system.services.get(Instances).collection.count_documents(held), 2))
    await set_paused(system.services, "default", batch.flow, False, by="tester")
    [task] = await batch.tasks(1)
    assert sorted(task["holders"]) == others
    sandbox.tap(employee=batch.employee)
    assert await batch.ends() == [VOIDED, ("skipped", "condition"), SENT, SENT]


async def equals(found, expected):
    return await found == expected


async def test_groups_share_a_task_and_a_lost_answer_is_found_though_wecom_lists_no_groups(batch, sandbox):
    sandbox.inject(CREATE, lose=True, containing=batch.employee)
    groups = [f"{batch.flow}-{number}" for number in range(3)]
    for group in groups:
        await sandbox.change_group(group, join=["someone"], owner=batch.employee)
    _, task = await batch.start(3, step={"with": {"text": "群", "groupId": "${{ trigger.customerId }}"}})
    await eventually(lambda: len(sandbox.calls(READ, task["msgid"])) >= 2)
    sandbox.tap(employee=batch.employee)
    assert (task["group"], await batch.ends(), batch.received()) == (True, [SENT] * 3, [["群"]] * 3)


async def test_an_employee_is_reminded_once_an_hour_and_only_inside_the_window(system, desk):
    first, second, outside = (Batch(Play(system, desk), "desk") for _ in range(3))
    second.employee = first.employee
    hour = from_ms(now_ms(), ZoneInfo("Asia/Shanghai")).hour
    closed = {"hours": f"{(hour + 2) % 24}:00-{(hour + 3) % 24}:00"}
    await asyncio.gather(
        first.start(2),
        second.start(2),
        outside.start(2, sendWindow=closed, step={"with": {"text": "急", "transactional": True}}),
    )
    tasks = await first.tasks(2) + await outside.tasks(1)
    await eventually(lambda: all(len(desk.calls(READ, task["msgid"])) >= 2 for task in tasks))
    assert [message["via"] for message in desk.received(first.employee)] == ["reminder"]
    assert desk.received(outside.employee) == []


async def test_an_upgrade_rewords_waiting_tasks_and_sleeping_instances(batch, sandbox, system):
    later = [{"id": "pause", "waitFor": [{"on": "lead.asked"}], "timeout": "1h"}]

    async def publish(price, **more):
        again = {"id": "again", "action": "sendText", "with": {"text": f"还是{price}"}}
        await batch.publish(f"${{{{ ctx.word }}}}{price}", after=[*later, again], context={"word": "只要"}, **more)

    await publish(9)
    customers = await batch.enrol(3)
    await batch.tasks(1)
    await publish(99, void=[{"on": "deal.won"}])
    code, _, refusal = await system.genjin("upgrade", batch.flow, "--yes")
    assert code == 1 and "removed void rule" in refusal and "with.text" not in refusal

    await publish(99, title="改价")
    code, said, _ = await system.genjin("upgrade", batch.flow, "--dry-run")
    assert code == 0 and "3 instances on version 1" in said and (await batch.tasks(1))[0]["status"] == "waiting"
    answer = await system.http.post(f"{system.bridge_url}/v1/flows/{batch.flow}/upgrade", headers=system.headers())
    assert (answer.json()["instances"], answer.json()["tasksLeft"]) == (3, 0)
    assert (await batch.tasks(1))[0]["status"] == "cancelled"

    await batch.tasks(2)
    sandbox.tap(employee=batch.employee)
    await system.send("lead.asked", {"employeeId": batch.employee})
    await batch.tasks(3)
    sandbox.tap(employee=batch.employee)
    await batch.ends()
    assert batch.received() == [["只要99", "还是99"]] * 3
    shown = await system.show(batch.instance(customers[0]))
    assert shown["version"] == 3 and {"upgraded", "reworded"} <= set(kinds(shown))
    assert "upgrade" in (await system.genjin("audit"))[1]
    code, said, problems = await system.genjin("replay", "--query", f"WorkflowId = '{batch.instance(customers[0])}'")
    assert code == 0, said + problems


async def test_a_dry_run_counts_the_busiest_employees_taps(batch, system):
    rows = "employeeId,customerId,name\nLi,t1,甲\nli,t2,乙\nli,t3,乙\nwang,t4,丙\n"
    (system.folder / "taps.csv").write_text(rows, encoding="utf-8")
    later = [{"id": "pause", "delay": "2d"}, {"id": "again", "action": "sendText", "with": {"text": "再见"}}]

    async def busiest(text, **more):
        await batch.publish(text, after=later, **more)
        url = f"{system.bridge_url}/v1/flows/{batch.flow}/enrolments?dryRun=true"
        return (await system.http.post(url, content=rows, headers=system.headers())).json()["busiestEmployee"]

    assert await busiest("九折") == {"employeeId": "li", "taps": 2, "messages": 6, "days": 30}
    assert (await busiest("${{ trigger.name }}"))["taps"] == 3
    for customer, level in (("t1", 1), ("t2", 2), ("t3", 3)):
        url = f"{system.bridge_url}/v1/customers/{customer}"
        answer = await system.http.put(url, json={"attributes": {"level": level}}, headers=system.headers())
        assert answer.is_success, answer.text
    assert (await busiest("${{ customer.attributes.level }}"))["taps"] == 4
    assert (await busiest("九折", batch=False))["taps"] == 6
    code, said, _ = await system.genjin("enroll", batch.flow, "taps.csv", "--dry-run")
    assert code == 0 and "The busiest employee, li, would make 6 taps for 6 messages" in said
