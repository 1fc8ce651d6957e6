"""Records follow callbacks, events and genjin's own actions."""

import asyncio

from adapters.batching import Tick
from adapters.clock import now_ms
from adapters.mongo.chores import Chores
from adapters.mongo.customers import Customers
from adapters.mongo.inbox import Inbox
from adapters.mongo.opt_outs import OptOuts
from engine.runtime.customer_records import RecordKeeper
from genjin.durations import DAY
from tests.customers.helpers import (
    event,
    operations,
    publish,
    store,
    take_unrouted,
    until_record,
    until_routed,
    values,
    whole_copy,
)
from tests.support.waiting import eventually


async def test_callbacks_keep_a_record_current(system, sandbox):
    sandbox.add_employee("zhao", "赵明")
    await sandbox.add_customer("zhao", "k1", "fair", name="张三", union_id="union-k1")
    await until_record(system, "k1", name="张三", state="fair", employees=["zhao"], aliases={"unionId": "union-k1"})

    async def employee_is_named():
        return (await whole_copy(system.services, "k1", "default")).employee["name"] == "赵明"

    await eventually(employee_is_named)
    await sandbox.share_customer("k1", "qian")
    await sandbox.edit_customer("qian", "k1", tags=[sandbox.add_tag("VIP"), sandbox.add_tag("退订")])
    await until_record(system, "k1", employees=["zhao", "qian"], tags=["VIP", "退订"], optedOut=True)
    await sandbox.remove_customer("qian", "k1")
    await until_record(system, "k1", employees=["zhao"], tags=[], optedOut=True)
    await sandbox.remove_employee("zhao")
    await until_record(system, "k1", employees=[], name="张三")


async def test_a_failed_read_of_wecom_is_made_again(system, sandbox):
    sandbox.inject("externalcontact/get", errcode=-1, containing="k-busy")
    await sandbox.add_customer("li", "k-busy", "fair", name="李四")
    await until_record(system, "k-busy", name="李四")
    assert [call["errcode"] for call in sandbox.calls("externalcontact/get", "k-busy")] == [-1, 0]


async def test_actions_write_what_they_changed_without_a_read(system, sandbox):
    old, _ = sandbox.add_tag("旧"), sandbox.add_tag("新")
    steps = [
        {"id": "read", "action": "getCustomer"},
        {"id": "tag", "action": "tag", "with": {"add": "新", "remove": "旧"}},
        {"id": "remark", "action": "remark", "with": {"remark": "王总"}},
        {"id": "move", "action": "transferCustomer", "with": {"to": "sun"}, "await": "confirmed", "timeout": "1d"},
    ]
    trigger = {"on": "own.go", "instanceKey": "customerId", "reenter": "never"}
    await publish(system, "default", "own", trigger=trigger, steps=steps)
    sandbox.add_customers("li", ["k-own"], tags=[old])
    await system.send("own.go", {"employeeId": "li", "customerId": "k-own"})
    await eventually(lambda: sandbox.calls("externalcontact/transfer_customer", "k-own"))
    record = await system.services.get(Customers).get("default", "k-own")
    assert (record.tags, record.contacts[0].remark) == (["新"], "王总")
    assert len(sandbox.calls("externalcontact/get", "k-own")) == 1
    await sandbox.transfer("li", "k-own", "sun", times=0)
    await until_record(system, "k-own", employees=["sun"])


async def test_the_last_event_of_a_type_outlives_the_inbox(system, shop):
    await system.send("order.paid", {"customerId": "c1"}, workspace=shop, time="2026-05-02 10:00")
    await system.send("order.paid", {"customerId": "c1"}, workspace=shop, time="2026-05-01 10:00")
    await until_routed(system, shop)
    await system.services.get(Inbox).collection.delete_many({"workspace": shop})
    assert (await values(system.services, "c1", shop))["last"] == {"order.paid": "2026-05-02T10:00:00+08:00"}


async def test_a_read_sees_events_that_no_router_has_come_to(idle):
    await store(idle, event("friend.added", customerId="c1", employeeId="li"), event("order.paid", customerId="c1"))
    before = await values(idle, "c1")
    await take_unrouted(idle)
    assert (before["employees"], set(before["last"])) == (["li"], {"friend.added", "order.paid"})
    assert await values(idle, "c1") == before


async def test_many_customers_share_their_writes_and_their_reads(idle):
    customers = [f"c{number}" for number in range(100)]
    await store(idle, *(event("friend.added", customerId=customer, employeeId="li") for customer in customers))
    trips, tick = [], idle.get(Tick)
    round_trip = tick.round_trip
    tick.round_trip = lambda batcher: trips.append(batcher) or round_trip(batcher)
    await take_unrouted(idle)
    assert len(trips) == 2
    reads = await operations(idle, lambda: asyncio.gather(*(values(idle, customer) for customer in customers)))
    assert len([each for each in reads if each["op"] == "query"]) == 4


async def test_new_contacts_are_read_one_at_a_time_in_a_flood_and_edits_are_not(idle, company, monkeypatch):
    monkeypatch.setattr("adapters.mongo.customers._READ_A_NEW_CONTACT_AFTER", 0)
    await idle.get(Customers).collection.update_many({}, {"$unset": {"queue": ""}})
    company.add_customers("li", [f"{kind}{number}" for kind in ("new", "edited") for number in range(5)])
    await store(idle, *(event("friend.added", customerId=f"new{number}", employeeId="li") for number in range(5)))
    await store(idle, *(event("customer.updated", customerId=f"edited{number}") for number in range(5)))
    await take_unrouted(idle)
    idle.get(Tick).crowd = 20
    await asyncio.gather(*map(idle.get(RecordKeeper).read_changed, ("live", "bulk")))
    assert [len(company.calls("externalcontact/get", kind)) for kind in ("new", "edited")] == [1, 5]


async def test_events_from_before_there_were_records_are_taken_in_once(idle):
    long_ago = now_ms() - 30 * DAY
    await store(
        idle,
        event("order.paid", long_ago, customerId="c1"),
        event("friend.added", long_ago, customerId="c1", employeeId="li"),
        event("friend.added", long_ago, customerId="c1", employeeId="gone"),
        event("employee.left", long_ago + DAY, employeeId="gone"),
        event("customer.replied", long_ago, customerId="c1", text="退订"),
    )
    inbox, here = idle.get(Inbox).collection, {"workspace": idle.workspace}
    await inbox.delete_many(here | {"type": "customer.optedOut"})
    await inbox.update_many(here, {"$set": {"format": 1}, "$unset": {"queue": ""}})
    await idle.get(OptOuts).collection.delete_many({})
    await idle.get(Chores).note("events of format 1", done=False, position=0)
    await idle.get(RecordKeeper).take_earlier_events()
    found = await values(idle, "c1")
    assert (found["employees"], found["optedOut"], "order.paid" in found["last"]) == (["li"], True, True)
    again = await operations(idle, idle.get(RecordKeeper).take_earlier_events)
    assert [each for each in again if "inbox" in each["ns"]] == []
