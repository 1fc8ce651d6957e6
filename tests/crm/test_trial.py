"""The migration guide's trial cannot reach production."""

import json
import re
import tomllib
import uuid
from pathlib import Path

import aio_pika
import pytest

from activities.actions import create_object, publish_chained, report_result, request_url
from adapters.http.client import HttpClient
from adapters.http.request import Request, read_url
from adapters.wecom.client import WeComClient
from genjin.errors import PermanentError
from tests.crm.harness import bench_with

GUIDE = (Path(__file__).parents[2] / "docs" / "crm" / "crm-migration.md").read_text(encoding="utf-8")
TRIAL = tomllib.loads(re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1])
ERROR = {"kind": "permanent", "code": "c", "message": "m"}


@pytest.fixture
def trial(schema):
    return lambda **settings: bench_with(schema, **{"queue": TRIAL["queue"]} | settings)


async def test_chains_and_results_go_to_the_trials_own_queues(trial, amqp_url, crm_url):
    real = f"automation-{uuid.uuid4().hex}"
    message = {
        "type": "requestUrl",
        "data": {"resultHandler": {"event": "done", "queue": real}},
        "chained": [{"queue": real, "action": "createObject"}],
    }
    async with await aio_pika.connect(amqp_url) as connection, trial(amqp_url=amqp_url, mongo_url=crm_url) as bench:
        channel = await connection.channel()
        production = await channel.declare_queue(real, durable=True)
        call = bench.call("requestUrl", message=message)
        await report_result.ACTION.perform(report_result.ACTION.contract.read({"error": ERROR}, {}), call)
        await publish_chained.ACTION.perform(publish_chained.ACTION.contract.read({}, {}), call)
        assert await production.get(fail=False) is None
        own = await channel.declare_queue(f"trial.{real}", passive=True)
        type_key = bench.schema.key("envelope", "type")
        assert [json.loads((await own.get(no_ack=True)).body)[type_key] for _ in range(2)] == ["done", "createObject"]


async def test_a_host_on_another_machine_is_refused_even_if_it_is_allowed(trial):
    async def lookup(host):
        return ["10.0.0.5"]

    async with trial(http={"allow": ["crm.test", "10.0.0.0/8"]}) as bench:
        guard = bench.services.get(HttpClient).guard
        guard.lookup = lookup
        with pytest.raises(PermanentError, match="a trial calls only this machine"):
            await guard.permitted("crm.test")


async def test_a_stand_in_on_this_machine_is_called_and_calls_to_wecom_are_guarded_too(trial, hook):
    async with trial(http=TRIAL["http"]) as bench:
        assert (await bench.run(request_url.ACTION, {"url": hook.url}))["status"] == 200
    async with trial(http={}) as bench:
        request = Request(method="GET", url=read_url(hook.url, "url"))
        with pytest.raises(PermanentError, match=r"http\.allow"):
            await bench.services.get(WeComClient).ask(request, peer="WeCom", repeatable=True)


async def test_only_a_copy_of_the_database_is_used(trial, crm_url):
    async with trial(mongo_url=crm_url) as bench:
        assert (await bench.error(create_object.ACTION, {"model": "lead"})).code == "trial"
    async with trial(mongo_url=crm_url, crm=TRIAL["crm"]) as bench:
        assert await bench.read("leads", (await bench.run(create_object.ACTION, {"model": "lead"}))["id"])
