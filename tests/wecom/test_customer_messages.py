import asyncio
from unittest.mock import AsyncMock

from pymongo.errors import AutoReconnect
from starlette.responses import Response

from activities.action import Call
from activities.actions import remark
from adapters.wecom.api import WELCOME
from adapters.wecom.quota import Quota
from engine.runtime.welcome_media import upload_welcome_media
from genjin.actions.wecom import REMARK
from genjin.events import Event
from genjin.machine.outcomes import NotYet
from tests.support.targets import target
from tests.support.waiting import eventually
from tests.wecom.play import act, error_of, kinds

CREATE, SEARCH = "externalcontact/add_msg_template", "externalcontact/get_groupmsg_list_v2"
CONFIRMED = {"await": "confirmed", "timeout": "1d"}


def code_of(sandbox, customer):
    return sandbox.company.followers(customer)["li"]["code"]


async def test_a_welcome_that_cannot_go_is_a_result_and_a_lost_answer_is_no_second_welcome(play, sandbox):
    await play.publish(act("sendWelcome", {"text": "你好 ${{ trigger.customerId }}"}))
    sandbox.inject(WELCOME, errcode=41050, containing="w-late")
    sandbox.inject(WELCOME, errcode=41051, containing="w-other")
    sandbox.inject(WELCOME, errcode=41096, containing="w-busy")
    sandbox.inject(WELCOME, lose=True, containing="w-lost")
    await play.add("w-late", "w-other", "w-busy", "w-lost")
    await play.add("w-codeless", welcome_code=False)
    for name, reason in {"w-late": "tooLate", "w-other": "alreadyWelcomed", "w-codeless": "noCode"}.items():
        assert (await play.result(name), play.texts(name)) == ({"sent": False, "reason": reason}, [])
    for name in ("w-busy", "w-lost"):
        assert (await play.result(name), play.texts(name)) == ({"sent": True}, [f"你好 {name}"])
        assert code_of(sandbox, name) not in str(await play.ended(name))


async def test_a_welcome_before_consent_is_a_result_and_the_consent_brings_a_new_code(play, sandbox):
    sandbox.configure(archiving=True)
    await play.publish(act("sendWelcome", {"text": "你好"}))
    await play.add("w-consent")
    assert await play.result("w-consent") == {"sent": False, "reason": "noConsent"}

    play.flow += "-consented"
    await play.publish(
        act("sendWelcome", {"text": "谢谢"}), on="customer.consented", when="event.customerId == 'w-consent'"
    )
    await sandbox.consent("li", "w-consent")
    assert (await play.result("w-consent"), play.texts("w-consent")) == ({"sent": True}, ["谢谢"])
    (consent,) = await play.events(customer="w-consent", type="customer.consented")
    assert consent.data == {"employeeId": "li", "customerId": "w-consent"}


async def test_a_customer_over_the_cap_is_not_waited_for_as_a_half_add(play, sandbox):
    sandbox.configure(mass_send_cap="day")
    await play.publish(act("sendText", {"text": "超了"}), on="lead.capped")
    await sandbox.add_customer("li", "capped", half=True)
    await sandbox.add_customer("li", "capped", times=0)
    sandbox.own_mass_send("li", ["capped"], "自己发的")
    await play.system.send("lead.capped", {"state": play.flow, "employeeId": "li", "customerId": "capped"})
    assert (await play.error("capped"))["code"] == "41048"


async def test_a_half_added_customer_is_welcomed_once_and_waited_for(play, sandbox):
    sandbox.add_tag("半加")
    tag, text = act("tag", {"add": "半加"}, retry={"attempts": 1}), act("sendText", {"text": "再见"})
    await play.publish(act("sendWelcome", {"text": "你好"}), tag, text)
    await play.add("half", half=True)
    await eventually(lambda: len(sandbox.calls("externalcontact/mark_tag", "'half'")) >= 2)
    await play.add("half")
    await eventually(lambda: sandbox.tap("half"))
    await play.result("half")
    assert play.texts("half") == ["你好", "再见"]


