"""The sandbox's rules for mass-send tasks and for calls. None of these needs a server."""

import asyncio
import json
from datetime import datetime

import pytest

from cli.sandbox.app import Sandbox
from genjin.durations import DAY, HOUR, MINUTE, SECOND
from genjin.times import to_ms
from tests.wecom.direct import direct

READ, RESULTS, CANCEL = "get_groupmsg_task", "get_groupmsg_send_result", "cancel_groupmsg_send"


@pytest.fixture
async def wecom():
    async with direct() as wecom:
        wecom.sandbox.configure(dispatch_ms=0)
        wecom.sandbox.add_customers("li", ["a", "b"])
        yield wecom


async def create(wecom, *customers, **more):
    body = {"sender": "li", "external_userid": customers, "text": {"content": "你好"}} | more
    return await wecom.contact("add_msg_template", **{name: value for name, value in body.items() if value is not None})


async def statuses(wecom, msgid, employee="li"):
    pages = await wecom.pages(RESULTS, "send_list", msgid=msgid, userid=employee, limit=1000)
    return {result.get("external_userid", result.get("chat_id")): result["status"] for page in pages for result in page}


async def listed(wecom, **more):
    now = wecom.sandbox.company.now() // SECOND
    window = {"chat_type": "single", "start_time": now - 60, "end_time": now + 60} | more
    return [task for page in await wecom.pages("get_groupmsg_list_v2", "group_msg_list", **window) for task in page]


def move_clock_to(sandbox, time):
    sandbox.advance((to_ms(datetime.fromisoformat(f"{time}+08:00")) - sandbox.company.now()) / SECOND)


async def test_one_task_reaches_ten_thousand_customers_and_reports_each(wecom):
    customers = [f"c{n}" for n in range(9_999)]
    wecom.sandbox.add_customers("li", customers)
    assert (await create(wecom, *customers, "a", "b"))["errcode"] == 40058
    made = await create(wecom, *customers, "stranger")
    assert made["fail_list"] == ["stranger"]
    await wecom.sandbox.remove_customer("li", "c7")
    assert set((await statuses(wecom, made["msgid"])).values()) == {0}
    assert wecom.sandbox.tap(employee="LI") == 1
    assert await statuses(wecom, made["msgid"]) == dict.fromkeys(customers, 1) | {"c7": 2}
    too_large = await wecom.contact(RESULTS, msgid=made["msgid"], userid="li", limit=1001)
    assert (len(too_large["send_list"]), len(wecom.sandbox.received())) == (500, 9_998)


async def test_a_group_task_has_a_limit_and_an_owner_and_lists_no_group_until_it_is_sent(wecom):
    for group, owner in {"mine": "li", "theirs": "wang"}.items():
        await wecom.sandbox.change_group(group, owner=owner)
    to_groups = {"chat_type": "group", "chat_id_list": ["mine", "theirs"]}
    assert (await create(wecom, **to_groups | {"chat_id_list": ["mine"] * 2001}))["errcode"] == 40058
    assert (await create(wecom, **to_groups, sender=None))["errcode"] == 40058
    made = await create(wecom, **to_groups)
    assert (made["fail_list"], await statuses(wecom, made["msgid"])) == (["theirs"], {})
    wecom.sandbox.tap("mine")
    assert await statuses(wecom, made["msgid"]) == {"mine": 1}


async def test_on_an_old_client_the_owner_chooses_the_groups(wecom):
    for group in ("named", "chosen"):
        await wecom.sandbox.change_group(group)
    made = await create(wecom, chat_type="group", chat_id_list=["named"])
    wecom.sandbox.tap(task=made["msgid"], chosen_groups=["chosen"])
    assert (await statuses(wecom, made["msgid"]), wecom.sandbox.received("named")) == ({"chosen": 1}, [])


async def test_an_empty_sender_is_refused(wecom):
    assert (await create(wecom, "a", sender=""))["errcode"] == 40058
    assert wecom.sandbox.tasks() == []


async def test_a_new_task_is_neither_listed_nor_readable_at_first(wecom):
    assert Sandbox().company.rules.dispatch_ms > 0
    wecom.sandbox.configure(dispatch_ms=30 * SECOND)
    msgid = (await create(wecom, "a"))["msgid"]
    assert [(await wecom.contact(name, msgid=msgid, userid="li"))["errcode"] for name in (READ, RESULTS)] == [41063] * 2
    assert await listed(wecom) == []
    wecom.sandbox.advance(30)
    assert ([task["msgid"] for task in await listed(wecom)], await statuses(wecom, msgid)) == ([msgid], {"a": 0})


