import asyncio
import json

from engine.operations.sync import sync_customers
from genjin.durations import DAY
from tests.support.waiting import eventually
from tests.wecom.play import Play, act, kinds

CONFIRMED = {"await": "confirmed", "timeout": "1d"}
TRANSFER = "externalcontact/transfer_customer"


async def test_tags_and_remarks_are_written_confirmed_and_read(play, sandbox):
    by_id, _, _ = sandbox.add_tag("老客"), sandbox.add_tag("高", "意向"), sandbox.add_tag("高", "预算")
    await play.publish(
        act("tag", {"add": [by_id, "意向/高"]}, **CONFIRMED),
        act("tag", {"remove": "老客"}, id="untag", **CONFIRMED),
        act("remark", {"remark": "王总", "company": "某公司", "mobiles": "13800000001"}, **CONFIRMED),
        act("remark", {"mobiles": []}, id="clear", **CONFIRMED),
        act("getCustomer"),
    )
    sandbox.inject("externalcontact/mark_tag", lose=True, containing="noted")
    sandbox.inject("externalcontact/remark", errcode=6000, containing="noted")
    sandbox.inject("externalcontact/mark_tag", errcode=84061, containing="stranger")
    await play.add("noted", "stranger")
    read = await play.result("noted")
    assert [read[name] for name in ("tags", "remark", "company", "mobiles")] == [["高"], "王总", "某公司", []]
    assert kinds(await play.ended("noted")).count("confirmed") == 4
    assert (await play.error("stranger"))["code"] == "84061"


async def test_a_tag_that_is_unknown_or_ambiguous_is_named(play, sandbox):
    sandbox.add_tag("low", "a"), sandbox.add_tag("low", "b"), sandbox.add_tag("premium")
    await play.publish(act("tag", {"add": "${{ trigger.customerId }}"}))
    await play.add("low", "premiun")
    assert "a/low or b/low" in (await play.error("low"))["message"]
    assert "did you mean 'premium'" in (await play.error("premiun"))["message"]


async def test_two_flows_that_tag_one_customer_at_once_both_succeed(play, sandbox):
    other = Play(play.system, sandbox)
    for one, tag in ((play, "甲"), (other, "乙")):
        sandbox.add_tag(tag)
        await one.publish(
            act("tag", {"add": tag}, retry={"attempts": 8, "delay": "200ms"}), when="event.customerId == 'clash'"
        )

    def errcodes():
        return [call["errcode"] for call in sandbox.calls("externalcontact/mark_tag", "clash")]

    sandbox.after("externalcontact/mark_tag", lambda call: eventually(lambda: 45035 in errcodes()), containing="clash")
    await play.add("clash")
    assert [await play.result("clash"), await other.result("clash")] == [{}, {}]
    assert 45035 in errcodes() and len(sandbox.company.followers("clash")["li"]["tags"]) == 2


async def test_a_rule_groups_tag_works_by_id_if_this_app_made_the_group(play, sandbox):
    own, other = [sandbox.add_tag(name, rule_group=name) for name in ("own", "other")]
    sandbox.add_tag(like_an_id := "strategic-enterprise-account")
    await play.publish(act("tag", {"add": "${{ trigger.customerId }}"}, **CONFIRMED))
    await play.add(own, other, like_an_id)
    assert [await play.result(name) for name in (own, like_an_id)] == [{}, {}]
    assert "another app" in (await play.error(other))["message"]


async def test_a_remark_is_confirmed_for_a_wecom_user_who_takes_no_company(play):
    await play.publish(act("remark", {"remark": "王总", "company": "某公司"}, **CONFIRMED | {"timeout": "10s"}))
    await play.add("at-work", corp_name="别的公司")
    assert await play.result("at-work") == {}


async def test_a_departed_employees_customer_is_transferred(play, sandbox, system):
    sandbox.add_customers("departed", ["x-orphan", "x-orphan-lost"])
    sandbox.add_customers("li", ["x-typo"])
    for employee in ("departed", "nobody"):
        await sandbox.remove_employee(employee, times=0)
    sandbox.inject(path := "externalcontact/resigned/transfer_customer", lose=True, containing="x-orphan-lost")
    await play.publish(act("transferCustomer", {"to": "${{ trigger.to }}"}, **CONFIRMED), on="lead.orphaned")
    for customer, employee, to in (
        ("x-orphan", "departed", "wang"),
        ("x-orphan-lost", "departed", "wang"),
        ("x-typo", "li", "nobody"),
    ):
        await system.send(
            "lead.orphaned", {"state": play.flow, "employeeId": employee, "customerId": customer, "to": to}
        )
    for customer in ("x-orphan", "x-orphan-lost"):
        await eventually(lambda customer=customer: _accepted(play, customer))
        await sandbox.transfer("departed", customer, "wang")
        assert await play.result(customer) == {"employeeId": "wang"}
    assert ((await play.error("x-typo"))["code"], len(sandbox.calls(path, "x-orphan"))) == ("60111", 2)


