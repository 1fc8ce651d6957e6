"""Every event reaches whom it should, once, and one that cannot is shown."""

import json

from adapters.clock import now_ms
from adapters.mongo.connection import Mongo
from engine.runtime.retention import purge
from genjin.durations import DAY
from tests.engine.flows import go, ping, pinged, publish, stop
from tests.support.waiting import eventually

WAIT = {"id": "wait", "delay": "1d"}


async def dead_letters(system, kind):
    listed = await system.http.get(f"{system.bridge_url}/v1/dead-letters", headers=system.headers())
    return [letter for letter in listed.json()["items"] if letter["type"] == kind]


async def damage_the_lock(system, group):
    """Admitting a trigger of this group then raises."""
    await system.services.get(Mongo).own("locks").insert_one(lock := {"_id": f"default:{group}:c1"})
    return lambda: system.services.get(Mongo).own("locks").delete_one(lock)


async def test_putting_an_event_off_is_not_a_failure(system):
    await publish(system, "putoff", ping("only"), exclusive={"group": "putoff"})
    await damage_the_lock(system, "putoff")
    await system.stop(*system.workers)
    await system.send_all([go("putoff", id="often-put-off")])
    await system.services.get(Mongo).own("inbox").update_one({"id": "often-put-off"}, {"$set": {"tries": 2}})
    await system.start(*system.workers)
    await eventually(lambda: dead_letters(system, "putoff.go"))
    assert system.logs().count('"event_id": "often-put-off"') == 3


async def test_a_redrive_admits_the_trigger_of_an_event_that_also_reached_many_instances(system, hook):
    await publish(system, "crowd", WAIT, void=[{"on": "wide.go", "match": ["shop"]}])
    await publish(system, "wide", ping("only"), exclusive={"group": "wide"})
    await system.send_all([{"type": "crowd.go", "data": {"customerId": f"c{n}", "shop": 1}} for n in range(102)])
    await system.until("default:crowd:c101", step="wait")
    mend = await damage_the_lock(system, "wide")
    await system.send("wide.go", {"flow": "wide", "customerId": "c1", "shop": 1})
    [letter] = await eventually(lambda: dead_letters(system, "wide.go"))
    await system.until("default:crowd:c101", status="voided")
    await mend()
    assert (await system.genjin("dead-letters", "redrive", letter["id"]))[0] == 0
    await eventually(lambda: pinged(hook, "wide"))


async def test_flows_that_keep_raising_each_others_triggers_end_in_a_dead_letter(system, hook):
    for name, other in (("tick", "tock"), ("tock", "tick")):
        emit = {"id": "emit", "action": "emit", "with": {"type": f"{other}.go", "data": go(other)["data"]}}
        await publish(system, name, ping("message"), {"id": "pause", "delay": "10ms"}, emit)
    await system.send_all([go("tick")])
    [letter] = await eventually(lambda: dead_letters(system, "tick.go"))
    assert "tick.go, tock.go" in letter["reason"]
    assert (len(pinged(hook, "tick")), len(pinged(hook, "tock"))) == (3, 3)


async def test_a_void_between_a_cause_and_its_emitted_trigger_counts_and_why_shows_one_that_was_too_early(system, hook):
    emit = {"id": "emit", "action": "emit", "with": {"type": "chase.go", "data": go("chase", "payer")["data"]}}
    await publish(system, "lookup", ping("read", retry={"delay": "1100ms"}), emit)
    await publish(system, "chase", ping("chase"))

    async def pay_meanwhile(call):
        await system.send_all([stop("chase", "payer", time=now_ms())])
        return 503

    hook.answer("/lookup/payer/read", pay_meanwhile, 200)
    await system.send_all([stop("chase", "payer", id="long-ago", time=now_ms() - DAY), go("lookup", "payer")])
    assert ((await system.ended("default:chase:payer"))["status"], pinged(hook, "chase", "payer")) == ("voided", [])
    [line] = [line for line in (await system.genjin("why", "payer"))[1].splitlines() if "too early" in line]
    assert ("chase.stop" in line, "default:chase:payer" in line) == (True, True)


async def test_an_employee_is_the_same_in_any_letter_case(system):
    trigger = {"on": "cased.go", "instanceKey": ["employeeId", "customerId"], "reenter": "never"}
    await publish(system, "cased", WAIT, trigger=trigger)
    await system.send("cased.go", {"employeeId": "LiMing", "customerId": "cased"})
    await system.until("default:cased:LiMing:cased", step="wait")
    await system.send("cased.stop", {"employeeId": "liming", "customerId": "cased"})
    assert (await system.ended("default:cased:LiMing:cased"))["status"] == "voided"
    await system.send("cased.go", {"employeeId": "LIMING", "customerId": "cased"})
    verdicts = system.services.get(Mongo).own("verdicts")
    assert (await eventually(lambda: verdicts.find_one({"flow": "cased"})))["reason"] == "reenter"


async def test_a_campaign_lets_cancelled_customers_in_again(system):
    await publish(system, "again", {"id": "wait", "waitFor": [{"on": "again.next"}], "timeout": "1d"}, reenter="never")
    (system.folder / "list.csv").write_text("customerId\ncancelled\nvoided\n")
    await system.genjin("enroll", "again", "list.csv")
    for name in ("cancelled", "voided"):
        await system.until(f"default:again:{name}", step="wait")
    await system.send_all([stop("again", "voided")])
    await system.genjin("cancel", "default:again:cancelled")
    await system.ended("default:again:cancelled"), await system.ended("default:again:voided")
    result = json.loads((await system.genjin("enroll", "again", "list.csv", "--campaign", "mended", "--json"))[1])
    assert (result["starting"], result["refused"]) == (1, {"reenter": 1})
    await system.until("default:again:cancelled", entry=2, status="running")


async def test_content_that_was_rolled_back_is_published_again_only_by_force(system):
    await publish(system, "promo", ping("good"))
    bad = {
        "trigger": {"on": "promo.go", "instanceKey": "customerId", "reenter": "never"},
        "void": "never",
        "steps": [WAIT],
    }
    (system.folder / "promo.yaml").write_text(json.dumps(bad))
    assert [(await system.genjin(*command))[0] for command in (("publish", "promo.yaml"), ("rollback", "promo"))] == [
        0,
        0,
    ]
    code, _, err = await system.genjin("publish", "promo.yaml")
    assert (code, "rolled back" in err, "--force" in err) == (1, True, True)
    assert "version 2" in (await system.genjin("publish", "promo.yaml", "--force"))[1]


async def test_a_lock_is_purged_once_its_holder_has_long_ended(system):
    await publish(system, "locked", WAIT, exclusive={"group": "purged"})
    await system.send_all([go("locked", "live"), go("locked", "ended"), stop("locked", "ended")])
    await system.until("default:locked:live", step="wait")
    await system.ended("default:locked:ended")
    locks, ours = system.services.get(Mongo).own("locks"), {"_id": {"$regex": ":purged:"}}
    await locks.update_many(ours, {"$inc": {"takenAt": -100 * DAY}})
    await purge(system.services, now_ms())
    assert await locks.distinct("_id", ours) == ["default:purged:live"]
