"""Flows that read the record, and opt-outs at the gate, on real servers."""

import asyncio

from temporalio.worker import Replayer

from activities.gate import Gate
from adapters.mongo.messages import Messages
from adapters.mongo.tasks import Tasks
from adapters.mongo.verdicts import Verdicts
from engine.operations.customers import set_customer
from engine.operations.erase import erase_customer
from engine.operations.upgrade import upgrade
from genjin.machine.outcomes import Skipped
from genjin.machine.state import Effect
from tests.customers.helpers import publish, until_record, until_routed
from tests.customers.test_erase import collections_with
from tests.support.waiting import eventually
from workflows.instance import WORKFLOWS

AWAITED = {"await": "confirmed", "timeout": "1h", "saveAs": "sent"}
SKIPPED = {"sent": False, "reason": "optedOut"}
AFTER = {"id": "after", "set": {"wentOn": True}}


def on(name, **more):
    return {"on": f"{name}.go", "instanceKey": "customerId", "reenter": "never"} | more


def send(step, text="你好", arguments=None, **more):
    return {"id": step, "action": "sendText", "with": {"text": text} | (arguments or {})} | more


async def start(system, sandbox, flow, *customers):
    sandbox.add_customers("li", customers)
    await system.send_all([{"type": f"{flow}.go", "data": {"employeeId": "li", "customerId": c}} for c in customers])


async def messages(system, customer):
    found = await system.services.get(Messages).collection.find({"customer": customer}).to_list()
    return {each["step"]: (each["status"], each["reason"]) for each in found}


def waiting(sandbox, customer):
    return [sorted(task["holders"]) for task in sandbox.tasks(customer) if task["status"] == "waiting"]


async def history_of(system, instance):
    return await (await system.temporal()).get_workflow_handle(instance).fetch_history()


async def test_each_step_reads_the_record_as_it_is_then_and_a_replay_sees_the_same(system, shop):
    level = "customer.attributes.level"
    steps = [
        {"id": "first", "set": {"first": f"${{{{ {level} }}}}"}},
        {"id": "raise", "action": "setCustomer", "with": {"attributes": {"level": f"${{{{ {level} + 1 }}}}"}}},
        {"id": "second", "set": {"second": f"${{{{ {level} }}}}"}},
        {"id": "wait", "waitFor": [{"on": "r.next"}], "timeout": "1h"},
        {"id": "third", "when": f"{level} == 9", "set": {"third": True}},
        {"id": "signalled", "waitFor": [{"on": "r.last", "set": {"fourth": f"${{{{ {level} }}}}"}}], "timeout": "1h"},
    ]
    await publish(system, shop, "r", trigger=on("r", when=f"{level} == 1"), steps=steps)
    await set_customer(system.services, shop, "c1", aliases={"phone": "13800000001"}, attributes={"level": 1})
    await system.send_all([{"type": "r.go", "data": {"customerId": c}} for c in ("c1", "unknown")], workspace=shop)
    await system.until(f"{shop}:r:c1", step="wait")
    await set_customer(system.services, shop, "c1", aliases={}, attributes={"level": 9})
    await system.send("r.next", {"customerId": "c1"}, workspace=shop)
    await system.until(f"{shop}:r:c1", step="signalled")
    await set_customer(system.services, shop, "c1", aliases={}, attributes={"level": 4})
    await (await system.temporal()).get_workflow_handle(f"{shop}:r:c1").signal("event", {"type": "r.last"})

    shown = await system.ended(f"{shop}:r:c1")
    assert shown["ctx"] == {"first": 1, "second": 2, "third": True, "fourth": 4}
    assert [line["values"] for line in shown["trace"] if line["kind"] == "condition"] == [{level: 9}]
    assert await system.services.get(Verdicts).count_by_reason(shop, "r", None, None) == {"when": 1}
    await set_customer(system.services, shop, "c1", aliases={}, attributes={"level": 0})
    history = await eventually(lambda: history_of(system, f"{shop}:r:c1"))
    converter = (await system.temporal()).data_converter
    await Replayer(workflows=WORKFLOWS, data_converter=converter).replay_workflow(history)
    written = b"".join(event.SerializeToString() for event in history.events)
    assert b'"level"' in written and b"13800000001" not in written


async def test_an_upgrade_may_begin_to_read_the_record(system, sandbox):
    await publish(system, "default", "u", trigger=on("u"), steps=[send("offer", "old", **AWAITED)])
    await set_customer(system.services, "default", "u1", aliases={}, attributes={"title": "王总"})
    await start(system, sandbox, "u", "u1")
    await system.until("default:u:u1", step="offer")
    await eventually(lambda: waiting(sandbox, "u1"))
    step = send("offer", "${{ customer.attributes.title }}好", **AWAITED)
    await publish(system, "default", "u", trigger=on("u"), steps=[step])
    await upgrade(system.services, "default", "u", by="t")
    await eventually(lambda: [task["text"] for task in sandbox.tasks("u1")] == ["old", "王总好"], timeout=40)


async def test_a_welcome_greets_by_name_and_goes_without_if_wecom_is_slow(system, sandbox):
    trigger = {"on": "friend.added", "instanceKey": "customerId", "when": "event.state == 'hi'", "reenter": "never"}
    welcome = {"id": "hello", "action": "sendWelcome", "with": {"text": "${{ default(customer.name, '朋友') }}好"}}
    await publish(system, "default", "hi", trigger=trigger, steps=[welcome])
    sandbox.inject("externalcontact/get", delay=6, times=2, containing="hi-slow")
    await asyncio.gather(*(sandbox.add_customer("li", c, "hi", name="小明") for c in ("hi-quick", "hi-slow")))
    for customer, text in (("hi-quick", "小明好"), ("hi-slow", "朋友好")):
        trace = (await system.ended(f"default:hi:{customer}"))["trace"]
        assert [message["text"] for message in sandbox.received(customer)] == [text]
        assert [line["with"]["text"] for line in trace if line["kind"] == "attempt"] == [text]
    await until_record(system, "hi-slow", name="小明")


