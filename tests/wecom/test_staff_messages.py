import asyncio
from contextlib import suppress

import pytest

from adapters.services import Services
from adapters.wecom import app_messages
from adapters.wecom.api import WELCOME, Api
from adapters.wecom.quota import OverQuota, Quota
from engine.operations.instances import approve
from genjin.durations import DAY, MINUTE
from genjin.errors import Conflict, PermanentError, RetryableError
from tests.support.waiting import eventually
from tests.wecom.play import act, kinds, services_with


async def test_recipients_who_got_nothing_are_reported(play, sandbox):
    await sandbox.remove_employee("Gone")
    to = "${{ trigger.customerId == 'n-all' ? ['Gone'] : ['Chen', 'Gone'] }}"
    await play.publish(act("notifyEmployee", {"text": "${{ trigger.customerId }}", "to": to}))
    sandbox.inject("message/send", lose=True, containing="n-lost")
    await play.add("n-some", "n-all", "n-lost")
    assert await play.result("n-some") == {"sent": ["Chen"], "failed": ["Gone"]}
    assert (await play.error("n-all"))["code"] == "81013"
    assert (await play.error("n-lost"))["kind"] == "unknown"
    assert sorted(play.texts("chen")) == ["n-lost", "n-some"]


async def test_a_robot_is_sent_to_by_name(play, sandbox):
    robot = "${{ trigger.customerId == 'r-unnamed' ? 'nope' : 'default' }}"
    await play.publish(act("notifyRobot", {"text": "${{ trigger.customerId }}", "robot": robot}))
    sandbox.inject("webhook/send", errcode=93000, containing="r-removed")
    await play.add("r-ok", "r-removed", "r-unnamed")
    await play.result("r-ok")
    assert [(await play.error(name))["code"] for name in ("r-removed", "r-unnamed")] == ["93000", "not_configured"]
    assert play.texts("robot:robot-key") == ["r-ok"]


async def test_a_step_over_a_rate_limit_waits_and_uses_up_no_attempt(play, sandbox, system):
    send = act("notifyRobot", {"text": "忙", "robot": "busy"}, retry={"attempts": 1})
    await play.publish(*(send | {"id": f"s{n}"} for n in range(21)))
    await play.add("r-many")

    async def waiting():
        shown = await system.until(play.instance("r-many"), step="s20", status="running")
        return "WeCom's limit" in shown["trace"][-1].get("for", "")

    await eventually(waiting)
    assert [call["errcode"] for call in sandbox.calls("webhook/send", "busy-key")] == [0] * 20
    await sandbox.remove_customer("li", "r-many")


async def test_limits_are_shared_between_workers(system):
    async with Services(system.settings) as other:
        quotas = [system.services.get(Quota), other.get(Quota)] * 8
        for spend in (lambda q: q.spend("a", 5, 1000 * DAY, "a"), lambda q: q.spend_exactly("b", {DAY: 5}, "b")):
            results = await asyncio.gather(*map(spend, quotas), return_exceptions=True)
            assert (results.count(None), sum(isinstance(result, OverQuota) for result in results)) == (5, 11)


async def test_the_apps_daily_limit_counts_recipients(system, desk):
    desk.configure(account_limit=1)
    employees, message = [f"e{n}" for n in range(120)], {"msgtype": "text", "text": {"content": "早"}}
    async with services_with(system, desk.settings(desk.url) | {"account_limit": 1}) as services:
        api = Api(services, "other")
        await app_messages.reserve(api, employees)
        await app_messages.send(api, employees, message, repeatable=False)
        with pytest.raises(OverQuota, match="account_limit") as refused:
            await app_messages.reserve(api, employees)
        assert refused.value.retry_after_ms <= DAY + MINUTE
        with pytest.raises(RetryableError, match="45009"):
            await app_messages.send(api, employees, message, repeatable=False)
        await app_messages.reserve(api, employees[:80])


