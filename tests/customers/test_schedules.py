from datetime import timedelta

import pytest
from temporalio.client import ScheduleBackfill, ScheduleOverlapPolicy
from temporalio.service import RPCError

from adapters import checkpoints
from adapters.clock import now_ms
from adapters.mongo.catalog import Catalog
from adapters.mongo.enrolments import Enrolments
from adapters.mongo.inbox import Inbox
from adapters.services import Services
from adapters.settings import WorkspaceSettings
from engine.operations import versions
from engine.operations.customers import set_customer
from engine.runtime.scheduled_runs import RUN_DUE, ScheduledRuns
from engine.runtime.scheduling import ScheduleKeeper
from genjin.durations import DAY, HOUR, SECOND
from genjin.language.schedule import SCHEDULED
from genjin.times import from_ms, parse_time, to_ms
from tests.customers.helpers import event, publish, store, take_unrouted, until_routed
from tests.support.waiting import eventually

GOLD = "customer.attributes.level > 1"


def scheduled(schedule, audience=GOLD, most=10, **more):
    trigger = {"schedule": schedule, "audience": audience, "maxAudience": most, "reenter": "afterEnd"}
    return {"trigger": trigger, "batch": False} | more


def local(system, time, pattern="%Y-%m-%d %H:%M:%S"):
    return from_ms(time, system.settings.workspace("default").zone).strftime(pattern)


def hours_away(system, hours):
    return {"at": local(system, now_ms() + hours * HOUR, "%H:00")}


async def add_contacts(system, shop, **levels):
    await system.send_all(
        [{"type": "friend.added", "data": {"employeeId": "li", "customerId": c}} for c in levels], workspace=shop
    )
    for customer, level in levels.items():
        await set_customer(system.services, shop, customer, aliases={}, attributes={"level": level})


async def schedule_of(system, shop, is_right=lambda described: True):
    handle = (await system.temporal()).get_schedule_handle(f"genjin:flow:{shop}:vip")

    async def described():
        try:
            found = await handle.describe()
        except RPCError:
            found = None
        assert is_right(found)
        return True

    await eventually(described)
    return handle


async def triggers(services, shop, kind=SCHEDULED):
    return [each async for each in services.get(Inbox).recorded(shop) if each.type == kind]


async def dead_letter(api, shop, containing):
    async def listed():
        letters = (await api("GET", "dead-letters", workspace=shop))["items"]
        return next((letter for letter in letters if containing in letter["reason"]), None)

    return await eventually(listed)


async def test_a_run_starts_the_present_contacts_who_match(system, shop, api, genjin):
    await add_contacts(system, shop, gold=2, shared=3, plain=1, unknown=None, removed=2)
    await set_customer(system.services, shop, "stranger", aliases={}, attributes={"level": 2})
    await system.send("friend.added", {"employeeId": "wang", "customerId": "shared"}, workspace=shop)
    await system.send("friend.removed", {"employeeId": "li", "customerId": "removed"}, workspace=shop)
    await system.send("customer.optedOut", {"customerId": "gold"}, workspace=shop)
    run_at = (now_ms() + 4 * SECOND) // SECOND * SECOND
    await publish(system, shop, "vip", **scheduled({"once": local(system, run_at)}))

    for customer in ("gold", "shared"):
        await system.until(f"{shop}:vip:{customer}", step="wait")
    assert [(each.time, each.only_flow, each.data) for each in await triggers(system.services, shop)] == [
        (run_at, "vip", {"customerId": "gold", "employeeId": "li"}),
        (run_at, "vip", {"customerId": "shared", "employeeId": "wang"}),
    ]
    assert (await (await schedule_of(system, shop)).describe()).info.num_actions == 1
    story = await api("GET", "customers/unknown", workspace=shop)
    assert [line["reason"] for line in story["timeline"] if line["kind"] == "notStarted"] == ["error"]
    await until_routed(system, shop)
    assert (
        "2 matched, and 1 could not be evaluated" in (await api("GET", "audit", workspace=shop))["items"][0]["detail"]
    )

    counted = await genjin("audience", "vip", "-w", shop, "--json")
    assert [counted[name] for name in ("considered", "matched", "optedOut", "errors", "nextRun")] == [4, 2, 1, 1, None]
    assert "null" in counted["errorExamples"][0]["error"]


