"""Customer service and the gateway: the two ways in which a customer's words arrive, and are answered."""

import asyncio
import time

from starlette.responses import Response

from adapters.wecom.kf_accounts import KfAccounts
from engine.runtime.kf import read_accounts
from tests.support.targets import target
from tests.support.waiting import eventually
from tests.wecom.play import GATEWAY_SECRET, act

ECHO = act("sendText", {"text": "收到 ${{ trigger.customerId }}"})


async def answer_replies(play):
    await play.publish(ECHO, on="customer.replied", when=f"event.text == '{play.flow}'")


async def test_a_kf_message_is_answered_there_once(play, sandbox):
    await answer_replies(play)
    sandbox.inject("kf/sync_msg", errcode=95007)
    sandbox.inject("kf/send_msg", lose=True, containing="k-lost")
    sandbox.inject("kf/send_msg", errcode=40096, containing="wwm-typo")
    await asyncio.gather(*(sandbox.kf_write(name, play.flow, times=2) for name in ("k-plain", "k-lost", "wwm-typo")))
    await sandbox.kf_write("k-human", play.flow, human=True)
    for name in ("k-plain", "k-lost"):
        assert ((await play.result(name))["via"], play.texts(name)) == ("kf", [f"收到 {name}"])
    assert [call["errcode"] for call in sandbox.calls("kf/send_msg", "k-lost")] == [0, 95033]
    for name, words in {"k-human": "human agent", "wwm-typo": "40096, wwm-typo"}.items():
        assert words in (await play.error(name))["message"]
        assert len(sandbox.calls("kf/send_msg", name)) == 1


async def test_a_kf_link_has_a_thumbnail_a_mini_program_opens_and_an_expired_upload_is_repeated(play, sandbox):
    async with target() as host:
        host.answer("/kf.png", Response(b"\x89PNG....", media_type="image/png"))
        picture = f"{host.url}/kf.png"
        link = {"title": "官网", "url": "https://example.com", "picurl": picture}
        program = {"title": "商城", "appid": "wx1", "page": "pages/index?from=a.b", "picture": picture}
        step = act("sendText", {"attachments": [{"link": link}, {"miniprogram": program}]})
        await play.publish(step, on="customer.replied", when=f"event.text == '{play.flow}'")
        sandbox.inject("kf/send_msg", errcode=40145, containing="k-rich")
        await sandbox.kf_write("k-rich", play.flow)
        await play.result("k-rich")
    shown_link, shown_program = [message["attachments"][0] for message in sandbox.received("k-rich")]
    assert (shown_link["name"], "picurl" in shown_link) == ("kf.png", False)
    assert (shown_program["page"], shown_program["opens"]) == ("pages/index.html?from=a.b", True)
    assert len(sandbox.calls("media/upload", "kf.png")) == 2


async def test_two_workers_read_a_backlog_once_and_leave_old_messages_alone(play, sandbox, system):
    old = {"msgid": "old", "send_time": int(time.time()) - 3600, "origin": 3, "external_userid": "k-many"}
    failure = {"event_type": "msg_send_fail", "external_userid": "k-many", "fail_type": 10}
    sandbox.company.append("kf_messages/wk2", old | {"msgtype": "text", "text": {"content": "old"}})
    recent = old | {"send_time": int(time.time())}
    for n in range(160):
        sandbox.company.append("kf_messages/wk2", recent | {"msgid": f"agent{n}", "origin": 5, "msgtype": "image"})
    sandbox.company.append(
        "kf_messages/wk2", recent | {"msgid": "e", "origin": 4, "msgtype": "event", "event": failure}
    )

    async def read(count):
        events = await play.events(customer="k-many")
        return len(events) >= count and [event.data.get("text", event.type) for event in events]

    second_worker = asyncio.create_task(read_accounts(system.services))
    try:
        sandbox.inject("kf/sync_msg", delay=0.5, containing="wk2")
        for n in range(5):
            await sandbox.kf_write("k-many", str(n), account="wk2")
        assert await eventually(lambda: read(6)) == ["wecom.msg_send_fail", *"01234"]
        idle = {"account": "wk2", "leaseUntil": 0, "due": {"$gt": 0}}
        await eventually(lambda: system.services.get(KfAccounts).collection.find_one(idle))
    finally:
        second_worker.cancel()
        await asyncio.gather(second_worker, return_exceptions=True)
    cursors = [int(call["body"].get("cursor", 0)) for call in sandbox.calls("kf/sync_msg", "wk2")]
    assert cursors[:2] == [0, 150] and cursors == sorted(cursors)

    await system.services.get(KfAccounts).collection.update_one({"account": "wk2"}, {"$unset": {"cursor": ""}})
    await sandbox.kf_write("k-many", "5", account="wk2")
    assert await eventually(lambda: read(7)) == ["wecom.msg_send_fail", *"012345"]


async def test_gateway_chat_is_answered_through_the_gateway(play, sandbox, system):
    await answer_replies(play)
    sandbox.inject("gateway", lose=True, containing="7001")
    sandbox.inject("gateway", errcode=403, containing="7002")
    chat = {"guid": "device-1", "cmd": 15000, "msgType": 2, "userId": 1, "msgData": {"content": play.flow}}
    items = [chat | {"senderId": n, "msgUniqueIdentifier": f"m{n}"} for n in (7000, 7001, 7002, "nobody")]
    url = f"{system.bridge_url}/gateway/default"
    assert (await system.http.post(f"{url}/wrong", json={"data": items})).status_code == 404
    assert (await system.http.post(f"{url}/{GATEWAY_SECRET}", content=b"{")).status_code == 400
    assert await play.events(source="gateway") == []
    for body in ({"testMsg": "验证回调地址是否可用"}, {"data": items}, {"data": items[0]}):
        assert (await system.http.post(f"{url}/{GATEWAY_SECRET}", json=body)).status_code == 200
    assert len(await play.events(source="gateway")) == 4
    assert ((await play.result("7000"))["via"], play.texts("7000")) == ("gateway", ["收到 7000"])
    assert ((await play.error("7001"))["kind"], play.texts("7001")) == ("unknown", ["收到 7001"])
    assert [(await play.error(name))["code"] for name in ("7002", "nobody")] == ["gateway_403", "gateway_recipient"]
