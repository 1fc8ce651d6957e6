from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from engine.operations import versions
from genjin.jsondata import to_text
from tests.engine.flows import go, ping, publish, stop
from tests.support.waiting import eventually


def texts(story):
    return [line["text"] for line in story["timeline"]]


async def test_one_timeline_tells_what_came_what_was_refused_and_what_was_sent(system, api, genjin):
    picky = {"on": "story.go", "instanceKey": "customerId", "reenter": "never", "when": "event.level > 3"}
    await publish(system, "picky", ping("never"), trigger=picky)
    await publish(system, "story", ping("gift", when="trigger.level > 1"), ping("hello"), {"id": "wait", "delay": "3d"})
    await system.send("story.go", {"flow": "story", "customerId": "王/1", "level": 1})
    await system.until("default:story:王/1", step="wait")
    assert "at wait, waiting for" in await genjin("why", "王/1")
    await system.send_all([stop("story", "王/1")])
    await system.ended("default:story:王/1")

    story = await api("GET", "customers/王%2F1")
    assert story == await genjin("why", "王/1", "--json")
    assert texts(story)[0] == 'story.go came from the API (flow="story", level=1)'
    assert "did not start: event.level > 3 is false (event.level=1)" in texts(story)
    own = [(line["kind"], line["step"]) for line in story["timeline"] if line["flow"] != "picky"]
    assert own == [
        ("received", None),
        ("started", None),
        ("condition", "gift"),
        ("attempt", "hello"),
        ("waiting", "wait"),
        ("received", None),
        ("event", None),
        ("ended", None),
    ]
    assert "trigger.level > 1 is false (trigger.level=1)" in texts(story)
    assert [(i["status"], i["reason"]) for i in story["instances"]] == [("voided", "story.stop")]
    assert story["omitted"] == []


async def test_a_task_that_was_sent_is_told_from_one_that_was_withdrawn(system, sandbox, api):
    offer = {"id": "offer", "action": "sendText", "with": {"text": "你好"}, "await": "confirmed", "timeout": "1d"}
    trigger = {"on": "friend.added", "instanceKey": ["employeeId", "customerId"], "reenter": "never"}
    await publish(system, "offer", offer, trigger=trigger, void=[{"on": "friend.removed"}])
    for customer in ("stays", "leaves"):
        await sandbox.add_customer("li", customer)
    await eventually(lambda: sandbox.tasks("stays") and sandbox.tasks("leaves"))
    sandbox.tap("stays")
    await sandbox.remove_customer("li", "leaves")
    for customer, outcome in (("stays", "confirmed"), ("leaves", "withdrawn")):
        await system.ended(f"default:offer:li:{customer}")
        told = texts(await api("GET", f"customers/{customer}"))
        assert told[0].startswith("friend.added came from WeCom")
        accepted, settled = (text for text in told if text.startswith("sendText"))
        assert "accepted" in accepted and "你好" in accepted and settled.startswith(f"sendText {outcome}")


async def test_a_hold_is_told(system, api):
    await publish(system, "held", {"id": "wait", "waitFor": [{"on": "held.on"}], "timeout": "1d"}, ping("send"))
    await system.send_all([go("held", "h1")])
    await system.until("default:held:h1", step="wait")
    await versions.set_paused(system.services, "default", "held", True, by="tester")
    await system.send("held.on", {"customerId": "h1"})

    async def held():
        return [line for line in (await api("GET", "customers/h1"))["timeline"] if line["kind"] == "held"]

    [line] = await eventually(held)
    assert line["step"] == "send" and "pause" in line["text"]


async def test_an_id_that_was_never_seen_is_said_to_be_so(system, api, genjin):
    await system.send("nobody.listens", {"customerId": "elsewhere"}, workspace="other")
    assert "Nothing was received for the customer 'elsewhere'" in await genjin("why", "elsewhere")
    assert not (await api("GET", "customers/elsewhere"))["found"]
    assert (await api("GET", "customers/elsewhere", token={"workspace": "other"}))["found"]
    await api("GET", "customers/elsewhere", token={"rights": ["send_events"]}, status=403)


async def test_an_event_that_no_flow_wanted_is_told_from_one_not_yet_routed(system, api):
    await system.send("nobody.listens", {"customerId": "unwanted"}, time="2020-03-01 10:00")

    async def routing():
        return [line["routing"] for line in (await api("GET", "customers/unwanted"))["timeline"]]

    async def is_unused():
        return await routing() == ["unused"]

    await eventually(is_unused)
    assert texts(await api("GET", "customers/unwanted")) == [
        "nobody.listens came from the API; it happened at 2020-03-01 10:00:00; no flow has acted on it"
    ]
    await system.services.get(Inbox).collection.update_one(
        {"customer": "unwanted"}, {"$set": {"queue": "live", "due": 2**60}}
    )
    assert await routing() == ["unrouted"]


async def test_a_talkative_customer_does_not_push_the_send_out_of_sight(system, api):
    await publish(system, "chatty", ping("hello"), {"id": "wait", "delay": "3d"})
    await system.send_all([go("chatty", "t1")])
    await system.until("default:chatty:t1", step="wait")
    await system.send_all([{"type": "chat.said", "data": {"customerId": "t1", "n": n}} for n in range(100)])
    # The trace as it is stored after 2,000 events that the flow listened to.
    instances, record = system.services.get(Instances), await system.record("default:chatty:t1")
    said = to_text([{"at": record.created_at + 60_000, "kind": "event", "step": None, "type": "chat.said"}])
    parts = [
        *(part.to_document() for part in record.trace),
        *({"revision": 100 + n, "lines": said} for n in range(2000)),
    ]
    await instances.traces.insert_many([{"ref": record.ref, **part} for part in parts])
    await instances.collection.update_one({"_id": record.ref}, {"$set": {"spilled": True, "trace": []}})

    story = await api("GET", "customers/t1", limit=5)
    assert [line["data"]["n"] for line in story["timeline"] if line["kind"] == "received"] == [95, 96, 97, 98, 99]
    assert [line["step"] for line in story["timeline"] if line["kind"] == "attempt"] == ["hello"]
    assert len(story["timeline"]) == 13
    assert story["omitted"] == ["events", "trace lines"]