async def test_an_opt_out_stops_every_message_but_a_transactional_one_and_an_opt_in_ends_that(system, sandbox):
    welcome = {"id": "hello", "action": "sendWelcome", "with": {"text": "欢迎"}, "saveAs": "hello"}
    steps = [welcome, send("offer", **AWAITED), send("receipt", "收据", {"transactional": True}), AFTER]
    trigger = {"on": "friend.added", "instanceKey": "customerId", "when": "event.state == 'o'", "reenter": "never"}
    await publish(system, "default", "o", trigger=trigger, steps=steps)
    await system.send_all([{"type": "customer.optedOut", "data": {"customerId": c}} for c in ("o-out", "o-in")])
    await asyncio.sleep(1)
    await system.send("customer.optedIn", {"customerId": "o-in"})
    for customer in ("o-out", "o-in"):
        await sandbox.add_customer("li", customer, "o")
        await eventually(lambda: sandbox.tasks(customer))  # noqa: B023
    assert [[task["text"] for task in sandbox.tasks(c)] for c in ("o-out", "o-in")] == [["收据"], ["你好"]]
    assert [len(sandbox.received(customer)) for customer in ("o-out", "o-in")] == [0, 1]

    # A second opt-out stirs the transactional task, which must stay.
    await system.send("customer.optedOut", {"customerId": "o-out"})
    await until_routed(system, "default")
    assert sandbox.tap("o-out") == 1
    shown = await system.ended("default:o:o-out")
    assert (shown["status"], shown["ctx"]) == ("completed", {"hello": SKIPPED, "sent": SKIPPED, "wentOn": True})
    skipped = ("skipped", "optedOut")
    assert await messages(system, "o-out") == {"hello": skipped, "offer": skipped, "receipt": ("delivered", "sent")}

    # A welcome that waited for the customer's consent is checked with no workflow.
    late = Effect(
        key="k", serial=1, flow="o", step="hello", action="sendWelcome", arguments={}, attempt=1, timeout=1, saves=False
    )
    refs = [(await system.record(f"default:o:{customer}")).ref for customer in ("o-out", "o-in")]
    gate = system.services.get(Gate)
    assert [await gate.check_without_workflow(late, ref) for ref in refs] == [Skipped("optedOut"), None]


async def test_an_opt_out_takes_the_customer_out_of_an_unsent_batch_and_their_flow_goes_on(system, sandbox):
    await publish(system, "default", "b", trigger=on("b"), batch=True, steps=[send("offer", **AWAITED), AFTER])
    await start(system, sandbox, "b", "b1", "b2", "b3")
    await eventually(lambda: waiting(sandbox, "b2") == [["b1", "b2", "b3"]])
    await system.send("customer.replied", {"customerId": "b1", "text": "TD"})
    shown = await system.ended("default:b:b1")
    assert (shown["status"], shown["ctx"]) == ("completed", {"sent": SKIPPED, "wentOn": True})
    assert await messages(system, "b1") == {"offer": ("withdrawn", "optedOut")}
    await eventually(lambda: waiting(sandbox, "b2") == [["b2", "b3"]], timeout=40)
    assert waiting(sandbox, "b1") == []


async def test_erasing_one_who_was_left_in_a_task_replaces_the_task(system, sandbox):
    void = [{"on": "friend.removed"}]
    await publish(system, "default", "a", trigger=on("a"), void=void, batch=True, steps=[send("offer")])
    await start(system, sandbox, "a", "wmLeftIn", "a2")
    await eventually(lambda: waiting(sandbox, "a2") == [["a2", "wmLeftIn"]])
    # A task that WeCom does not let genjin read yet would be replaced at once.
    tasks = system.services.get(Tasks).collection
    await eventually(lambda: tasks.count_documents({"origin.flow": "a", "readAt": {"$gt": 0}}))
    await sandbox.remove_customer("li", "wmLeftIn")
    await system.ended("default:a:wmLeftIn")
    assert await tasks.count_documents({"absent": "wmLeftIn"}) == 1
    await erase_customer(system.services, "default", "wmLeftIn", by="t")
    await eventually(lambda: waiting(sandbox, "a2") == [["a2"]], timeout=40)
    assert await collections_with(system, "wmLeftIn") == set()


async def test_why_takes_an_alias_or_a_name_and_explains_an_alias_that_nobody_has(system, sandbox, api, genjin):
    await publish(system, "default", "w", trigger=on("w"))
    await system.send("w.go", {"phone": "139 0000 0042"})
    await until_routed(system, "default")
    said = await genjin("why", "13900000042")
    assert "no customer had the phone +8613900000042" in said and "the event has no customerId" in said

    await sandbox.add_customer("li", "w1", name="司马问")
    await set_customer(system.services, "default", "w1", aliases={"phone": "13900000042"}, attributes={})
    await until_record(system, "w1", name="司马问")
    for who in ("w1", "+86 139-0000-0042", "司马问"):
        story = await api("GET", f"customers/{who}")
        assert (story["customerId"], story["name"], story["optedOut"]) == ("w1", "司马问", False)
        assert story["timeline"][0]["unknownAliases"] == {"phone": "+8613900000042"}
