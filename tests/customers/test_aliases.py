import asyncio

import pytest

from adapters.mongo.inbox import Inbox
from engine.operations.customers import set_customer
from genjin.customers.aliases import Alias
from genjin.customers.edits import AliasTaken
from tests.customers.helpers import event, operations, publish, store, until_record, values

ORDERS = {
    "trigger": {"on": "order.placed", "instanceKey": "orderId", "reenter": "never"},
    "void": [{"on": "order.paid", "match": ["customerId"]}],
}


async def test_an_event_that_needs_no_alias_costs_no_read(idle):
    await store(idle, event("first.event"))
    plain = [event("order.paid", customerId="c1", phone="13800000001"), event("order.paid", orderId=1, phone="none")]
    reads = [each for each in await operations(idle, lambda: store(idle, *plain)) if each["op"] == "query"]
    assert reads == []
    named = [event("order.paid", phone=f"1380000000{number}") for number in range(9)]
    assert len([each for each in await operations(idle, lambda: store(idle, *named)) if each["op"] == "query"]) == 1


async def test_an_unknown_alias_is_stored_as_it_is_and_can_be_found(idle):
    await set_customer(idle, idle.workspace, "c1", aliases={"shopUserId": 42}, attributes={})
    await store(
        idle, event("a.b", phone="13800000001", shopUserId="42", customerId=None), event("a.c", phone=13800000002)
    )
    inbox = idle.get(Inbox)
    assert [each.event.type for each in await inbox.of_customer(idle.workspace, "c1", limit=9)] == ["a.b"]
    [unknown] = await inbox.with_unknown_alias(idle.workspace, [Alias("phone", "+8613800000002")], limit=9)
    assert unknown.event.data == {"phone": 13800000002}


async def test_of_claims_at_the_same_moment_one_wins_and_the_others_write_nothing(idle):
    claims = (
        set_customer(idle, idle.workspace, f"c{n}", aliases={"phone": "13800000001"}, attributes={"n": n})
        for n in range(6)
    )
    results = await asyncio.gather(*claims, return_exceptions=True)
    assert sum(isinstance(result, AliasTaken) for result in results) == 5
    assert sum([bool((await values(idle, f"c{n}"))["attributes"]) for n in range(6)]) == 1


async def test_changes_to_one_record_at_the_same_moment_are_all_kept(idle):
    await asyncio.gather(
        *(set_customer(idle, idle.workspace, "c1", aliases={}, attributes={f"a{n}": n}) for n in range(9))
    )
    assert len((await values(idle, "c1"))["attributes"]) == 9


async def test_an_alias_starts_and_voids_by_the_api_the_queue_emit_and_an_enrolment(system, api, shop):
    for number in range(4):
        await api("PUT", f"customers/c{number}", workspace=shop, json={"aliases": {"phone": f"1380000000{number}"}})
    await publish(system, shop, "unpaid", **ORDERS)
    forward = {
        "id": "e",
        "action": "emit",
        "with": {"type": "order.placed", "data": {"orderId": 2, "phone": 13800000002}},
    }
    await publish(
        system, shop, "relay", trigger={"on": "relay.go", "instanceKey": "n", "reenter": "never"}, steps=[forward]
    )

    await system.send("order.placed", {"orderId": 0, "phone": "+86 138-0000-0000"}, workspace=shop)
    await system.enqueue({"type": "order.placed", "data": {"wsId": shop, "orderId": 1, "phone": "138 0000 0001"}})
    await system.send("relay.go", {"n": 1}, workspace=shop)
    rows = "orderId,Phone\n3,138-0000-0003\n4,13900000000\n"
    enrolled = await api("POST", "flows/unpaid/enrolments", workspace=shop, content=rows)
    assert (enrolled["starting"], enrolled["refused"]) == (1, {"key": 1})
    assert enrolled["examples"][1]["detail"] == "no customer has the phone +8613900000000"
    for number in range(4):
        await system.until(f"{shop}:unpaid:{number}", customerId=f"c{number}", step="wait")

    await system.send("order.paid", {"phone": "008613800000001"}, workspace=shop)
    assert (await system.ended(f"{shop}:unpaid:1"))["status"] == "voided"
    assert "order.paid" in (await values(system.services, "c1", shop))["last"]


async def test_the_route_merges_and_names_what_it_refuses(system, api, shop):
    async def put(customer, status=200, **body):
        return await api(
            "PUT", f"customers/{customer}", workspace=shop, rights=["send_events"], status=status, json=body
        )

    await put("c1", aliases={"phone": "13800000001"}, attributes={"level": 1, "city": "上海"})
    assert await put("c1", attributes={"level": None}) == {"aliases": {}, "attributes": {"level": None}}
    taken = await put("c2", 409, aliases={"phone": "+86 138 0000 0001"}, attributes={"level": 2})
    assert "phone +8613800000001 belongs to the customer c1" in taken["error"]
    assert "with notes" in (await put("c2", 413, aliases={"unionId": "u"}, attributes={"notes": "长" * 6000}))["error"]
    assert "'email' is not one of the aliases" in (await put("c2", 400, aliases={"email": "a@b.c"}))["error"]
    await put("c2", 400, attribute={"level": 2})
    await api("PUT", "customers/c2", workspace=shop, rights=["read"], json={}, status=403)
    await api("GET", "customers/c2/record", workspace=shop, status=404)
    await until_record(system, "c1", shop, aliases={"phone": "+8613800000001"}, attributes={"city": "上海"})

    await put("c1", aliases={"phone": None})
    await put("c2", aliases={"phone": "13800000001"})
    assert (await api("GET", "customers/138 0000 0001/record", workspace=shop))["id"] == "c2"


@pytest.mark.parametrize("is_taken", [False, True])
async def test_set_customer_writes_the_record_or_fails_for_good(system, shop, is_taken):
    given = {"aliases": {"phone": "${{ trigger.mobile }}"}, "attributes": {"level": "${{ trigger.level }}"}}
    trigger = {"on": "member.joined", "instanceKey": "customerId", "reenter": "never"}
    await publish(
        system, shop, "member", trigger=trigger, steps=[{"id": "set", "action": "setCustomer", "with": given}]
    )
    if is_taken:
        await set_customer(system.services, shop, "other", aliases={"phone": "13800000001"}, attributes={})
    await system.send("member.joined", {"customerId": "c1", "mobile": "13800000001", "level": 3}, workspace=shop)
    shown, record = await system.ended(f"{shop}:member:c1"), await values(system.services, "c1", shop)
    if is_taken:
        assert (shown["error"]["code"], record["attributes"]) == ("alias_taken", {})
    else:
        assert (record["aliases"], record["attributes"]) == ({"phone": "+8613800000001"}, {"level": 3})
