"""Opt-outs are facts from the moment that they are stored. No worker runs in these tests."""

import asyncio

import pytest

from adapters import checkpoints
from adapters.clock import now_ms, sleep
from adapters.mongo.customers import Customers
from adapters.mongo.inbox import Inbox
from adapters.mongo.opt_outs import OptOuts
from engine.operations.customers import set_customer
from engine.runtime.customer_records import RecordKeeper
from genjin.durations import HOUR
from genjin.events import Event
from tests.customers.helpers import event, operations, store, take_unrouted, values

OUT, IN = "customer.optedOut", "customer.optedIn"


async def is_out(idle, customer="c1"):
    return await idle.get(OptOuts).is_opted_out(idle.workspace, customer)


async def stored_types(idle, customer="c1"):
    return [each.event.type for each in await idle.get(Inbox).of_customer(idle.workspace, customer, limit=100)][::-1]


@pytest.fixture
def crash_at(monkeypatch):
    def arm(moment):
        def listen(name, subject):
            if name == moment:
                checkpoints.listeners.clear()
                raise ConnectionError

        monkeypatch.setattr(checkpoints, "listeners", [listen])
        return pytest.raises(ConnectionError)

    return arm


@pytest.mark.parametrize(
    ("text", "opts_out"),
    [
        ("TD", True),
        ("td", True),
        ("Ｔｄ", True),
        (" 退订。\n", True),
        ("TD是什么", False),
        ("不要退订", False),
        ("", False),
    ],
)
async def test_a_reply_opts_out_if_it_is_only_one_of_the_words(idle, text, opts_out):
    assert await store(idle, event("customer.replied", customerId="c1", employeeId="li", text=text)) == 1
    assert await is_out(idle) is opts_out
    assert await stored_types(idle) == ["customer.replied", OUT][: 1 + opts_out]


async def test_the_event_of_a_reply_is_for_every_employee(idle):
    await store(idle, event("customer.replied", customerId="c1", employeeId="li", text="TD"))
    [raised] = await idle.get(Inbox).of_customer(idle.workspace, "c1", limit=1)
    assert raised.event.data == {"customerId": "c1", "by": "reply", "employee": "li"}


async def test_the_latest_choice_counts_in_whatever_order_they_arrive(idle):
    now = now_ms()
    await store(idle, event(OUT, now - 2 * HOUR, customerId="c1"))
    await store(idle, event(IN, now - 3 * HOUR, customerId="c1"))
    assert await is_out(idle)
    await store(idle, event(IN, now - HOUR, customerId="c1"))
    await store(idle, event(OUT, now - 4 * HOUR, customerId="c1"))
    assert not await is_out(idle)
    await take_unrouted(idle)
    assert not await is_out(idle)


async def test_an_opt_in_from_the_future_does_not_outlast_a_later_opt_out(idle):
    await store(idle, event(IN, now_ms() + HOUR, customerId="c1"))
    await store(idle, event(OUT, customerId="c1"))
    assert await is_out(idle)


async def test_a_reply_dated_in_whole_seconds_beats_an_opt_in_of_that_second(idle):
    second = now_ms() // 1000 * 1000 - 5000
    await store(idle, event(IN, second + 400, customerId="c1"))
    await store(idle, event("customer.replied", second, customerId="c1", text="TD"))
    assert await is_out(idle)


async def test_a_repeat_with_no_time_is_not_a_new_choice(idle):
    for kind, name, expected in [
        (OUT, "a", True),
        (IN, "b", False),
        (OUT, "a", False),
        (OUT, "c", True),
        (IN, "b", True),
    ]:
        await sleep(3)
        await store(idle, event(kind, id=name, customerId="c1"))
        assert await is_out(idle) is expected, (kind, name)


async def test_a_crash_between_the_writes_errs_towards_silence_and_is_mended(idle, crash_at):
    with crash_at("opted out"):
        await store(idle, event(OUT, id="out", customerId="c1"))
    assert (await is_out(idle), await stored_types(idle)) == (True, [])
    assert await store(idle, event(OUT, id="out", customerId="c1")) == 1
    await sleep(3)
    with crash_at("stored"):
        await store(idle, event(IN, customerId="c1"))
    assert await is_out(idle)
    await take_unrouted(idle)
    assert not await is_out(idle)


async def test_an_opt_out_may_name_an_alias_and_a_row_of_an_enrolment_is_none(idle):
    await set_customer(idle, idle.workspace, "c1", aliases={"phone": "13800000001"}, attributes={})
    row = Event(id="row", type=OUT, time=now_ms(), data={"customerId": "c2"}, only_flow="sorry")
    await store(idle, event(OUT, phone="+86 138 0000 0001"), row)
    assert (await is_out(idle), await is_out(idle, "c2")) == (True, False)


async def test_asking_for_many_customers_at_once_is_one_read(idle):
    await store(idle, event(OUT, customerId="c7"))
    answers = []

    async def ask():
        answers.extend(await asyncio.gather(*(is_out(idle, f"c{number}") for number in range(50))))

    seen = [each for each in await operations(idle, ask) if "bell" not in each["ns"]]
    assert (len(seen), answers.count(True), answers[7]) == (1, 1, True)


async def test_the_tag_opts_out_when_it_is_new_and_not_again_after_an_opt_in(idle, company):
    company.add_customers("li", ["c1"])
    tag, keeper = company.add_tag("退订"), idle.get(RecordKeeper)

    async def read_with(*tags):
        await company.edit_customer("li", "c1", tags=tags)
        await sleep(3)
        await keeper.read_from_wecom(idle.workspace, "c1")
        return await is_out(idle)

    assert [await read_with(), await read_with(tag), await read_with()] == [False, True, True]
    assert await read_with(tag) and await stored_types(idle) == [OUT]
    await sleep(3)
    await store(idle, event(IN, customerId="c1"))
    assert [await read_with(tag), await read_with(), await read_with(tag)] == [False, False, True]
    assert await stored_types(idle) == [OUT, IN, OUT]


async def test_the_tag_is_not_in_the_record_before_the_opt_out_holds(idle, company, crash_at):
    company.add_customers("li", ["c1"], tags=[company.add_tag("退订")])
    with crash_at("opted out"):
        await idle.get(RecordKeeper).read_from_wecom(idle.workspace, "c1")
    assert (await is_out(idle), (await idle.get(Customers).get(idle.workspace, "c1")).tags) == (True, [])
    await idle.get(RecordKeeper).read_from_wecom(idle.workspace, "c1")
    assert (await stored_types(idle), (await values(idle, "c1"))["tags"]) == ([OUT], ["退订"])


async def test_an_event_that_a_recovery_puts_back_brings_its_opt_out_and_its_removal(idle):
    now = now_ms()
    for number, (kind, data) in enumerate([("customer.replied", {"text": "退订"}), ("friend.removed", {})], 1):
        lost = Event(id=kind, type=kind, time=now, stored=now, position=number << 32, data={"customerId": "c1"} | data)
        await idle.get(Inbox).put_back(idle.workspace, lost)
    assert await is_out(idle) and (await idle.get(Customers).get(idle.workspace, "c1")).removals
