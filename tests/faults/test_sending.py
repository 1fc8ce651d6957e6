"""What stands between a step and its send holds when things go wrong around it."""

import asyncio
import json

from starlette.responses import Response

from adapters.mongo.connection import Mongo
from genjin.jsondata import digest
from tests.engine.flows import go, ping, publish, stop
from tests.support.waiting import eventually

TEXT = {"id": "offer", "action": "sendText", "with": {"text": "offer", "employeeId": "li"}}


async def publish_by_command(system, name, *steps, **more):
    """Only the project's processes have its custom actions."""
    trigger = {"on": f"{name}.go", "instanceKey": "customerId", "reenter": "afterEnd"}
    (system.folder / f"{name}.yaml").write_text(
        json.dumps({"trigger": trigger, "void": "never", "steps": steps} | more)
    )
    code, _, err = await system.genjin("publish", f"{name}.yaml")
    assert code == 0, err


async def test_a_cancel_during_an_action_that_then_fails_stays_a_cancel(system, hook):
    async def cancel_then_refuse(call):
        url = f"{system.bridge_url}/v1/instances/default:quick:c1/cancel"
        assert (await system.http.post(url, headers=system.headers())).is_success
        return 400

    hook.answer("/quick/c1/call", cancel_then_refuse)
    await publish(system, "quick", ping("call"))
    await system.send_all([go("quick")])
    ended = await system.ended("default:quick:c1")
    assert (ended["status"], ended["trace"][-1]["status"], ended["error"]) == ("cancelled", "cancelled", None)
    assert json.loads((await system.genjin("retry", "--flow", "quick", "--yes", "--json"))[1])["matched"] == 0
    result = await (await system.temporal()).get_workflow_handle("default:quick:c1").result()
    assert result["status"] == "cancelled"


async def test_a_gate_that_always_raises_shows_as_stuck_and_leaves_its_message_to_be_sent(system, sandbox):
    sandbox.add_customers("li", ["gated"])
    caps, damaged = system.services.get(Mongo).own("caps"), {"_id": digest("default", "gated")}
    await caps.insert_one(damaged | {"sends": 5, "turn": 1})
    await publish(system, "gated", TEXT)
    await system.send_all([go("gated", "gated")])

    async def reported():
        return "every time" in ((await system.show("default:gated:gated") or {}).get("reason") or "")

    await eventually(reported)
    assert "default:gated:gated" in (await system.genjin("list", "--stuck"))[1]

    async def counted():
        return "genjin_stuck_workflows 1.0" in (await system.http.get(f"{system.bridge_url}/metrics")).text

    await eventually(counted)
    await caps.delete_one(damaged)
    await eventually(lambda: sandbox.tap("gated"))
    assert (await system.ended("default:gated:gated"))["status"] == "completed"
    assert len(sandbox.received("gated")) == 1


async def test_a_send_that_waited_for_a_connection_is_checked_again(system, sandbox):
    names, release = [f"busy{n}" for n in range(32)], asyncio.Event()
    sandbox.add_customers("li", [*names, "last"])
    arrived = []

    async def keep_waiting(call):
        arrived.append(call)
        await release.wait()

    sandbox.before("externalcontact/add_msg_template", keep_waiting, times=32)
    await publish(system, "busy", TEXT)
    await system.send_all([go("busy", name) for name in names])
    await eventually(lambda: len(arrived) == 32)
    await system.send_all([go("busy", "last")])
    # Its state is saved once its send has been under way for a second.
    await system.until("default:busy:last", step="offer")
    await system.send_all([stop("busy", "last")])
    release.set()
    assert (await system.ended("default:busy:last"))["status"] == "voided"
    assert sandbox.tasks("last") == []


