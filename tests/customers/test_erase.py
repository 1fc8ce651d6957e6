import contextlib

import pytest

from adapters.mongo.connection import Mongo
from adapters.mongo.console_work import ConsoleWork
from adapters.mongo.deployment import Deployment
from adapters.mongo.ledger import Ledger
from adapters.mongo.messages import Messages
from adapters.sealing import Sealer, SealError
from adapters.wecom.consent import PostponedWelcome, postpone
from adapters.wecom.kf_unanswered import Conversation, UnansweredMessages
from engine.operations.erase import erase_customer
from engine.operations.sync import sync_customers
from engine.runtime.binding import BindingCheck
from genjin.durations import HOUR, SECOND
from genjin.errors import Conflict, NotFound
from genjin.jsondata import digest
from genjin.machine.messages import Message
from tests.customers.helpers import event, publish, store, take_unrouted, until_record, until_routed, values
from tests.support.waiting import eventually

WHO, NAME, PHONE = "wmErased01", "欧阳抹除", "13700000077"
TASK = {"id": "offer", "action": "sendText", "with": {"text": "${{ trigger.customerId }}，你好"}}


async def collections_with(system, *secrets):
    """Every collection is searched, with sealed values opened."""
    database, sealer = system.services.get(Mongo).database, system.services.get(Sealer)

    def text(value):
        if isinstance(value, bytes):
            with contextlib.suppress(SealError):
                return sealer.open(value).decode(errors="replace")
        if isinstance(value, dict | list):
            return " ".join(map(text, [*value, *value.values()] if isinstance(value, dict) else value))
        return str(value)

    found = set()
    for name in await database.list_collection_names():
        async for document in database[name].find():
            found |= {name.removeprefix("genjin_")} if any(secret in text(document) for secret in secrets) else set()
    return found


async def test_nothing_about_the_customer_is_left_in_any_collection(system, sandbox, api, genjin):
    services, binding = system.services, await system.services.get(Deployment).binding()
    mine = "event.state == 'erase'"
    added = {"on": "friend.added", "instanceKey": ["employeeId", "customerId"], "when": mine, "reenter": "never"}
    welcome = {"id": "hello", "action": "sendWelcome", "with": {"text": "欢迎"}}
    listen = [{"on": "big.news", "set": {"news": "${{ event.text }}"}}]
    goal, group = {"on": "big.news", "within": "1d"}, {"group": "e"}
    steps = [welcome, TASK, {"id": "wait", "delay": "3d"}]
    await publish(system, "default", "e-main", trigger=added, exclusive=group, listen=listen, goal=goal, steps=steps)
    await publish(system, "default", "e-never", trigger=added | {"when": f"{mine} && event.half"})
    await publish(system, "default", "e-order", trigger={"on": "e.order", "instanceKey": "orderId", "reenter": "never"})
    for name, priority in (("e-low", 0), ("e-high", 1)):
        desk = {"on": f"{name}.go", "instanceKey": "customerId", "reenter": "never"}
        await publish(
            system, "default", name, trigger=desk, exclusive={"group": "d", "by": "desk", "priority": priority}
        )

    await system.send("e.order", {"orderId": "before-the-alias", "phone": PHONE})
    await system.send("e-low.go", {"customerId": "bystander", "desk": 1})
    await system.until("default:e-low:bystander", step="wait")
    await sandbox.add_customer("li", WHO, "erase", name=NAME, union_id="union-erased")
    await api("PUT", f"customers/{WHO}", json={"aliases": {"phone": PHONE}, "attributes": {"address": NAME}})
    await eventually(lambda: sandbox.tasks(WHO))
    await system.send("e-high.go", {"customerId": WHO, "desk": 1})
    await system.ended("default:e-low:bystander")
    await system.send("e-low.go", {"customerId": "latecomer", "desk": 1})
    await api("POST", f"instances/default:e-high:{WHO}/cancel", json={})
    await api("POST", "instances/cancel", json={"customer": WHO, "flow": "e-high", "dryRun": False})
    await system.send("customer.replied", {"customerId": WHO, "text": "TD"})
    work = services.get(ConsoleWork)
    await work.add("default", "check-list", by="li", about={}, file=f"customerId\n{WHO}".encode("utf-16"))
    await work.finish(await work.add("default", "enrol", by="li", about={}, file=None), {"refused": [WHO]})
    await system.enqueue(f'{{"type": "order.paid", "data": {{"phone": "+86 {PHONE}", "cut off'.encode())
    looped = event("e.loop", customerId=WHO)
    looped.causes = [("e.loop", str(number)) for number in range(3)]
    services.workspace = "default"
    await store(services, looped)
    record = await system.record(f"default:e-main:li:{WHO}")
    for _ in range(21):
        await system.send("big.news", {"customerId": WHO, "text": NAME})
        revision = record.revision
        while (record := await system.record(record.id)).revision == revision:
            pass
    await postpone(services, "default", record.trigger, PostponedWelcome(f"{record.ref}-1", {"text": NAME}))
    await services.get(UnansweredMessages).add({"m1": Conversation("default", "kf1", WHO)}, HOUR)
    message = Message(key=f"{record.ref}-1", step="offer", customer_id=WHO, employee_id="li", text=NAME, due_at=1)
    await services.get(Messages).put(record, 1, [message])
    await until_record(system, WHO, name=NAME)
    await until_routed(system, "default")

    secrets = (WHO, NAME, PHONE, "union-erased", digest("default", WHO))
    before = {
        "customers",
        "opt_outs",
        "inbox",
        "instances",
        "traces",
        "ledger",
        "locks",
        "verdicts",
        "caps",
        "messages",
    }
    assert await collections_with(system, *secrets) >= before | {
        "wecom_notes",
        "kf_unanswered",
        "console_work",
        "dead_letters",
        "audit",
    }
    assert "add --yes" in await genjin("customers", "erase", WHO, status=1)
    said = await genjin("customers", "erase", WHO, "--yes")
    assert "cancelled 2 instances" in said and "for 1d after it ended" in said and record.id in said

    assert await collections_with(system, *secrets[:-1]) == set()
    assert await collections_with(system, secrets[-1]) == {"customers", "opt_outs"}
    assert [task["status"] for task in sandbox.tasks(WHO)] == ["cancelled"]
    assert (await api("GET", "dead-letters"))["items"] == []
    assert (await values(services, WHO, "default"))["optedOut"]
    assert not await services.get(BindingCheck).was_restored(binding)
    assert (await api("GET", "flows/e-main/stats"))["started"] == 1
    assert (await system.show("default:e-low:bystander"))["reason"] == "(erased) has a higher priority"
    [stub] = (await api("GET", "instances", flow="e-main"))["items"]
    assert (await system.show(stub["id"]))["status"] == "cancelled"