async def test_audience_counts_a_file_on_any_day_and_fails_if_it_is_too_large(system, shop, genjin):
    await add_contacts(system, shop, a=1, b=1, c=1)
    for customer, birthday in (("a", "1992-02-29"), ("b", "1990/2/28")):
        await set_customer(system.services, shop, customer, aliases={}, attributes={"birthday": birthday})
    await until_routed(system, shop)
    text = """
trigger: {schedule: {at: "10:00"}, audience: anniversary(customer.attributes.birthday), maxAudience: 1, reenter: 300d}
batch: true
void: never
steps: [{id: wait, delay: 1d}]
"""
    (system.folder / "birthday.yaml").write_text(text)
    said = await genjin("audience", "birthday.yaml", "-w", shop, "--at", "2027-02-28 10:00", status=1)
    assert "has 2 of 3 contacts" in said and "too many" in said and "run `genjin sync`" in said


async def test_the_schedule_follows_publish_pause_and_rollback(system, shop):
    def next_run(found):
        return (
            found
            and not found.schedule.state.paused
            and local(system, to_ms(found.info.next_action_times[0]), "%a %H:%M")
        )

    await publish(system, shop, "vip", **scheduled({"at": "10:00", "days": ["sun"]}))
    await schedule_of(system, shop, lambda found: next_run(found) == "Sun 10:00")
    await publish(system, shop, "vip", **scheduled({"at": "11:30", "days": ["fri"]}))
    await schedule_of(system, shop, lambda found: next_run(found) == "Fri 11:30")
    await versions.set_paused(system.services, shop, None, True, by="t")
    await schedule_of(system, shop, lambda found: found.schedule.state.paused)
    await versions.rollback(system.services, shop, "vip", by="t")
    await versions.set_paused(system.services, shop, None, False, by="t")
    await schedule_of(system, shop, lambda found: next_run(found) == "Sun 10:00")
    await publish(system, shop, "vip", trigger={"on": "a.b", "instanceKey": "id", "reenter": "never"})
    await schedule_of(system, shop, lambda found: found is None)
    assert await triggers(system.services, shop, RUN_DUE) == []


async def test_a_run_that_matches_too_many_starts_nobody_until_it_is_redriven(system, shop, api):
    await add_contacts(system, shop, a=2, b=2, c=2)
    await publish(system, shop, "vip", **scheduled(hours_away(system, 5), most=2))
    await (await schedule_of(system, shop, bool)).trigger()
    letter = await dead_letter(api, shop, "3 customers match, and maxAudience is 2")
    assert await triggers(system.services, shop) == []
    await api("POST", f"dead-letters/{letter['id']}/redrive", workspace=shop)
    for customer in "abc":
        await system.until(f"{shop}:vip:{customer}", step="wait")


async def test_a_run_over_a_day_late_is_skipped_and_its_redrive_still_keeps_the_limit(system, shop, api):
    await add_contacts(system, shop, a=2, b=2)
    await publish(system, shop, "vip", **scheduled(hours_away(system, 5), most=1))
    await system.services.get(ScheduledRuns).fall_due(shop, "vip", now_ms() - DAY - HOUR)
    letter = await dead_letter(api, shop, "skipped, since it was 1d1h")
    await api("POST", f"dead-letters/{letter['id']}/redrive", workspace=shop)
    await dead_letter(api, shop, "maxAudience is 1")
    assert await triggers(system.services, shop) == []


async def test_temporal_calls_every_day_for_workdays_and_days_off_are_left_out(system, shop):
    await publish(system, shop, "vip", **scheduled(hours_away(system, 5) | {"days": "workdays"}))
    handle, zone = await schedule_of(system, shop, bool), system.settings.workspace(shop).zone
    catalog = system.services.get(Catalog)
    await catalog._workspaces.update_one(
        {"_id": shop}, {"$set": {"scheduledSince": [["vip", 1]]}, "$inc": {"revision": 1}}
    )
    friday = from_ms(parse_time("2024-09-13", zone))
    await handle.backfill(ScheduleBackfill(friday, friday + timedelta(days=6), ScheduleOverlapPolicy.ALLOW_ALL))

    async def days():
        client = await system.temporal()
        ended = await client.count_workflows(f"TemporalScheduledById = '{handle.id}' AND ExecutionStatus = 'Completed'")
        assert ended.count == 6
        return sorted(local(system, each.time, "%Y-%m-%d") for each in await triggers(system.services, shop, RUN_DUE))

    # The Saturday made up for one of the days of the Mid-Autumn holiday that followed.
    assert [day for day in await eventually(days) if day < "2025"] == ["2024-09-13", "2024-09-14", "2024-09-18"]


