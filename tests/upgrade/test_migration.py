"""The migration from format 1 to format 2, on documents that release 0.1.0 stored. `record.py` says what they are."""

import asyncio

import pytest
from bson import json_util

from adapters.mongo.catalog import Catalog
from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.mongo.indexes import make_indexes
from adapters.mongo.instances import Instances
from adapters.mongo.job_endings import JobEndings
from adapters.mongo.locks import Locks
from adapters.services import Services
from adapters.settings import Settings
from engine.runtime.migration import migrate
from engine.runtime.task_migration import adopt_tasks
from genjin.events import Event
from genjin.matching import event_match_keys
from tests.crm.harness import own_database
from tests.replay.stored import SECRET_KEY
from tests.upgrade.release import FORMAT_1

STORED = json_util.loads(FORMAT_1.read_bytes())


async def as_a_worker_starts(services):
    await migrate(services)
    await adopt_tasks(services)


@pytest.fixture(scope="module", params=[1, 3], ids=["one worker", "three at once"])
async def services(request, mongo_url):
    async with Services(Settings(mongo_url=own_database(mongo_url), secret_key=SECRET_KEY)) as services:
        for name, documents in STORED.items():
            await services.get(Mongo).database[name].insert_many(documents)
        await make_indexes(services)
        await asyncio.gather(*(as_a_worker_starts(services) for _ in range(request.param)))
        yield services


async def documents(services, name, **query):
    return await services.get(Mongo).own(name).find(query).sort("_id").to_list()


async def record(services, instance):
    return await services.get(Instances).latest(f"default:{instance}", None)


async def test_every_record_is_migrated_and_keeps_its_state(services):
    assert {each["format"] for each in STORED["genjin_instances"]} == {1}
    migrated = {each["_id"]: each for each in await documents(services, "instances")}
    for before in STORED["genjin_instances"]:
        kept = before.keys() - {"format", "listens", "lock", "employee"}
        after = migrated[before["_id"]]
        assert after["format"] == STORED_FORMAT
        assert {name: after[name] for name in kept} == {name: before[name] for name in kept}


async def test_it_is_safe_to_repeat(services):
    names = ("instances", "workspaces", "ledger", "locks", "tasks")
    before = [await documents(services, name) for name in names]
    await as_a_worker_starts(services)
    assert [await documents(services, name) for name in names] == before


@pytest.mark.parametrize("customer", ["alone", "cancelled"])
async def test_an_entry_is_found_under_any_spelling_of_its_employee(services, customer):
    caseless = f"default:follow:wangwu:{customer}"
    found = await services.get(Instances).latest(f"default:follow:WANGWU:{customer}", caseless)
    assert (found.id, found.employee) == (f"default:follow:WangWu:{customer}", "wangwu")


async def test_a_live_instance_hears_its_employee_under_any_spelling(services):
    left = Event(id="1", type="employee.left", time=0, data={"employeeId": "WANGWU"})
    [before] = [each for each in STORED["genjin_instances"] if each["id"] == "default:follow:WangWu:alone"]
    keys, listens = set(event_match_keys("default", left)), (await record(services, "follow:WangWu:alone")).listens
    assert not keys & set(before["listens"])
    assert keys & set(listens)
    assert set(before["listens"]) <= set(listens), "events that the release stored are under the old keys"


async def test_two_spellings_that_both_entered_both_stay(services):
    twins = await documents(services, "instances", caselessId="default:follow:liming:twice", status="running")
    assert sorted(each["id"] for each in twins) == ["default:follow:LiMing:twice", "default:follow:liming:twice"]


async def test_a_lock_moves_to_the_lower_case_name_unless_another_instance_holds_that(services):
    expected = {"alone": "wangwu", "lower": "liming", "mixed": "LiMing"}
    for customer, subject in expected.items():
        holder = await record(services, f"exclusive:{customer}")
        assert holder.lock == f"default:group:{subject}"
        assert (await services.get(Locks).get(holder.lock)).holder == holder.ref


async def test_an_instance_is_found_at_each_of_its_branches(services):
    [forked] = await documents(services, "instances", flow="forked")
    assert {forked["step"], *forked["alsoAt"]} == {"both", "first", "second"}


async def test_only_the_version_that_was_rolled_back_is_marked(services):
    versions = await services.get(Catalog).versions("default", "task")
    assert [bool(each.get("rolledBack")) for each in versions] == [False, False, True]
    assert (await services.get(Catalog).of("default")).flows["task"].version == 2


async def test_a_job_that_had_failed_owes_no_result(services):
    assert (await record(services, "requestUrl:failed")).status == "failed"
    assert await services.get(JobEndings).due(10) == []


@pytest.mark.parametrize(("customer", "state"), [("unsent", "open"), ("under-way", "called")])
async def test_a_task_that_was_made_is_watched_and_one_that_may_have_been_is_searched_for(services, customer, state):
    [entry] = await documents(services, "ledger", **{"member.recipient": customer})
    [task] = await documents(services, "tasks", _id=entry["task"])
    assert (task["state"], bool(task.get("msgid"))) == (state, state == "open")
    assert len(await documents(services, "tasks")) == 2