async def test_either_code_for_a_stale_token_fetches_a_new_one(play, sandbox):
    await play.publish(act("sendWelcome", {"text": "${{ trigger.customerId }}"}, retry={"attempts": 1}))
    for code in (40014, 42001):
        sandbox.inject(WELCOME, errcode=code)
        fetched = len(sandbox.calls("gettoken"))
        await play.add(f"t{code}")
        assert await play.result(f"t{code}") == {"sent": True}
        assert len(sandbox.calls("gettoken")) > fetched


async def test_a_task_is_made_once_whatever_happens_to_the_call(play, sandbox):
    await play.publish(act("sendText", {"text": "同一句话"}, **CONFIRMED))
    sandbox.inject(CREATE, lose=True, containing="m-lost")
    sandbox.inject(SEARCH, errcode=48002)
    sandbox.inject(CREATE, delay=2.5, containing="m-slow")
    sandbox.inject(CREATE, errcode=-1, times=2, containing="m-busy")
    sandbox.inject("externalcontact/get_groupmsg_task", errcode=41063)
    names = ("m-plain", "m-lost", "m-slow", "m-busy")
    await play.add(*names)
    for name in names:
        await eventually(lambda name=name: sandbox.tap(name))
    for name in names:
        result = await play.result(name)
        assert [task["msgid"] for task in sandbox.tasks(name)] == [result["messageId"]]
        assert (result["employeeId"], play.texts(name)) == ("li", ["同一句话"])


async def test_a_task_that_fails_says_why_and_is_not_repeated(play, sandbox):
    await play.publish(act("sendText", {"text": "失败"}, **CONFIRMED))
    reasons = {41048: "nobody to send to", 60020: "trusted list", 48002: "callable apps", 99999: "look the code up"}
    for code in reasons:
        sandbox.inject(CREATE, errcode=code, containing=f"e{code}")
    sandbox.inject(CREATE, lose=True, containing="e-unknown")
    sandbox.inject(SEARCH, errcode=48002, times=-1)
    await play.add("e-gone", "e-unknown", *(f"e{code}" for code in reasons))
    await eventually(lambda: sandbox.tasks("e-gone"))
    await sandbox.remove_customer("li", "e-gone", times=0)
    sandbox.tap("e-gone")
    for code, reason in reasons.items():
        error = await play.error(f"e{code}")
        assert (error["kind"], error["code"]) == ("permanent", str(code)) and reason in error["message"]
        assert len(sandbox.calls(CREATE, f"e{code}")) == 1
    assert ((await play.error("e-unknown"))["kind"], len(sandbox.tasks("e-unknown"))) == ("unknown", 1)
    assert (await play.error("e-gone"))["code"] == "not_a_contact"


async def test_a_task_that_cannot_be_read_is_still_watched_and_its_tap_is_not_called_a_withdrawal(play, sandbox):
    await play.publish(act("sendText", {"text": "读不到"}, **CONFIRMED))
    await play.add("unread")
    (task,) = await eventually(lambda: sandbox.tasks("unread"))
    sandbox.inject("externalcontact/get_groupmsg_task", errcode=60020, times=-1, containing=task["msgid"])
    await eventually(lambda: any(call["errcode"] for call in sandbox.calls(containing=task["msgid"])))
    sandbox.tap("unread")
    await sandbox.remove_customer("li", "unread")
    shown = await play.ended("unread")
    assert shown["status"] == "voided" and "withdrawn" not in kinds(shown)
    assert "may have sent it" in shown["trace"][-1]["error"]["message"]