@pytest.mark.parametrize("tapped", [False, True])
async def test_a_cancelled_task_is_never_readable_and_stays_in_the_list_unmarked(wecom, tapped):
    msgid = (await create(wecom, "a"))["msgid"]
    if tapped:
        wecom.sandbox.tap()
    before = await listed(wecom)
    assert (await wecom.contact(CANCEL, msgid=msgid))["errcode"] == 0
    for name in (READ, RESULTS, CANCEL, "remind_groupmsg_send"):
        assert (await wecom.contact(name, msgid=msgid, userid="li"))["errcode"] == 41093
    assert len(before) == 1 and await listed(wecom) == before
    assert (wecom.sandbox.tap(), len(wecom.sandbox.received("a"))) == (0, int(tapped))


async def test_the_list_is_by_time_and_kind_and_comes_in_pages(wecom):
    await create(wecom, "a")
    wecom.sandbox.advance(600)
    made = [(await create(wecom, "a"))["msgid"] for _ in range(5)]
    own = wecom.sandbox.own_mass_send("li", ["b"], "自己发的")
    assert [task["msgid"] for task in await listed(wecom, limit=2, filter_type=0)] == made
    assert [task["msgid"] for task in await listed(wecom)] == [*made, own]
    assert await listed(wecom, chat_type="group") == []


@pytest.mark.parametrize(
    ("period", "most", "still_capped", "free_again"),
    [
        ("month", 28, "2099-02-28 23:50", "2099-03-01 00:01"),
        ("week", 7, "2099-02-08 23:50", "2099-02-09 00:01"),
        ("day", 1, "2099-02-03 23:50", "2099-02-04 00:01"),
    ],
)
async def test_the_cap_shows_at_the_tap_or_refuses_a_task_in_which_all_are_capped(
    wecom, period, most, still_capped, free_again
):
    sandbox = wecom.sandbox
    sandbox.configure(mass_send_cap=period)
    move_clock_to(sandbox, "2099-02-03 09:00")
    for _ in range(most - 1):
        sandbox.own_mass_send("li", ["a"], "自己发的")
    last, too_many = [(await create(wecom, "a"))["msgid"] for _ in range(2)]
    assert sandbox.tap("a") == 2
    assert [await statuses(wecom, msgid) for msgid in (last, too_many)] == [{"a": 1}, {"a": 3}]
    move_clock_to(sandbox, still_capped)
    assert (await create(wecom, "a"))["errcode"] == 41048
    mixed = await create(wecom, "a", "b")
    sandbox.tap()
    assert (mixed["fail_list"], await statuses(wecom, mixed["msgid"])) == ([], {"a": 3, "b": 1})
    move_clock_to(sandbox, free_again)
    assert (await create(wecom, "a"))["errcode"] == 0


async def test_an_employee_is_reminded_of_a_task_three_times_in_24_hours(wecom):
    msgid, codes = (await create(wecom, "a"))["msgid"], []
    for gap in (0, HOUR, HOUR, HOUR, DAY - 3 * HOUR):
        wecom.sandbox.advance(gap / SECOND)
        codes.append((await wecom.contact("remind_groupmsg_send", msgid=msgid))["errcode"])
    assert codes == [0, 0, 0, 41094, 0]
    assert [(one["via"], one["msgid"]) for one in wecom.sandbox.received("li")] == [("reminder", msgid)] * 4


async def test_a_task_may_go_to_the_employee_who_last_chatted(wecom):
    sandbox = wecom.sandbox
    sandbox.add_customers("wang", ["a"])
    sandbox.chat("wang", "a")
    await create(wecom, "a")
    sandbox.configure(sender_wins=False)
    shared = (await create(wecom, "a", "b"))["msgid"]
    assert [task["holders"] for task in sandbox.tasks("a")] == [{"a": "li"}, {"a": "wang", "b": "li"}]
    assert sandbox.tap(employee="wang") == 1
    employees = (await wecom.contact(READ, msgid=shared))["task_list"]
    assert {one["userid"]: one["status"] for one in employees} == {"wang": 2, "li": 0}
    assert [(message["to"], message["from"]) for message in sandbox.received()] == [("a", "wang")]


