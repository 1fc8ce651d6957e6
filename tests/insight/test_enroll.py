import asyncio

import pytest

from adapters.mongo.enrolments import Enrolments
from adapters.mongo.inbox import Inbox
from engine.operations import versions
from engine.operations.enroll import enroll
from tests.engine.flows import go, ping, pinged, publish
from tests.support.waiting import eventually


def rows(flow, *customers):
    return ("customerId,flow\n" + "".join(f"{customer},{flow}\n" for customer in customers)).encode()


async def stored(system, flow):
    return await system.services.get(Inbox).collection.count_documents({"onlyFlow": flow})


async def refused(api, flow, expected):
    async def counted():
        assert (await api("GET", f"flows/{flow}/stats"))["refused"] == expected
        return True

    await eventually(counted)


async def test_nobody_is_enrolled_twice_whatever_happens_to_the_file(system, hook, api, genjin):
    await publish(system, "spring", ping("hello"))
    trigger = {"on": "spring.go", "instanceKey": "customerId", "reenter": "never"}
    await publish(system, "bystander", ping("other"), trigger=trigger)
    (system.folder / "list.csv").write_bytes("春季名单\r\n\r\nCustomer ID,FLOW\r\n张三,spring\r\n".encode("gb18030"))
    code, _, err = await system.genjin("enroll", "spring", "list.csv")
    assert code == 1 and "--encoding gb18030" in err and "cp1251" in err
    assert "1  will start" in await genjin("enroll", "spring", "list.csv", "--encoding", "gb18030")
    await system.ended("default:spring:张三")

    longer = "\ufeffflow;note;customerId\nspring;new;e2\nspring;old;张三\n".encode()
    await asyncio.gather(*(api("POST", "flows/spring/enrolments", bridge=n, content=longer) for n in (0, 1)))
    await system.ended("default:spring:e2")
    assert await stored(system, "spring") == 2
    assert (pinged(hook, "spring", "张三"), pinged(hook, "spring", "e2")) == (["hello"], ["hello"])
    assert (await api("GET", "customers/e2"))["timeline"][0]["text"].startswith("put on the list for spring")

    # As retention does in time.
    await system.services.get(Inbox).collection.delete_many({"onlyFlow": "spring"})
    again = await api("POST", "flows/spring/enrolments", content=longer)
    assert (again["starting"], again["alreadyEnrolled"], await stored(system, "spring")) == (0, 2, 0)

    await api("POST", "flows/spring/enrolments", content=rows("spring", "e2"), campaign="autumn")
    await system.until("default:spring:e2", entry=2, status="completed")
    audit = (await api("GET", "audit", flow="spring"))["items"]
    assert (audit[0]["by"], audit[0]["action"]) == ("api:tester", "enroll") and "autumn" in audit[0]["detail"]


async def test_a_dry_run_foretells_the_real_one_and_the_refused_may_try_again(system, api, genjin):
    trigger = {"on": "vip.go", "instanceKey": ["employeeId", "customerId"], "reenter": "afterEnd"}
    more = {"trigger": trigger | {"when": "event.spent >= 1000"}, "exclusive": {"group": "vips"}}
    await publish(system, "vip", {"id": "wait", "delay": "3d"}, **more)
    await system.send("vip.go", {"employeeId": "li", "customerId": "v0", "spent": 5000})
    await system.until("default:vip:li:v0", step="wait")
    text = "employeeId;customerId;spent\nli;v0;2000\nli;v1;1 000,50\nli;v2;999\nwu;v1;3000\nli;v2;999\n"
    (system.folder / "vip.csv").write_text(text)

    forecast = await genjin("enroll", "vip", "vip.csv", "--dry-run", "--json")
    outcomes = [(row["line"], row["outcome"]) for row in forecast["examples"]]
    assert outcomes == [(2, "running"), (3, "starting"), (4, "when"), (5, "exclusive"), (6, "repeated")]
    assert await stored(system, "vip") == 0
    assert await api("POST", "flows/vip/enrolments", content=text) == forecast | {"dryRun": False}
    await refused(api, "vip", forecast["refused"])

    corrected = await api("POST", "flows/vip/enrolments", content=text.replace("999", "1999"))
    assert (corrected["starting"], corrected["alreadyEnrolled"], corrected["refused"]) == (1, 2, {"exclusive": 1})
    await system.until("default:vip:li:v2", step="wait")


async def test_someone_who_was_in_the_flow_when_enrolled_does_not_get_it_again(system, api):
    await publish(system, "busy", {"id": "wait", "delay": "3d"})
    await system.send_all([go("busy", "b1")])
    await system.until("default:busy:b1", step="wait")
    await api("POST", "flows/busy/enrolments", content=rows("busy", "b1"))
    await refused(api, "busy", {"running": 1})
    await system.send("busy.stop", {"customerId": "b1"})
    await system.ended("default:busy:b1")
    assert (await api("POST", "flows/busy/enrolments", content=rows("busy", "b1")))["alreadyEnrolled"] == 1


async def test_an_interrupted_enrolment_is_finished_by_running_it_again(system, monkeypatch):
    monkeypatch.setattr("engine.operations.enroll._PAGE", 2)
    await publish(system, "cut", {"id": "wait", "delay": "3d"})
    raw = rows("cut", "i1", "i2", "i3", "i4", "i5")

    def interrupt(done, total):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        await enroll(system.services, "default", "cut", raw, by="t", file="f", progress=interrupt)
    result = await enroll(system.services, "default", "cut", raw, by="t", file="f")
    assert (result.already_enrolled, result.starting, await stored(system, "cut")) == (2, 3, 5)


async def test_batches_can_tell_that_an_enrolment_is_under_way(system, monkeypatch):
    await publish(system, "slow", {"id": "wait", "delay": "3d"})
    enrolments, store, seen = system.services.get(Enrolments), Inbox.store, []

    async def watched(inbox, workspace, events):
        seen.append(await enrolments.is_under_way("default", "slow"))
        return await store(inbox, workspace, events)

    monkeypatch.setattr(Inbox, "store", watched)
    await enroll(system.services, "default", "slow", rows("slow", "u1"), by="t", file="f")
    assert (seen, await enrolments.is_under_way("default", "slow")) == ([True], False)


async def test_a_bad_row_a_paused_flow_or_a_weak_token_enrols_nobody(system, api):
    await publish(system, "strict", ping("hello"))
    problem = await api("POST", "flows/strict/enrolments", content=rows("strict", "ok", "1.23E+15"), status=400)
    assert "line 3: customerId is '1.23E+15', which Excel has rounded" in problem["error"]
    good = {"content": rows("strict", "ok")}
    await api("POST", "flows/strict/enrolments", **good, token={"rights": ["read", "send_events"]}, status=403)
    await api("POST", "flows/strict/enrolments", **good, dry_run="true", status=400)
    await versions.set_paused(system.services, "default", "strict", True, by="tester")
    await api("POST", "flows/strict/enrolments", **good, status=409)
    assert (await api("POST", "flows/strict/enrolments", **good, dryRun="true"))["refused"] == {"paused": 1}
    assert await stored(system, "strict") == 0
