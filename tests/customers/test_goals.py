from adapters.clock import now_ms
from adapters.mongo.inbox import Inbox
from engine.reports.goals import goal_figures
from genjin.customers.goals import interval
from genjin.durations import DAY, HOUR
from tests.customers.helpers import publish, until_routed

TRIGGER = {"on": "lead.created", "instanceKey": "customerId", "reenter": "afterEnd"}
GOAL = {"on": "order.paid", "within": "7d", "value": "event.amount"}
AT_ONCE = [{"id": "note", "set": {"seen": True}}]


def at(time, kind, customer, **data):
    return {"type": kind, "time": time, "data": {"customerId": customer, **data}}


async def figures(system, shop, **options):
    await until_routed(system, shop)
    return await goal_figures(system.services, shop, "offer", **options)


async def test_an_entry_converts_by_its_first_event_in_time_even_after_it_has_ended(system, shop):
    await publish(system, shop, "offer", trigger=TRIGGER, goal=GOAL | {"when": "event.test != true"}, steps=AT_ONCE)
    start = now_ms() - 10 * DAY
    await system.send_all([at(start + HOUR, "order.paid", "came-first", amount="1,000.10")], workspace=shop)
    await until_routed(system, shop)
    customers = ["came-first", "twice", "before", "late", "test", "no-amount"]
    entries = [*(at(start, "lead.created", name) for name in customers), at(now_ms(), "lead.created", "young")]
    await system.send_all(entries, workspace=shop)
    for name in customers:
        await system.ended(f"{shop}:offer:{name}")
    for payment in [
        at(start + 2 * DAY, "order.paid", "twice", amount=500),
        at(start + DAY, "order.paid", "twice", amount=0.2),
        at(start - HOUR, "order.paid", "before", amount=7),
        at(start + 7 * DAY + 1, "order.paid", "late", amount=7),
        at(start + DAY, "order.paid", "test", amount=7, test=True),
        at(start + 7 * DAY, "order.paid", "no-amount"),
    ]:
        await system.send_all([payment], workspace=shop)
    [found] = await figures(system, shop)
    assert (found.entries, found.conversions, found.too_young) == (7, 3, 1)
    assert (found.rate, found.value, found.without_value) == (0.428571, 1000.3, 1)
    assert found.interval == tuple(round(bound, 6) for bound in interval(3, 7))
    await system.services.get(Inbox).collection.delete_many({"workspace": shop})
    assert await figures(system, shop) == [found]


async def test_versions_and_arms_are_counted_apart_and_a_goal_wakes_nobody(system, shop, api, genjin):
    steps = [
        {"id": "test", "split": [{"share": "50%", "next": "wait"}, {"share": "50%", "next": "end"}]},
        {"id": "wait", "delay": "3d"},
    ]
    await publish(system, shop, "offer", trigger=TRIGGER, goal=GOAL, steps=steps)
    customers = [f"c{number}" for number in range(8)]
    await system.send_all(
        [{"type": "lead.created", "data": {"customerId": name}} for name in customers], workspace=shop
    )
    shown = [await system.until(f"{shop}:offer:{name}", version=1, stepEnteredAt=Anything()) for name in customers]
    waiting = [each["customerId"] for each in shown if each["status"] == "running"]
    await publish(system, shop, "offer", trigger=TRIGGER, steps=steps)
    await publish(system, shop, "offer", trigger=TRIGGER, goal={"on": "visit.made", "within": "1d"}, steps=steps)
    await system.send_all(
        [{"type": "order.paid", "data": {"customerId": c, "amount": 10}} for c in waiting], workspace=shop
    )

    third, first = await figures(system, shop)
    assert (third.version, third.entries, third.rate, third.value, len(third.arms)) == (3, 0, None, None, 2)
    sent, held_out = len(waiting), 8 - len(waiting)
    assert sent and held_out
    assert [(arm.next, arm.entries, arm.conversions, arm.too_young, arm.value) for arm in first.arms] == [
        ("wait", sent, sent, 0, 10 * sent),
        ("end", held_out, 0, held_out, 0),
    ]
    assert (await figures(system, shop, version=1, until=now_ms() - HOUR))[0].entries == 0
    assert (await api("GET", "flows/offer/stats", workspace=shop))["goals"] == [third.to_json(), first.to_json()]
    said = [line.split() for line in (await genjin("stats", "offer", "--workspace", shop)).splitlines()]
    assert ["test:", "wait", str(sent), str(sent), "100.0%"] in [line[:5] for line in said]
    assert "event" not in [line["kind"] for line in (await system.show(f"{shop}:offer:{waiting[0]}"))["trace"]]


async def test_a_goal_matches_by_the_key_or_by_its_own_fields(system, shop):
    trigger = TRIGGER | {"instanceKey": "orderId"}
    await publish(system, shop, "offer", trigger=trigger, goal=GOAL, steps=AT_ONCE)
    await publish(system, shop, "again", trigger=trigger, goal=GOAL | {"match": "customerId"}, steps=AT_ONCE)
    await system.send_all([at(None, "lead.created", "c1", orderId=number) for number in (1, 2)], workspace=shop)
    await until_routed(system, shop)
    await system.send("order.paid", {"orderId": 1}, workspace=shop)
    await system.send("order.paid", {"orderId": 3, "customerId": "c1"}, workspace=shop)
    assert (await figures(system, shop))[0].conversions == 1
    assert (await goal_figures(system.services, shop, "again"))[0].conversions == 2


class Anything:
    def __eq__(self, other):
        return other is not None
