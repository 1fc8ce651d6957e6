"""Real workers and bridges follow edits of their workspaces, with 300 of them and under load."""

import asyncio
import uuid
from collections import Counter

import pytest
from temporalio.service import RPCError

from adapters.mongo.inbox import Inbox
from cli.sandbox.app import Sandbox
from tests.production.test_observability import scrape
from tests.support.serving import serve
from tests.support.system import free_port, running
from tests.support.waiting import eventually

TENANTS = [f"65f{number:021x}" for number in range(300)]
MOST_UNDER_WAY = 100
TWO_TEXTS = """
trigger: {on: friend.added, instanceKey: customerId, reenter: never}
void: never
steps: [{id: a, action: sendText, with: {text: 一}}, {id: b, action: sendText, with: {text: 二}}]
"""


def tenants(hook, secret):
    return {
        name: {"connections": {"shop": {"base_url": f"{hook.url}/shop", "headers": {"X-Key": f"{secret}-{name}"}}}}
        for name in TENANTS
    }


@pytest.fixture(scope="module")
async def system(stack, hook, tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("reload")
    settings = {"workspaces": tenants(hook, "first")}
    async with running(stack, folder, settings=settings, worker_arguments=("--metrics-port", str(port))) as system:
        system.worker_url = f"http://127.0.0.1:{port}"
        yield system


async def edit(system, **workspaces):
    """Returns once the worker and the bridge have both loaded it. None removes a workspace."""
    before = system.logs().count("settings.loaded")
    merged = system.written["workspaces"] | workspaces
    system.written["workspaces"] = {name: table for name, table in merged.items() if table is not None}
    system.write_settings()
    await eventually(lambda: system.logs().count("settings.loaded") == before + 2)


@pytest.mark.parametrize(("refusal", "target_first"), [(401, True), (403, True), (401, False)])
async def test_a_secret_is_rotated_under_load_and_no_job_fails(system, hook, refusal, target_first):
    await edit(system, **tenants(hook, old := uuid.uuid4().hex))
    queue, new, answers = uuid.uuid4().hex, uuid.uuid4().hex, Counter()
    results, accepted, sent = await system.collect(queue), old, 0

    def shop(call):
        status = 200 if call.headers["x-key"] == f"{accepted}-{call.query.removeprefix('tenant=')}" else refusal
        answers[status] += 1
        return status

    async def load():
        nonlocal sent
        while True:
            tenant = TENANTS[sent * 7 % len(TENANTS)]
            data = {"wsId": tenant, "connection": "shop", "params": {"tenant": tenant}, "retry": {"attempts": 1}}
            await system.enqueue(
                {"type": "requestUrl", "data": data | {"resultHandler": {"event": "e", "queue": queue}}}
            )
            sent += 1
            if enough.is_set():
                return
            await asyncio.sleep(0.02)
            # A busy machine would otherwise be left with a backlog that outlasts the test.
            while sent - len(results) > MOST_UNDER_WAY and not enough.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    hook.answer("/shop", shop)
    enough, loading = asyncio.Event(), asyncio.create_task(load())
    await eventually(lambda: answers[200] > 20)
    if target_first:
        accepted = new
    else:
        await edit(system, **tenants(hook, new))
    await eventually(lambda: answers[refusal] > 50)
    accepted = new
    if target_first:
        await edit(system, **tenants(hook, new))
    enough.set()
    await loading

    await eventually(lambda: len(results) >= sent, timeout=90)
    assert [result["data"]["error"] for result in results if result["data"]["isError"]] == []
    assert answers[200] == sent


async def test_a_broken_edit_shows_in_each_process_until_it_is_mended(system, hook):
    async def refused_is(value):
        found = [await scrape(system, url) for url in (system.worker_url, system.bridge_url)]
        return [each["genjin_settings_refused",] for each in found] == [value, value]

    assert await refused_is(0)
    file = system.folder / "genjin.toml"
    file.write_text(file.read_text()[:5000])
    await eventually(lambda: refused_is(1))
    hook.answer("/shop", 200)
    await system.enqueue({"type": "requestUrl", "id": "kept", "data": {"wsId": TENANTS[-1], "connection": "shop"}})
    assert (await system.ended(f"{TENANTS[-1]}:requestUrl:kept"))["status"] == "completed"
    system.write_settings()
    await eventually(lambda: refused_is(0))


async def test_a_sweeps_schedule_is_made_changed_and_deleted(system):
    schedule = (await system.temporal()).get_schedule_handle("genjin:sweep:swept")

    async def repeats_every(hours):
        try:
            return (await schedule.describe()).schedule.spec.intervals[0].every.total_seconds() == (hours or 0) * 3600
        except RPCError:
            return hours is None

    for hours in (2, 3, None):
        await edit(system, swept=hours and {"archive": {"move_group_id": "g", "every": f"{hours}h"}})
        await eventually(lambda hours=hours: repeats_every(hours))


async def test_a_new_wecom_app_has_its_accounts_read_and_handed_over_takes_callbacks_and_keeps_a_new_cap(system):
    sandbox, inbox = Sandbox(), system.services.get(Inbox).collection

    async def is_held_by_the_cap():
        return "room under the message cap" in str(await system.show("late:twice:c1"))

    async with serve(sandbox) as url:
        await sandbox.kf_write("early", "在吗")
        app = sandbox.settings(url) | {"kf_accounts": ["wk1"], "hand_over_after": "300ms"}
        await edit(system, late={"wecom": app})
        await eventually(lambda: inbox.find_one({"workspace": "late", "type": "customer.replied"}))
        await eventually(lambda: sandbox.calls("kf/service_state/trans"))
        sandbox.configure(callback_url=f"{system.bridge_url}/wecom/late")
        await system.publish({"twice.yaml": TWO_TEXTS}, "late")
        await edit(system, late={"wecom": app, "message_cap": {"count": 1, "per": "1d"}})
        await sandbox.add_customer("li", "c1")
        await eventually(is_held_by_the_cap)
        await edit(system, late=None)
        assert (await system.http.post(f"{system.bridge_url}/wecom/late")).status_code == 404
    await sandbox.close()


async def test_a_gateways_callback_secret_changes(system):
    async def statuses():
        urls = [f"{system.bridge_url}/gateway/gated/{letter * 16}" for letter in "ab"]
        return [(await system.http.post(url, json={"data": []})).status_code for url in urls]

    for letter, expected in (("a", [200, 404]), ("b", [404, 200])):
        gateway = {"url": system.bridge_url, "token": "t", "callback_secret": letter * 16, "accounts": {"li": "g"}}
        await edit(system, gated={"gateway": gateway})
        assert await statuses() == expected
