"""What `purge` deletes, and what it must leave."""

import pytest

from adapters.clock import now_ms
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.filters import InstanceFilter, LetterFilter
from adapters.mongo.inbox import Inbox
from adapters.mongo.ledger import Ledger
from adapters.mongo.verdicts import Verdicts
from engine.operations.dead_letters import discard, redrive
from engine.operations.instances import retry
from engine.runtime.retention import purge
from genjin.durations import DAY
from genjin.errors import Conflict
from tests.engine.flows import go, ping, pinged, publish
from tests.support.waiting import eventually


async def purge_after(system, days):
    await purge(system.services, now_ms() + days * DAY)


async def effects(system, instance):
    row = await system.record(instance)
    return await system.services.get(Ledger).collection.count_documents({"_id": {"$regex": f"^{row.ref}-"}})


async def test_an_ended_instance_loses_its_ledger_then_its_trace_and_is_never_entered_again(system, hook):
    await publish(system, "once", ping("only"), reenter="never")
    await system.send_all([go("once", id="first")])
    ended, inbox = await system.ended(instance := "default:once:c1"), system.services.get(Inbox).collection

    await purge_after(system, 89)
    assert (await effects(system, instance), await inbox.count_documents({"id": "first"})) == (1, 1)

    await purge_after(system, 91)
    assert (await effects(system, instance), await inbox.count_documents({"id": "first"})) == (0, 0)
    assert await system.show(instance) == ended

    await purge_after(system, 181)
    assert await system.show(instance) == ended | {"trace": [], "ctx": {}}

    await system.send_all([go("once", id="first")])
    verdict = await eventually(lambda: system.services.get(Verdicts).collection.find_one({"flow": "once"}))
    assert (verdict["reason"], pinged(hook, "once")) == ("reenter", ["only"])


async def test_a_live_instance_and_an_open_dead_letter_outlast_every_retention(system, hook):
    await publish(system, "long", ping("a"), {"id": "wait", "waitFor": [{"on": "long.on"}], "timeout": "1d"}, ping("b"))
    hook.answer("/mended", 404, 200)
    await system.send_all([go("long")])
    for name in ("mended", "done"):
        await system.enqueue({"type": "requestUrl", "id": name, "data": {"url": f"{hook.url}/{name}"}})
        await system.ended(f"default:requestUrl:{name}")
    waiting = await system.until("default:long:c1", step="wait")

    await purge_after(system, 1000)
    assert await system.show("default:requestUrl:done") is None
    assert (await system.show("default:long:c1"), await effects(system, "default:long:c1")) == (waiting, 1)

    letter = LetterFilter(id=(await system.record("default:requestUrl:mended")).ref)
    await redrive(system.services, "default", letter, by="tester", dry_run=False)
    await system.send("long.on", {"customerId": "c1"})
    for instance in ("default:requestUrl:mended", "default:long:c1"):
        await system.until(instance, status="completed")


async def test_a_failed_job_is_purged_with_its_dead_letter_once_that_is_discarded(system, hook):
    hook.answer("/hopeless", 404)
    await system.enqueue({"type": "requestUrl", "id": "hopeless", "data": {"url": f"{hook.url}/hopeless"}})
    await system.ended(instance := "default:requestUrl:hopeless")
    ref = (await system.record(instance)).ref
    await discard(system.services, "default", LetterFilter(id=ref), by="tester", dry_run=False)
    await purge_after(system, 181)
    assert await system.show(instance) is None
    assert await system.services.get(DeadLetters).collection.find_one({"_id": ref}) is None


async def test_an_instance_that_has_lost_its_ledger_cannot_be_retried(system, hook):
    hook.answer("/lost/c1/second", 404)
    await publish(system, "lost", ping("first"), ping("second"))
    await system.send_all([go("lost")])
    assert (await system.ended("default:lost:c1"))["status"] == "failed"
    await purge_after(system, 91)
    with pytest.raises(Conflict, match="retention"):
        await retry(system.services, "default", InstanceFilter(id="default:lost:c1"), by="tester", dry_run=False)
