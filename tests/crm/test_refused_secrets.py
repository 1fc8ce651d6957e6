"""A call whose connection's secret is refused waits for a while, in case that secret is being changed."""

import asyncio

import pytest
from starlette.responses import RedirectResponse, Response

from activities.actions import authorized_request_url, request_url
from adapters.settings import WorkspaceSettings
from genjin.machine.outcomes import NotYet
from tests.crm.harness import WS, bench_with
from tests.support.oauth import OAuthServer

ACTION, SHOP = request_url.ACTION, {"connection": "shop", "method": "POST"}


def connect(bench, **shop):
    workspaces = {WS: WorkspaceSettings(connections={"shop": shop})}
    bench.services.settings = bench.services.settings.model_copy(update={"workspaces": workspaces})


@pytest.fixture
async def bench(hook):
    async with bench_with() as bench:
        connect(bench, base_url=hook.url, headers={"X-Key": "old"})
        yield bench


@pytest.mark.parametrize("status", [401, 403])
async def test_after_the_grace_the_refusal_is_final_and_has_its_body(bench, hook, status):
    hook.answer("/", Response("wrong key", status))
    connect(bench, base_url=f"{hook.url}?key=old", rotation_grace="200ms")
    for _ in ("at first", "after a redrive"):
        waiting = await bench.outcome(ACTION, SHOP, key="k")
        assert 0 < waiting.after_ms <= 200
        await asyncio.sleep(0.21)
        assert (await bench.error(ACTION, SHOP, key="k")).response["body"] == "wrong key"


async def test_a_403_is_final_once_the_same_secret_has_worked_for_another_call(bench, hook):
    hook.answer("/", 403, 403, 200, 403)
    for _ in range(2):
        assert isinstance(await bench.outcome(ACTION, SHOP, key="k"), NotYet)
    await asyncio.sleep(0.002)
    await bench.run(ACTION, SHOP)
    assert (await bench.error(ACTION, SHOP, key="k")).code == "http_403"


async def test_a_slow_success_from_before_the_switch_does_not_make_a_403_final(bench, hook):
    async def slowly(call):
        hook.answer("/", 403)
        assert isinstance(await bench.outcome(ACTION, SHOP, key="k"), NotYet)
        await asyncio.sleep(0.01)
        return 200

    hook.answer("/", slowly)
    await bench.run(ACTION, SHOP)
    assert isinstance(await bench.outcome(ACTION, SHOP, key="k"), NotYet)


async def test_a_refusal_that_no_new_secret_could_mend_is_final_at_once(bench, hook, elsewhere):
    hook.answer("/", 401)
    hook.answer("/acted", RedirectResponse("/", 303))
    elsewhere.answer("/", 401)
    for given in ({"url": hook.url}, SHOP | {"url": elsewhere.url}, SHOP | {"url": "/acted"}):
        assert (await bench.error(ACTION, given)).code == "http_401"
    for shop in ({}, {"headers": {"X-Key": "old"}, "rotation_grace": "0s"}):
        connect(bench, base_url=hook.url, **shop)
        assert (await bench.error(ACTION, SHOP)).code == "http_401"


async def test_a_service_accounts_key_is_waited_for_and_its_403_is_not(crm, hook):
    google, action, given = OAuthServer(hook), authorized_request_url.ACTION, SHOP | {"url": "/api"}
    connect(crm, base_url=hook.url, service_account=google.key_file("deleted"))
    assert (await crm.outcome(action, given, key="k")).code == "invalid_grant"
    connect(crm, base_url=hook.url, service_account=google.key_file())
    assert (await crm.run(action, given, key="k"))["status"] == 200
    hook.answer("/api", 403)
    assert (await crm.error(action, given)).code == "http_403"
