import asyncio

import pytest

from adapters.mongo.inbox import Inbox
from engine.operations.customers import set_customer
from engine.operations.sync import sync_customers
from engine.reports.customers import CustomerSearch, count_customers
from genjin.check import load_flows
from genjin.language.definition import Definition
from genjin.routing import screen
from tests.customers.helpers import event, store, take_unrouted, until_record, values, whole_copy
from tests.support.waiting import eventually

LIST = "externalcontact/batch/get_by_user"


async def sync(idle, **options):
    return await sync_customers(idle, idle.workspace, **options)


async def stored_events(idle):
    return [each async for each in idle.get(Inbox).recorded(idle.workspace)]


async def test_everyone_is_imported_with_progress_and_no_event(idle, company):
    company.add_employee("li", "李明")
    company.add_customers("li", [f"c{number}" for number in range(150)], tags=[company.add_tag("VIP")])
    await company.add_customer("wang", "c1", "fair", name="张三", union_id="u1")
    told = []
    assert (await sync(idle, dry_run=True)).contacts == 151 and (await values(idle, "c1"))["name"] is None
    result = await sync(idle, progress=lambda stage, done: told.append((stage, done)))
    assert (result.employees, result.contacts, result.problems) == (2, 151, [])
    assert [done for stage, done in told if stage == "importing"] in (
        [1, 101, 151],
        [100, 101, 151],
        [100, 150, 151],
    ), "each page is told of once, whichever employee's comes first"
    found = await whole_copy(idle, "c1", employee="LI")
    assert [found.customer[name] for name in ("name", "employees", "tags", "aliases")] == [
        *("张三", ["li", "wang"], ["VIP"], {"unionId": "u1"})
    ]
    assert (found.employee, await stored_events(idle)) == ({"id": "LI", "name": "李明"}, [])
    assert company.calls("externalcontact/get") == []


async def test_one_employees_slow_list_does_not_hold_up_the_others(idle, company):
    company.add_customers("li", ["c1"])
    company.add_customers("wang", ["c2"])
    both_were_asked_for = asyncio.Barrier(2)
    company.before(LIST, lambda call: both_were_asked_for.wait(), times=2)
    result = await asyncio.wait_for(sync(idle), 8)
    assert (result.contacts, result.problems, len(company.calls(LIST))) == (2, [], 2)


@pytest.mark.parametrize("cursor_lasts", [True, False])
async def test_an_interrupted_import_goes_on_where_it_stopped(idle, company, cursor_lasts):
    company.add_customers("li", [f"a{number}" for number in range(50)])
    company.add_customers("wang", [f"b{number}" for number in range(350)])

    def interrupt(stage, done):
        # After wang's second page, whether or not li's only page is in by then.
        if done in (200, 250):
            raise ConnectionError

    with pytest.raises(ConnectionError):
        await sync(idle, progress=interrupt)
    if not cursor_lasts:
        company.inject(LIST, errcode=40058)
    result = await sync(idle)
    assert (result.resumed, result.contacts, result.dropped, result.problems) == (True, 400, 0, [])
    assert len(company.calls(LIST)) == (5 if cursor_lasts else 8)
    assert await count_customers(idle, idle.workspace, CustomerSearch()) == 400
    assert not (await sync(idle)).resumed


async def test_an_import_does_not_undo_a_removal_that_genjin_has_seen(idle, company):
    company.add_customers("li", ["routed", "unrouted", "kept"])
    for customer in ("routed", "unrouted"):
        await take_unrouted(idle)
        await company.remove_customer("li", customer)
        await store(idle, event("friend.removed", employeeId="li", customerId=customer))
    assert (await sync(idle)).contacts == 3
    assert [(await values(idle, name))["employees"] for name in ("routed", "unrouted", "kept")] == [[], [], ["li"]]


async def test_contacts_that_wecom_no_longer_has_are_dropped_and_an_unreadable_list_drops_none(idle, company):
    for employee in ("li", "hidden", "unreadable"):
        company.add_customers(employee, [f"of-{employee}"])
    await sync(idle)
    await company.remove_customer("li", "of-li", by="employee")
    await company.hide_employee("hidden")
    company.inject(LIST, errcode=48002, containing="unreadable")

    async def employees():
        return [(await values(idle, f"of-{name}"))["employees"] for name in ("li", "hidden", "unreadable")]

    result = await sync(idle)
    assert (result.dropped, [problem.employee_id for problem in result.problems]) == (2, ["unreadable"])
    assert (await employees(), await stored_events(idle)) == ([[], [], ["unreadable"]], [])
    company.add_employee("hidden")
    await sync(idle)
    assert await employees() == [[], ["hidden"], ["unreadable"]]


async def test_the_opt_out_tag_is_imported_and_its_event_starts_no_flow(idle, company):
    company.add_customers("li", ["c1"], tags=[company.add_tag("退订")])
    await sync(idle)
    await sync(idle)
    [raised] = await stored_events(idle)
    text = "{trigger: {on: customer.optedOut, instanceKey: customerId, reenter: never}, void: never, steps: [STEP]}"
    [loaded] = load_flows({"sorry.yaml": text.replace("STEP", "{id: a, delay: 1d}")}, others={})
    assert (raised.type, (await values(idle, "c1"))["optedOut"]) == ("customer.optedOut", True)
    assert screen(idle.workspace, raised, [Definition(flow=loaded.flow)], zone="UTC", now=0) == []


async def test_a_union_id_that_is_anothers_is_reported_and_the_rest_is_kept(idle, company):
    await set_customer(idle, idle.workspace, "other", aliases={"unionId": "u1"}, attributes={})
    await company.add_customer("li", "c1", name="张三", union_id="u1")
    [problem] = (await sync(idle)).problems
    assert "unionId u1 belongs to the customer other" in problem.message
    assert [(await values(idle, "c1"))[name] for name in ("name", "aliases")] == ["张三", {}]


async def test_a_worker_keeps_a_nightly_schedule_that_imports(system, sandbox, genjin):
    client = await system.temporal()

    async def listed():
        return [each.id async for each in await client.list_schedules() if ":sync:" in each.id]

    assert await eventually(listed) == ["genjin:sync:default"]
    handle = client.get_schedule_handle("genjin:sync:default")
    first, second, *_ = (await handle.describe()).info.next_action_times
    assert first.astimezone(system.settings.workspace("default").zone).hour in (3, 4)
    assert (second - first).total_seconds() == 86_400
    sandbox.add_customers("night", ["by-night"])
    await handle.trigger()
    await until_record(system, "by-night", employees=["night"])
    assert "Imported 1 contact of 1 employee" in await genjin("sync", "--employee", "night")


async def test_a_record_with_no_contact_does_not_stop_an_import(idle, company):
    await set_customer(idle, idle.workspace, "from-the-shop", aliases={}, attributes={"level": 1})
    company.add_customers("li", ["c1"])
    await sync_customers(idle, idle.workspace)
    assert (await values(idle, "c1"))["employees"] == ["li"]