async def test_an_earlier_transfer_does_not_confirm_one_that_was_refused(play, sandbox):
    long_ago = {"customer": "x-again", "from": "li", "to": "zhou", "status": 1, "at": sandbox.company.now() - 99 * DAY}
    sandbox.company.append("transfers", long_ago)
    await play.publish(act("transferCustomer", {"to": "zhou"}, **CONFIRMED))
    await play.add("x-again")
    await eventually(lambda: _accepted(play, "x-again"))
    await sandbox.transfer("li", "x-again", "zhou", refused=True)
    assert (await play.error("x-again"))["code"] == "customer_refused"


async def test_a_transfer_is_confirmed_by_its_result(play, sandbox):
    await play.publish(act("transferCustomer", {"to": "wang"}, **CONFIRMED))
    earlier = len(sandbox.calls(TRANSFER))
    sandbox.inject(TRANSFER, lose=True, containing="x-lost")
    sandbox.inject(TRANSFER, errcode=40128, containing="x-often")
    await play.add("x-done", "x-lost", "x-refused", "x-often")
    await eventually(lambda: len(sandbox.calls(TRANSFER)) == earlier + 4)
    await eventually(lambda: _accepted(play, "x-lost"))
    for name in ("x-done", "x-lost", "x-refused"):
        await sandbox.transfer("li", name, "wang", refused=name == "x-refused")
    assert [await play.result(name) for name in ("x-done", "x-lost")] == [{"employeeId": "wang"}] * 2
    assert [(await play.error(name))["code"] for name in ("x-refused", "x-often")] == ["customer_refused", "40128"]
    assert len(sandbox.calls(TRANSFER)) == earlier + 4


async def _accepted(play, customer):
    shown = await play.system.show(play.instance(customer))
    return shown and any(line.get("outcome") == "accepted" for line in shown["trace"])


async def test_sync_raises_the_removals_that_were_missed_and_no_others(play, sandbox, system):
    await play.publish({"id": "wait", "delay": "3d"})
    await play.add("s-kept", "s-removed", "s-moved", employee="feng")
    await play.add("s-half", employee="feng", half=True)
    await asyncio.gather(
        *(system.until(play.instance(f"s-{n}"), step="wait") for n in ("kept", "removed", "moved", "half"))
    )
    await sandbox.remove_customer("feng", "s-removed", by="employee", times=0)
    await sandbox.transfer("feng", "s-moved", "wang", times=0)
    missed = [
        {"type": "customer.transferred", "employeeId": "feng", "customerId": "s-moved"},
        {"type": "friend.removed", "employeeId": "feng", "customerId": "s-removed", "by": "employee"},
    ]

    sandbox.inject("externalcontact/batch/get_by_user", errcode=60011)
    unreadable = await sync_customers(system.services, "default", employee="feng")
    assert unreadable.events == [] and "visible range" in unreadable.problems[0].message
    assert (await sync_customers(system.services, "default", employee="feng", dry_run=True)).to_json()[
        "events"
    ] == missed
    assert await play.events(source="sync") == []

    sandbox.inject("externalcontact/batch/get_by_user", errcode=45033)
    code, out, err = await system.genjin("sync", "--employee", "feng", "--json")
    assert (code, [json.loads(out)[name] for name in ("checked", "events", "problems")]) == (0, [4, missed, []]), err
    assert (await play.ended("s-removed"))["status"] == "voided"
    assert (await sync_customers(system.services, "default", employee="feng")).events == []


async def test_sync_raises_a_missed_departure_once(play, sandbox, system):
    await play.publish({"id": "wait", "delay": "3d"})
    for employee in ("unreported", "reported"):
        await play.add(f"s-{employee}", employee=employee)
        await system.until(play.instance(f"s-{employee}"), step="wait")
        await sandbox.remove_employee(employee, times=int(employee == "reported"))
    results = [
        await sync_customers(system.services, "default", employee=name)
        for name in ("unreported", "unreported", "reported")
    ]
    departure = {"type": "employee.left", "employeeId": "unreported"}
    assert [result.to_json()["events"] for result in results] == [[departure], [], []]
    assert [result.problems for result in results] == [[]] * 3
    assert len(await play.events(source="sync", type="employee.left")) == 1


async def test_doctor_names_what_is_wrong(play, sandbox, system):
    await play.publish({"id": "wait", "delay": "3d"}, void="customer.replied", workspace="locked")
    sandbox.inject("externalcontact/get_follow_user_list", errcode=48002)
    code, out, err = await system.genjin("doctor", "--json")
    found = {finding["check"]: f"{finding['status']} {finding['detail']}" for finding in json.loads(out)}
    assert code == 1, err
    for check in ("MongoDB", "Temporal", "RabbitMQ", "default: WeCom credentials", "default: WeCom app"):
        assert found[check].startswith("ok"), found
    assert found["default: customer contact"].startswith("failed the app may not use this API")
    assert found["locked: WeCom credentials"].startswith("failed secret is wrong")
    assert found[f"locked: flow {play.flow}"].startswith("warning no configured source raises customer.replied")
