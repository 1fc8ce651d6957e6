import asyncio
import json

import pytest
from starlette.responses import RedirectResponse

from activities.actions.authorized_request_url import ACTION
from adapters.mongo.connection import Mongo
from genjin.actions.http import DIALOGFLOW_SCOPE
from genjin.errors import PermanentError, RetryableError
from tests.crm.harness import WS, bench_with
from tests.support.oauth import OAuthServer

SHEETS = "https://www.googleapis.com/auth/spreadsheets"


@pytest.fixture
def google(hook):
    return OAuthServer(hook)


def inline(google, **more):
    return {"url": google.api_url, "credentials": google.key_file(), **more}


async def test_many_callers_share_one_token_for_dialogflow(crm, google):
    results = await asyncio.gather(*(crm.run(ACTION, inline(google)) for _ in range(10)))
    assert [result["body"] for result in results] == [{"scope": DIALOGFLOW_SCOPE}] * 10
    assert len(google.granted) == 1


async def test_a_token_survives_a_restart_and_is_stored_sealed(crm, crm_url, google, hook):
    await crm.run(ACTION, inline(google))
    async with bench_with(mongo_url=crm_url) as restarted:
        await restarted.run(ACTION, inline(google))
    assert len(google.granted) == 1
    [stored] = await crm.services.get(Mongo).own("tokens").find().to_list()
    assert "ya29" not in str(stored)


async def test_a_401_replaces_the_token_and_repeats_the_call_under_the_same_key(crm, google, hook):
    await crm.run(ACTION, inline(google))
    google.revoke_all()
    assert (await crm.run(ACTION, inline(google), key="k"))["status"] == 200
    assert len(google.granted) == 2
    assert [call.headers["idempotency-key"] for call in hook.at("/api")[1:]] == ["k", "k"]


async def test_a_second_401_is_permanent(crm, google, hook):
    hook.answer("/api", 401)
    assert (await crm.error(ACTION, inline(google))).code == "http_401"
    assert len(hook.at("/api")) == 2


async def test_scopes_are_a_parameter_and_each_set_has_its_own_token(crm, google):
    await crm.run(ACTION, inline(google))
    assert (await crm.run(ACTION, inline(google, scopes=SHEETS)))["body"] == {"scope": SHEETS}
    assert (await crm.error(ACTION, inline(google, scopes=["made-up"]))).code == "invalid_scope"


async def test_another_key_cannot_borrow_an_accounts_cached_token(crm, google):
    await crm.run(ACTION, inline(google))
    assert (await crm.error(ACTION, inline(google, credentials=google.key_file("other")))).code == "invalid_grant"


async def test_a_broken_key_is_named_and_not_quoted(crm, google):
    error = await crm.error(ACTION, inline(google, credentials=google.key_file() | {"private_key": "s3cret"}))
    assert "private_key" in error.message
    assert "s3cret" not in error.message


@pytest.mark.parametrize(
    ("answer", "kind"), [(503, RetryableError), (403, PermanentError), ({"access_token": "a\r\nb"}, PermanentError)]
)
async def test_trouble_at_the_token_endpoint_makes_no_call(crm, google, hook, answer, kind):
    hook.answer("/token", answer)
    await crm.error(ACTION, inline(google), kind)
    assert not hook.at("/api")


async def test_neither_the_assertion_nor_the_token_follows_a_redirect_elsewhere(crm, google, hook, elsewhere):
    hook.answer("/token", RedirectResponse(elsewhere.url), google.grant)
    assert (await crm.error(ACTION, inline(google))).code == "http_307"
    hook.answer("/api", RedirectResponse(elsewhere.url))
    await crm.run(ACTION, inline(google))
    assert ["authorization" in call.headers for call in elsewhere.calls] == [False]


async def test_a_connections_token_goes_to_its_base_url_only(crm_url, google, hook, elsewhere, tmp_path):
    (tmp_path / "key.json").write_text(json.dumps(google.key_file()))
    account = {"service_account": str(tmp_path / "key.json")}
    connections = {"bot": account | {"base_url": hook.url}, "google": account}
    async with bench_with(mongo_url=crm_url, workspaces={WS: {"connections": connections}}) as crm:
        assert (await crm.run(ACTION, {"connection": "bot", "url": "/api"}))["status"] == 200
        for name in connections:
            assert (await crm.error(ACTION, {"connection": name, "url": elsewhere.url})).code == "wrong_origin"
    assert not elsewhere.calls
