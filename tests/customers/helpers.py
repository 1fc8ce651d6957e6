import json
import secrets

from adapters.clock import now_ms
from adapters.mongo.connection import Mongo
from adapters.mongo.customer_values import CustomerValues
from adapters.mongo.inbox import Inbox
from engine.runtime.customer_records import RecordKeeper
from genjin.customers.copies import WantedCopy
from genjin.events import Event
from tests.support.waiting import eventually


def event(kind, time=None, *, id=None, source="api", **data):
    dated = time is not None
    return Event(id=id or secrets.token_hex(8), type=kind, time=time or now_ms(), data=data, source=source, dated=dated)


async def store(services, *events):
    return await services.get(Inbox).store(services.workspace, events)


async def take_unrouted(services):
    """What a router would do for the records."""
    inbox = services.get(Inbox)
    await services.get(RecordKeeper).take_unrouted(services.workspace)
    await inbox.routed(await inbox.collection.distinct("_id", {"workspace": services.workspace}))


async def values(services, customer, workspace=None):
    return (await whole_copy(services, customer, workspace)).customer


async def whole_copy(services, customer, workspace=None, employee=None):
    trigger = event("a.started", customerId=customer, employeeId=employee)
    wanted = WantedCopy.of(workspace or services.workspace, trigger, {"customer": {"*"}, "employee": {"*"}})
    return await services.get(CustomerValues).copy(wanted)


async def until_record(system, customer, workspace="default", **expected):
    async def reached():
        found = await values(system.services, customer, workspace)
        assert {name: found[name] for name in expected} == expected
        return found

    return await eventually(reached)


async def until_routed(system, workspace):
    waiting = {"workspace": workspace, "queue": {"$exists": True}}

    async def routed():
        return not await system.services.get(Inbox).collection.count_documents(waiting)

    await eventually(routed)


async def publish(system, workspace, name, **flow):
    flow = {"void": "never", "steps": [{"id": "wait", "delay": "3d"}]} | flow
    return await system.publish({f"{name}.yaml": json.dumps(flow, ensure_ascii=False)}, workspace)


async def operations(services, work):
    """What MongoDB's own profiler saw while `work` ran."""
    database = services.get(Mongo).database
    await database.command("profile", 0)
    await database["system.profile"].drop()
    await database.command("profile", 2)
    await work()
    await database.command("profile", 0)
    return await database["system.profile"].find().to_list()
