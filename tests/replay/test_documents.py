"""What earlier code stored in MongoDB still opens, and its waiting instance goes on."""

import json

import pytest
from bson import json_util

from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from engine.operations.submit import submit_events
from genjin.crm.jobs import job_of
from genjin.language.definition import Flow
from tests.replay.stored import DOCUMENTS, SECRET_KEY
from tests.support.system import running
from tests.support.targets import target

STORED = json_util.loads(DOCUMENTS.read_bytes())


@pytest.fixture(scope="module")
async def hook():
    async with target() as hook:
        yield hook


@pytest.fixture(scope="module")
async def system(stack, hook, tmp_path_factory):
    settings = {"secret_key": SECRET_KEY, "workspaces": {"default": {"connections": {"hook": {"base_url": hook.url}}}}}
    async with running(stack, tmp_path_factory.mktemp("stored"), workers=0, bridges=0, settings=settings) as system:
        for name, documents in STORED.items():
            await system.services.get(Mongo).database[name].insert_many(documents)
        yield system


def test_every_document_carries_its_format():
    assert all(1 <= document["format"] <= STORED_FORMAT for found in STORED.values() for document in found)


def test_a_published_flow_keeps_its_fingerprint():
    versions = STORED["automation_workflow"]
    assert [Flow.model_validate(each["algorithm"]).fingerprint() for each in versions] == [
        each["fingerprint"] for each in versions
    ]


async def test_an_instance_is_shown_with_no_worker(system):
    shown = await system.show("default:waiting:waits")
    assert (shown["status"], shown["step"], shown["ctx"]["order"]["body"]) == ("running", "wait", {"name": "张三"})
    assert shown["trace"][-1]["text"].startswith("waiting for order.paid")


async def test_what_was_sealed_opens(system):
    job = await system.record("default:requestUrl:later")
    assert job_of(system.services.get(Instances).whole_trigger(job)).arguments["url"] == "http://127.0.0.1/later"
    [entry] = STORED["genjin_ledger"]
    assert system.services.get(Ledger).open(entry["outcome"]).result["body"] == {"name": "张三"}


async def test_the_instance_resumes_and_the_flow_takes_a_new_customer(system, hook):
    # This Temporal has never heard of them, so each is given a workflow that goes on from its saved state.
    code, out, err = await system.genjin("recover", "--yes", "--json")
    assert code == 0, err
    assert json.loads(out)["relaunched"] == 2
    events = [
        {"type": "order.paid", "data": {"customerId": "waits"}},
        {"type": "order.placed", "data": {"customerId": "new"}},
    ]
    await submit_events(system.services, "default", events, source="operator")
    system.workers.append(system.process("worker", "worker"))
    await system.start(*system.workers)

    assert (await system.ended("default:waiting:waits"))["status"] == "completed"
    await system.until("default:waiting:new", step="wait")
    assert [call.query for call in hook.at("/ok")] == ["name=%E5%BC%A0%E4%B8%89"]
    assert len(hook.at("/order")) == 1
    assert "Traceback" not in system.logs()