async def test_schedules_come_back_in_a_new_namespace_and_follow_the_settings(system, idle):
    await system.add_namespace(namespace := f"moved-{idle.workspace}")
    there = {"temporal_address": system.settings.temporal_address, "temporal_namespace": namespace}
    stand_in = type("System", (), {"publish": lambda texts, shop: versions.publish(idle, shop, texts, by="t")})
    soon = now_ms() // SECOND * SECOND + SECOND
    await publish(stand_in, idle.workspace, "vip", **scheduled({"at": local(system, soon, "%H:%M:%S")}))
    await eventually(lambda: now_ms() > soon)

    async def reconciled(workspace):
        async with Services(
            idle.settings.model_copy(update=there | {"workspaces": {idle.workspace: workspace}})
        ) as moved:
            keeper = ScheduleKeeper(moved)
            await keeper.reconcile()
            client = await keeper._schedules._temporal.client()
            ours = [each for each in await keeper._schedules.notes() if idle.workspace in each]
            vip = await client.get_schedule_handle(f"genjin:flow:{idle.workspace}:vip").describe()
            return len(ours), vip.schedule.spec.time_zone_name

    async def expect(workspace, expected):
        assert await reconciled(workspace) == expected
        return True

    await eventually(lambda: expect(idle.settings.workspace(idle.workspace), (2, "Asia/Shanghai")))
    # It fell due while there was no Schedule, and is made up once.
    assert [each.time for each in await triggers(idle, idle.workspace, RUN_DUE)] == [soon]
    await eventually(lambda: expect(WorkspaceSettings(timezone="Europe/Moscow"), (1, "Europe/Moscow")))


async def test_a_schedule_that_was_paused_in_temporal_stays_paused(system, shop):
    await publish(system, shop, "vip", **scheduled({"at": "10:00"}))
    handle = await schedule_of(system, shop, bool)
    await handle.pause(note="Stopped by the engineer on call")
    await publish(system, shop, "vip", **scheduled({"at": "11:00"}))
    await schedule_of(system, shop, lambda found: found.schedule.spec.calendars[0].hour[0].start == 11)
    assert (await handle.describe()).schedule.state.paused


async def test_a_run_that_is_cut_short_is_finished_and_starts_nobody_twice(idle, monkeypatch):
    monkeypatch.setattr("engine.runtime.scheduled_runs._PAGE", 2)
    stand_in = type("System", (), {"publish": lambda texts, shop: versions.publish(idle, shop, texts, by="t")})
    await publish(stand_in, idle.workspace, "vip", **scheduled({"at": "10:00"}, "customer.last['order.paid'] == null"))
    await store(idle, *(event("friend.added", employeeId="li", customerId=f"c{n}") for n in range(6)))
    await take_unrouted(idle)
    await store(idle, event("order.paid", customerId="c3"))
    runs, inbox = idle.get(ScheduledRuns), idle.get(Inbox)
    for _ in range(2):
        await runs.fall_due(idle.workspace, "vip", 1000 * (now_ms() // 100_000 * 100))
    keys = await inbox.collection.distinct("_id", {"workspace": idle.workspace, "type": RUN_DUE})
    due, *_ = (await inbox.by_key(keys)).values()
    under_way, store_events = [], inbox.store

    async def watched(workspace, events):
        under_way.append(await idle.get(Enrolments).is_under_way(workspace, "vip"))
        return await store_events(workspace, events)

    def crash(name, subject):
        if name == "run stored":
            checkpoints.listeners.clear()
            raise ConnectionError

    monkeypatch.setattr(inbox, "store", watched)
    monkeypatch.setattr(checkpoints, "listeners", [crash])
    with pytest.raises(ConnectionError):
        await runs.run(due)
    assert len(await triggers(idle, idle.workspace)) == 2
    await runs.run(due)
    assert [each.data["customerId"] for each in await triggers(idle, idle.workspace)] == ["c0", "c1", "c2", "c4", "c5"]
    assert set(under_way) == {True}