async def test_an_outage_of_the_store_before_a_send_is_a_wait(system, sandbox, monkeypatch):
    monkeypatch.setattr(Quota, "spend", AsyncMock(side_effect=AutoReconnect()))
    trigger = Event(id="e", type="a.b", time=0, data={"customerId": "outage", "employeeId": "li"})
    call = Call(services=system.services, workspace="default", instance="i", key="k", trigger=trigger)
    outcome = await remark.ACTION.perform(REMARK.read({"remark": "等"}, trigger.data), call)
    assert (type(outcome), sandbox.calls(containing="outage")) == (NotYet, [])


async def test_a_timeout_withdraws_the_task(play, sandbox):
    await play.publish(act("sendText", {"text": "过期"}, **CONFIRMED | {"timeout": "500ms"}))
    sandbox.inject("externalcontact/cancel_groupmsg_send", lose=True)
    await play.add("untapped")
    shown = await play.ended("untapped")
    assert shown["status"] == "expired" and "withdrawn" in kinds(shown)
    assert (sandbox.tap("untapped"), play.texts("untapped")) == (0, [])


async def test_a_group_gets_a_task_and_an_empty_recipient_gets_no_call(play, sandbox, system):
    await sandbox.change_group("g1")
    step = act("sendText", {"text": "群消息", "groupId": "${{ trigger.group }}"}, **CONFIRMED)
    await play.publish(step, on="group.due")
    for name, group in {"named": "g1", "blank": " ", "null": None}.items():
        await system.send("group.due", {"state": play.flow, "employeeId": "li", "customerId": name, "group": group})
    await eventually(lambda: sandbox.tap("g1"))
    await play.result("named")
    assert [(await play.error(name))["kind"] for name in ("blank", "null")] == ["permanent"] * 2
    assert (play.texts("g1"), len(sandbox.calls(CREATE, "群消息"))) == (["群消息"], 1)


async def test_files_are_uploaded_ahead_once_and_again_when_wecom_has_forgotten_them(play, sandbox, system):
    folder = system.folder / "media" / "default"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "测试.txt").write_text("some words")
    async with target() as host:
        host.answer("/a.png", Response(b"\x89PNG....", media_type="image/png"))
        link = {"link": {"title": "官网", "url": "https://example.com"}}
        await play.publish(act("sendWelcome", {"attachments": [{"image": f"{host.url}/a.png"}]}))
        await upload_welcome_media(system.services)
        assert sandbox.calls("media/upload", "a.png")
        await play.publish(
            act("sendWelcome", {"attachments": [{"image": f"{host.url}/a.png"}, {"file": "测试.txt"}, link]})
        )
        await play.add("a1", "a2")
        await asyncio.gather(play.result("a1"), play.result("a2"))
        assert len(sandbox.calls("media/upload", "测试.txt")) == 1
        sandbox.inject(WELCOME, errcode=40007)
        await play.add("a3")
        await play.result("a3")
    assert len(sandbox.calls("media/upload", "测试.txt")) == 2
    (message,) = sandbox.received("a3")
    assert [part.get("name", part["kind"]) for part in message["attachments"]] == ["a.png", "测试.txt", "link"]


async def test_an_attachment_cannot_leave_the_media_folder(play, sandbox):
    await play.publish(act("sendText", {"attachments": [{"file": "../../${{ trigger.customerId }}"}]}))
    await play.add("genjin.toml")
    assert (await play.error("genjin.toml"))["code"] == "no_such_file"
    assert sandbox.calls("media/upload", "genjin.toml") == []


async def test_a_wrong_secret_is_tried_once(play, sandbox, system):
    await play.publish(act("sendText", {"text": "锁"}), on="lead.locked", workspace="locked")
    events = [{"type": "lead.locked", "data": {"state": play.flow, "customerId": f"c{n}"}} for n in range(3)]
    await system.send_all(events, workspace="locked")
    for n in range(3):
        assert "secret is wrong" in error_of(await system.ended(f"locked:{play.flow}:c{n}"))["message"]
    assert [call["errcode"] for call in sandbox.calls("gettoken")].count(40001) == 1