async def test_nothing_is_removed_while_a_task_is_still_to_be_withdrawn(system, sandbox):
    trigger = {"on": "slow.go", "instanceKey": "customerId", "reenter": "never"}
    await publish(system, "default", "e-slow", trigger=trigger, steps=[TASK])
    sandbox.add_customers("li", ["e-slow"])
    await system.send("slow.go", {"employeeId": "li", "customerId": "e-slow"})
    await eventually(lambda: sandbox.tasks("e-slow"))
    sandbox.inject("externalcontact/cancel_groupmsg_send", errcode=48002, times=1000)
    with pytest.raises(Conflict, match="nothing is removed yet"):
        await erase_customer(system.services, "default", "e-slow", by="t", patience=0)
    record = await system.record((await system.ended("default:e-slow:e-slow"))["id"])
    with pytest.raises(Conflict, match="nothing is removed yet"):
        await erase_customer(system.services, "default", "e-slow", by="t", patience=SECOND // 2)
    sandbox.clear_faults()
    await system.services.get(Ledger).withdraw_all(record.ref)
    await erase_customer(system.services, "default", "e-slow", by="t")
    assert [task["status"] for task in sandbox.tasks("e-slow")] == ["cancelled"]


async def test_an_import_does_not_bring_an_erased_customer_back_but_a_new_add_does(idle, company, monkeypatch):
    async def no_temporal(services):
        return None

    monkeypatch.setattr("engine.operations.erase._temporal_retention", no_temporal)
    await company.add_customer("li", "c1", name=NAME, union_id="u1")
    await sync_customers(idle, idle.workspace)
    await erase_customer(idle, idle.workspace, "c1", by="t")
    await company.edit_customer("li", "c1", tags=[company.add_tag("退订")])
    await sync_customers(idle, idle.workspace)
    assert (await values(idle, "c1"))["optedOut"]
    with pytest.raises(NotFound):
        await erase_customer(idle, idle.workspace, "c1", by="t")
    await store(idle, event("friend.added", employeeId="li", customerId="c1"))
    await take_unrouted(idle)
    await sync_customers(idle, idle.workspace)
    assert [(await values(idle, "c1"))[name] for name in ("name", "optedOut")] == [NAME, True]