async def test_a_tap_is_chosen_by_employee_task_or_customer(wecom):
    sandbox = wecom.sandbox
    sandbox.add_customers("wang", ["w"])
    first, _, _ = [(await create(wecom, name))["msgid"] for name in "aab"]
    await create(wecom, "w", sender="wang")
    assert (sandbox.tap("w", "li"), sandbox.tap(task=first), sandbox.tap(task=first), sandbox.tap("b")) == (0, 1, 0, 1)
    assert [task["status"] for task in sandbox.tasks(employee="li")] == ["sent", "waiting", "sent"]
    assert (sandbox.tap(employee="wang"), sandbox.tap()) == (1, 1)


async def test_hooks_run_just_before_and_just_after_a_call(wecom):
    sandbox = wecom.sandbox
    early, late = [(await create(wecom, name))["msgid"] for name in "ab"]

    async def tap_it(call):
        await asyncio.sleep(0)
        sandbox.tap(task=call["body"]["msgid"])

    sandbox.before(f"externalcontact/{READ}", tap_it, containing=early)
    sandbox.after(f"externalcontact/{READ}", tap_it, containing=late)
    assert [(await wecom.contact(READ, msgid=msgid))["task_list"][0]["status"] for msgid in (early, late)] == [2, 0]
    assert [task["status"] for task in sandbox.tasks()] == ["sent", "sent"]
    assert sandbox.call_counts() == {"gettoken": 4, "externalcontact/add_msg_template": 2, f"externalcontact/{READ}": 2}


async def test_a_hook_that_fails_fails_the_test():
    with pytest.raises(ExceptionGroup, match="hooks"):
        async with direct() as wecom:
            wecom.sandbox.before("*", lambda call: 1 / 0)
            await wecom.contact("get_follow_user_list")


@pytest.mark.parametrize(("limit", "period"), [("per_minute", MINUTE), ("per_hour", HOUR)])
async def test_a_rate_limit_blocks_one_api_for_its_whole_period(wecom, limit, period):
    async def errcode(name="get_follow_user_list"):
        return (await wecom.contact(name))["errcode"]

    wecom.sandbox.limit("externalcontact/get_follow_user_list", **{limit: 2})
    assert [await errcode(), await errcode()] == [0, 0]
    wecom.sandbox.advance(period / SECOND / 2)
    assert [await errcode(), await errcode("get_corp_tag_list")] == [45009, 0]
    wecom.sandbox.advance(period / SECOND * 0.75)
    assert await errcode() == 45009
    wecom.sandbox.advance(period / SECOND / 4)
    assert await errcode() == 0


async def test_calls_that_overlap_are_limited_and_may_not_change_one_record(wecom):
    tag = wecom.sandbox.add_tag("VIP")

    async def while_one_runs(customer):
        async def second(call):
            codes.append((await wecom.contact("mark_tag", **body | {"external_userid": customer}))["errcode"])

        codes, body = [], {"userid": "li", "external_userid": "a", "add_tag": [tag]}
        wecom.sandbox.after("externalcontact/mark_tag", second)
        assert (await wecom.contact("mark_tag", **body))["errcode"] == 0
        return codes[0]

    assert [await while_one_runs("a"), await while_one_runs("b")] == [45035, 0]
    wecom.sandbox.limit(parallel=1)
    assert await while_one_runs("b") == 45033


async def test_a_state_file_of_the_first_release_still_opens(tmp_path):
    task = {"msgid": "m1", "at": 1000, "group": False, "text": "旧", "attachments": [], "holders": {"a": "li"}}
    lines = [
        {"format": 1},
        ["employees", "li", True],
        ["followers/a", "li", {"userid": "li", "status": "friend", "createtime": 1, "add_way": 1, "code": None}],
        ["tasks", "m1", task | {"status": "sent", "sentAt": 5000, "results": {"a": 1}}],
        ["tasks", "m2", task | {"msgid": "m2", "status": "waiting", "results": {}}],
    ]
    (state := tmp_path / "state").write_text("".join(json.dumps(line, separators=",:") + "\n" for line in lines))
    async with direct(state=state) as wecom:
        assert (await wecom.contact(READ, msgid="m1"))["task_list"] == [{"userid": "li", "status": 2, "send_time": 5}]
        assert (wecom.sandbox.tap(employee="li"), await statuses(wecom, "m2")) == (1, {"a": 1})