async def test_other_calls_cannot_use_up_the_welcomes_share(system, monkeypatch):
    monkeypatch.setattr("adapters.wecom.quota.now_ms", lambda: 5_000_000_000_000)
    async with Services(system.settings) as services:
        api = Api(services, "default")
        api.app = api.app.model_copy(update={"calls_per_minute": 1})
        await api.get("externalcontact/get_follow_user_list", {})
        with pytest.raises(OverQuota):
            await api.get("externalcontact/get_follow_user_list", {})
        with pytest.raises(PermanentError, match="41050"):
            await api.post(WELCOME, {"welcome_code": "none"}, repeatable=True)


def ask(to, timeout):
    return act(
        "askApproval", {"to": to, "title": "${{ trigger.customerId }}", "options": ["同意", "拒绝"]}, timeout=timeout
    )


async def card_for(sandbox, employee, title):
    (card,) = await eventually(lambda: [one for one in sandbox.received(employee) if one["text"] == title])
    return card["taskId"]


async def test_only_the_person_asked_answers_and_the_card_is_closed(play, sandbox):
    await play.publish(ask("Boss", "1d"))
    sandbox.inject("message/send", lose=True, containing="q-lost")
    await play.add("q-asked", "q-lost", "q-voided")
    asked, lost, voided = [await card_for(sandbox, "boss", name) for name in ("q-asked", "q-lost", "q-voided")]
    for employee, choice in (("li", "同意"), ("boss", "拒绝"), ("boss", "同意")):
        await sandbox.click(employee, asked, choice)
    await sandbox.remove_customer("li", "q-voided")
    await eventually(lambda: len(sandbox.calls("message/send", "q-lost")) == 2)
    await sandbox.click("boss", lost, "同意")
    assert await play.result("q-asked") == {"choice": "拒绝", "by": "boss"}
    assert (await play.result("q-lost"))["choice"] == "同意"
    assert (await play.ended("q-voided"))["status"] == "voided"
    assert [sandbox.cards()[card]["closedAs"] for card in (asked, voided)] == ["拒绝", "已失效"]
    assert len(sandbox.received("boss")) == 3


async def test_a_click_counts_although_wecom_has_not_yet_replied_to_the_sending(play, sandbox):
    async def click_and_hold_the_reply(call):
        await sandbox.click("quick", call["body"]["template_card"]["task_id"], "同意")
        await asyncio.sleep(3)

    sandbox.after("message/send", click_and_hold_the_reply, containing="q-early")
    await play.publish(ask("quick", "1d"))
    await play.add("q-early")
    assert await play.result("q-early") == {"choice": "同意", "by": "quick"}
    assert len(sandbox.received("quick")) == 1


async def test_an_operators_answer_closes_the_card(play, sandbox, system):
    await play.publish(ask("away", "1d"))
    await play.add("q-operator")
    card = await card_for(sandbox, "away", "q-operator")

    async def answered():
        with suppress(Conflict):
            return await approve(system.services, "default", play.instance("q-operator"), "同意", by="ops")

    await eventually(answered)
    assert (await play.result("q-operator"))["choice"] == sandbox.cards()[card]["closedAs"] == "同意"


async def test_a_timeout_closes_the_card(play, sandbox):
    await play.publish(ask("slow", "500ms"))
    await play.add("q-late")
    shown = await play.ended("q-late")
    assert shown["status"] == "expired" and "withdrawn" in kinds(shown)
    assert sandbox.cards()[await card_for(sandbox, "slow", "q-late")]["closedAs"] == "已失效"


async def test_what_does_not_fit_on_a_card_is_cut_and_the_choice_stays_whole(play, sandbox):
    long = "${{ trigger.state }}" * 5
    options = [f"{long}同意", f"{long}拒绝"]
    await play.publish(
        act("askApproval", {"to": "wordy", "title": long, "text": "详情", "options": options}, timeout="1d")
    )
    await play.add("q-long")
    (card,) = await eventually(lambda: sandbox.received("wordy"))
    whole = play.flow * 5
    assert (card["text"], card["description"]) == (f"{whole[:35]}…", f"{whole}\n详情")
    assert card["buttons"] == [f"1. {whole[:6]}…", f"2. {whole[:6]}…"]
    await sandbox.click("wordy", card["taskId"], card["options"][1])
    assert (await play.result("q-long"))["choice"] == f"{whole}拒绝"
    assert sandbox.cards()[card["taskId"]]["closedAs"] == card["buttons"][1]
