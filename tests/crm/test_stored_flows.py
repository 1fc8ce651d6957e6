"""Release 0.1.0 passed over some arguments of a call. What it stored runs as before, and anything new is refused."""

import json
import uuid

import pytest

from activities.actions.request_url import ACTION
from adapters.mongo.catalog import Catalog
from adapters.mongo.instances import Instances
from adapters.mongo.record import Record
from genjin.check import load_flows
from genjin.errors import PermanentError
from genjin.events import Event
from genjin.language.definition import Definition, Flow
from genjin.language.problems import InvalidFile
from tests.crm.harness import WS

TRIGGER = {"on": "a.b", "instanceKey": "id", "reenter": "never"}
PASSED_OVER = [
    {"bodyType": "json"},
    {"method": "head", "bodyType": "multipart"},
    {"expectType": "image/*"},
    {"expectType": "image/*", "isFileResponse": False},
]


def flow_with(arguments, name="calling"):
    step = {"id": "call", "action": "requestUrl", "with": arguments}
    return {"flow": name, "version": 1, "trigger": TRIGGER, "void": "never", "steps": [step]}


def problems(**arguments):
    try:
        load_flows({"calling.yaml": json.dumps(flow_with({"url": "https://a.example"} | arguments))}, others={})
    except InvalidFile as error:
        return str(error)
    return ""


async def run_stored(crm, arguments, stored_format):
    """The flow is a called one, below a main flow that was published today."""
    ref, catalog = uuid.uuid4().hex[:20], crm.services.get(Catalog)
    main, called = Flow.model_validate(flow_with({"url": "x"}, "main")), Flow.model_validate(flow_with(arguments))
    for flow in (main, called):
        await catalog.add_version(WS, flow, "", "tester")
    await catalog.collection.update_one({"name": called.name}, {"$set": {"format": stored_format}})
    definition, trigger = (
        Definition(flow=main, subflows={called.name: called}),
        Event(id="1", type="a.b", time=0, data={}),
    )
    await crm.services.get(Instances).create(
        Record.new(WS, ref, ref, definition, trigger, lane="live", zone="UTC", now=0)
    )
    return await crm.run(ACTION, arguments, in_flow=True, key=f"{ref}-1")


@pytest.mark.parametrize("given", [*PASSED_OVER, {"method": "DELETE", "bodyType": "json"}])
async def test_a_flow_that_the_first_release_published_runs_as_before(crm, hook, given):
    assert (await run_stored(crm, {"url": hook.url, "params": {"id": 5}} | given, 1))["status"] == 200
    assert (hook.calls[0].query, hook.calls[0].body) == ("id=5", b"")


async def test_a_delete_in_a_later_flow_has_its_body(crm, hook):
    await run_stored(crm, {"url": hook.url, "method": "DELETE", "bodyType": "json", "params": {"id": 5}}, 2)
    assert (hook.calls[0].query, hook.calls[0].json) == ("", {"id": 5})


@pytest.mark.parametrize("given", PASSED_OVER)
async def test_the_checker_a_new_job_and_a_later_flow_refuse_them(crm, hook, given):
    name = "bodyType" if "bodyType" in given else "expectType"
    assert name in problems(**given, timeout="${{ trigger.timeout }}")
    assert name in (await crm.error(ACTION, {"url": hook.url} | given)).message
    with pytest.raises(PermanentError, match=name):
        await run_stored(crm, {"url": hook.url} | given, 2)
    assert not hook.calls
