"""What a lookup costs does not depend on how much else is stored."""

from functools import partial

from adapters.mongo.catalog import Catalog
from adapters.mongo.connection import Mongo
from adapters.mongo.filters import InstanceFilter
from adapters.mongo.indexes import make_indexes
from adapters.mongo.instances import Instances
from adapters.services import Services
from engine.reports.flows import list_flows
from engine.reports.instances import list_instances, show_instance
from engine.reports.why import why
from tests.engine.flows import go, ping, publish, stop
from tests.insight.filling import copy_customers, seed
from tests.insight.profiling import examined

_COMMON, _RARE = [seed(1), seed(2)], seed(3)
_LATER = 4_000_000_000_000
_FILTERS = [
    {},
    {"flow": "common"},
    {"flow": "rare"},
    {"flow": "common", "version": 2},
    {"flow": "common", "status": "failed"},
    {"version": 2},
    {"status": "running"},
    {"status": "completed"},
    {"step": "wait"},
    {"step": "only"},
    {"step": "wait", "status": "running"},
    {"customer": _RARE},
    {"customer": "talkative"},
    {"since": _LATER},
    {"until": _LATER},
    {"flow": "common", "since": _LATER},
    {"jobs": True},
    {"unknown": True},
]


async def test_why_list_and_show_examine_no_more_as_instances_pile_up(system):
    await publish(system, "common", {"id": "wait", "delay": "3d"})
    await system.send_all([go("common", customer) for customer in _COMMON])
    for customer in _COMMON:
        await system.until(f"default:common:{customer}", step="wait")
    await publish(system, "common", ping("only"))
    await publish(system, "rare", ping("only"))
    await system.send_all([go("common", seed(2)), stop("common", seed(2)), go("common", _RARE), go("rare", _RARE)])
    await system.ended(f"default:rare:{_RARE}")
    await system.until(f"default:common:{seed(2)}", status="voided")
    await system.ended(f"default:common:{_RARE}")

    # A database with no worker on it, so that the profiler sees the lookups alone.
    url = system.written["mongo_url"].replace(system.name, f"{system.name}_quiet")
    settings = system.settings.model_copy(update={"mongo_url": type(system.settings.mongo_url)(url)})
    async with Services(settings) as services:
        await make_indexes(services)
        for name in ("instances", "inbox", "verdicts"):
            real = system.services.get(Mongo).own(name).find({"customer": {"$in": [*_COMMON, _RARE]}})
            await services.get(Mongo).own(name).insert_many(await real.to_list(None))
        flows = await system.services.get(Catalog).collection.find().to_list()
        await services.get(Catalog).collection.insert_many(flows)
        # The rare ones come last, where a scan in order of start would find them latest.
        await services.get(Instances).collection.update_many({"customer": _RARE}, {"$set": {"createdAt": _LATER}})
        lookups = {
            f"list {wanted}": partial(list_instances, services, "default", InstanceFilter(**wanted), limit=5)
            for wanted in _FILTERS
        }
        lookups |= {f"why {who}": partial(why, services, "default", who, limit=5) for who in (_RARE, "talkative", "x")}
        lookups["show"] = partial(show_instance, services, "default", f"default:rare:{_RARE}")
        costs = []
        for times in (20, 300):
            await copy_customers(services, _COMMON, times)
            await copy_customers(services, _COMMON, times, as_customer="talkative")
            costs.append({name: await examined(services, lookup) for name, lookup in lookups.items()})
        counting = await examined(services, partial(list_flows, services, "default"), ["docsExamined"])
    few, many = costs
    assert {name: (few[name], cost) for name, cost in many.items() if cost > few[name] + 10} == {}
    assert counting == 0
