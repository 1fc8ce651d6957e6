import asyncio
import json

from engine.operations.sync import sync_contacts
from tests.support.waiting import eventually
from tests.wecom.play import act, kinds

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


async def test_a_transfer_is_confirmed_by_its_result(play, sandbox):
    await play.publish(act("transferCustomer", {"to": "wang"}, **CONFIRMED))
    sandbox.inject(TRANSFER, lose=True, containing="x-lost")
    sandbox.inject(TRANSFER, errcode=40128, containing="x-often")
    await play.add("x-done", "x-lost", "x-refused", "x-often")
    await eventually(lambda: len(sandbox.calls(TRANSFER)) == 4 and sandbox.calls("externalcontact/transfer_result"))
    await eventually(lambda: _accepted(play, "x-lost"))
    for name in ("x-done", "x-lost", "x-refused"):
        await sandbox.transfer("li", name, "wang", refused=name == "x-refused")
    assert [await play.result(name) for name in ("x-done", "x-lost")] == [{"employeeId": "wang"}] * 2
    assert [(await play.error(name))["code"] for name in ("x-refused", "x-often")] == ["customer_refused", "40128"]
    assert len(sandbox.calls(TRANSFER)) == 4


async def _accepted(play, customer):
    shown = await play.system.show(play.instance(customer))
    return any(line.get("outcome") == "accepted" for line in shown["trace"])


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
    unreadable = await sync_contacts(system.services, "default", employee="feng")
    assert unreadable["events"] == [] and "visible range" in unreadable["problems"][0]["message"]
    assert (await sync_contacts(system.services, "default", employee="feng", dry_run=True))["events"] == missed
    assert await play.events(source="sync") == []

    code, out, err = await system.genjin("sync", "--employee", "feng", "--json")
    assert (code, json.loads(out)) == (0, {"checked": 4, "events": missed, "problems": []}), err
    assert (await play.ended("s-removed"))["status"] == "voided"
    assert (await sync_contacts(system.services, "default", employee="feng"))["events"] == []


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
