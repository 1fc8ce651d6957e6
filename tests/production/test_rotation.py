"""Rotating `secret_key`, until the old key is gone."""

import json
from pathlib import Path

import bson
from starlette.responses import Response

from adapters.mongo.connection import Mongo
from adapters.mongo.filters import LetterFilter
from adapters.mongo.ledger import Ledger
from adapters.sealing import Sealer
from adapters.services import Services
from adapters.settings import load_settings
from cli.sandbox.app import Sandbox
from engine.operations.dead_letters import dead_letter_body, list_dead_letters, redrive
from engine.operations.reseal import SEALED_FIELDS, reseal
from genjin.crm.jobs import step_key
from tests.support.serving import serve
from tests.support.system import running
from tests.support.waiting import eventually

NEW_KEY = "the key that takes its place"
FLOW = """
trigger: {on: friend.added, instanceKey: customerId, reenter: never}
void: [{on: friend.removed}]
steps:
  - {id: welcome, action: sendWelcome, with: {text: 你好}}
  - {id: first, action: sendText, with: {text: 一}, await: confirmed, timeout: 300ms, onTimeout: second}
  - {id: second, action: sendText, with: {text: 二}, await: confirmed, timeout: 1d}
"""


async def sealed_places(system):
    """Every value under the system's first key, found by its header rather than by any list of fields."""
    header, database = system.services.get(Sealer).seal(b"")[:5], system.services.get(Mongo).database
    return {
        (name.removeprefix("genjin_"), field)
        for name in await database.list_collection_names()
        async for document in database[name].find()
        for field, value in document.items()
        if header in bson.encode({field: value})
    }


def with_keys(system, key, *previous):
    system.written |= {"secret_key": key, "previous_secret_keys": previous}
    system.write_settings()
    return Services(load_settings(system.folder))


def test_whoever_seals_a_new_field_adds_it_to_reseal_and_to_the_test_below():
    root = Path(__file__).parents[2]
    files = [path for layer in ("adapters", "activities", "engine", "bridge") for path in (root / layer).rglob("*.py")]
    sealing = {path.stem: count for path in files if (count := path.read_bytes().count(b".seal("))}
    assert sealing == {
        "inbox": 1,
        "jobs": 2,
        "kf_accounts": 1,
        "ledger": 4,
        "reseal": 1,
        "task_members": 3,
        "token_cache": 1,
    }


async def test_after_a_reseal_everything_goes_on_without_the_old_key(stack, hook, tmp_path):
    sandbox = Sandbox()
    async with (
        serve(sandbox) as url,
        running(stack, tmp_path, settings={"workspaces": {"default": {"wecom": sandbox.settings(url)}}}) as system,
    ):
        sandbox.configure(callback_url=f"{system.bridge_url}/wecom/default")
        await system.publish({"rotated.yaml": FLOW})
        await sandbox.add_customer("li", "c1")
        await sandbox.kf_write("c2", "在吗")
        hook.answer("/rotated", Response("no such order", 404), 200)
        await system.enqueue({"type": "requestUrl", "id": "j", "data": {"url": f"{hook.url}/rotated"}})
        await system.enqueue(b"not JSON")
        await system.ended("default:requestUrl:j")

        async def each_field_is_in_use():
            assert await sealed_places(system) == {(n, f) for n, fields in SEALED_FIELDS.items() for f in fields}
            return len(sandbox.tasks("c1")) == 2

        await eventually(each_field_is_in_use)
        await system.stop(*system.workers)
        old_key = system.written["secret_key"]

        async with with_keys(system, NEW_KEY) as dropped_too_soon:
            lost = await reseal(dropped_too_soon)
        async with with_keys(system, NEW_KEY, old_key) as both:
            counted = await reseal(both, dry_run=True)
        assert (lost.resealed, counted.resealed, counted.remaining) == (0, 0, lost.unreadable)

        code, out, err = await system.genjin("reseal", "--json")
        assert (code, json.loads(out)) == (0, {"resealed": lost.unreadable, "remaining": 0, "unreadable": 0}), err
        assert await sealed_places(system) == set()

        async with with_keys(system, NEW_KEY) as services:
            key = step_key((await system.record("default:requestUrl:j")).ref, "requestUrl", "requestUrl")
            failed = services.get(Ledger).open((await services.get(Ledger).get(key)).outcome)
            assert failed.response["body"] == "no such order"
            await system.start(*system.workers)
            await sandbox.remove_customer("li", "c1")
            await redrive(services, "default", LetterFilter(kind="job"), by="tester", dry_run=False)
            [letter] = (await list_dead_letters(services, "default", LetterFilter(kind="message"))).to_json()["items"]
            assert await dead_letter_body(services, "default", letter["id"], by="tester") == b"not JSON"
        assert (await system.ended("default:rotated:c1"))["status"] == "voided"
        assert [task["status"] for task in sandbox.tasks("c1")] == ["cancelled", "cancelled"]
        await system.until("default:requestUrl:j", status="completed")
        assert len(sandbox.calls("gettoken")) == 1
    await sandbox.close()