async def test_each_part_of_a_customer_service_message_is_checked(system, sandbox, hook):
    hook.answer("/a.png", Response(b"\x89PNG....", media_type="image/png"))
    parts = {"text": "one", "via": "kf", "openKfId": "wk1", "attachments": [{"image": f"{hook.url}/a.png"}] * 2}
    await publish(system, "parts", {"id": "answer", "action": "sendText", "with": parts})
    await sandbox.kf_write("wm-parts", "hello")
    sandbox.after("kf/send_msg", lambda call: system.send_all([stop("parts", "wm-parts")]))
    await system.send_all([go("parts", "wm-parts")])
    assert (await system.ended("default:parts:wm-parts"))["status"] == "voided"
    assert len(sandbox.received("wm-parts")) == 1


async def test_a_custom_action_that_never_returns_fails_at_its_timeout(system):
    await publish_by_command(system, "hanging", {"id": "hang", "action": "hang", "timeout": "1s"})
    await system.send_all([go("hanging")])
    error = (await system.ended("default:hanging:c1"))["error"]
    assert (error["kind"], error["message"]) == ("unknown", "hang did not return within 1s")


async def test_a_custom_action_that_is_a_customer_message_obeys_the_cap_and_the_window(system):
    steps = [{"id": f"sms{n}", "action": "sms", "with": {"text": "hi", "transactional": n == 2}} for n in range(4)]
    await publish_by_command(system, "capped", *steps)
    await system.send_all([go("capped", "texted")])
    await system.until("default:capped:texted", step="sms3")

    async def held_by(instance):
        return [
            line["reason"] for line in (await system.show(instance) or {"trace": []})["trace"] if line["kind"] == "held"
        ]

    assert await eventually(lambda: held_by("default:capped:texted")) == ["message_cap"]

    # Whatever the time is, one of these two windows is closed.
    for name, hours in (("mornings", "00:00-12:00"), ("evenings", "12:00-24:00")):
        await publish_by_command(system, name, steps[0], sendWindow={"hours": hours})
        await system.send_all([go(name, name)])

    async def windows():
        return await held_by("default:mornings:mornings") + await held_by("default:evenings:evenings")

    assert await eventually(windows) == ["sendWindow"]


async def test_a_custom_customer_message_skips_a_customer_who_opted_out_unless_it_is_transactional(system):
    offer = {"id": "offer", "action": "sms", "with": {"text": "hi"}, "saveAs": "offer"}
    receipt = {"id": "receipt", "action": "sms", "with": {"text": "paid", "transactional": True}, "saveAs": "receipt"}
    await publish_by_command(system, "unwanted", offer, receipt)
    await system.send("customer.optedOut", {"customerId": "quiet"})
    await system.send_all([go("unwanted", "quiet")])
    assert (await system.ended("default:unwanted:quiet"))["ctx"] == {
        "offer": {"sent": False, "reason": "optedOut"},
        "receipt": {"to": "quiet"},
    }


async def test_a_welcome_that_needs_consent_goes_out_once_with_the_consent_unless_a_void_came(system, sandbox):
    trigger = {
        "on": "friend.added",
        "instanceKey": "customerId",
        "when": "event.state == 'archived'",
        "reenter": "never",
    }
    welcome = {"id": "welcome", "action": "sendWelcome", "with": {"text": "你好 ${{ trigger.customerId }}"}}
    await publish(system, "archived", welcome, trigger=trigger)
    sandbox.configure(archiving=True)
    for name in ("agrees", "bought"):
        await sandbox.add_customer("li", name, state="archived")
        assert (await system.ended(f"default:archived:{name}"))["status"] == "completed"
    await system.send_all([stop("archived", "bought")])
    await sandbox.consent("li", "bought")
    await sandbox.consent("li", "agrees", times=2)
    await eventually(lambda: sandbox.received("agrees"))
    inbox = system.services.get(Mongo).own("inbox")

    async def is_routed():
        return not await inbox.count_documents({"type": "customer.consented", "queue": {"$exists": True}})

    await eventually(is_routed)
    sandbox.configure(archiving=False)
    assert ([message["text"] for message in sandbox.received("agrees")], sandbox.received("bought")) == (
        ["你好 agrees"],
        [],
    )
