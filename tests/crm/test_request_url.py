import asyncio
import gzip
import logging
import time
from email.utils import formatdate

import pytest
from starlette.responses import RedirectResponse, Response

from activities.actions.request_url import ACTION
from adapters.http.reply import retry_after
from genjin.errors import PermanentError, RetryableError
from genjin.machine.outcomes import Accepted, NotYet
from tests.crm.harness import OTHER_WS, WS, bench_with, raw_server
from tests.support.waiting import eventually

BIG_ID = 7615917337495251231


async def test_a_post_sends_its_params_as_json_and_keeps_every_digit(web, hook):
    hook.answer("/a", lambda call: call.json)
    given = {"url": f"{hook.url}/a?k=s3cret", "method": "post", "params": {"a": 1, "b": "旧"}}
    outcome = await web.outcome(ACTION, given | {"paramsRaw": f'{{"b": "新", "id": {BIG_ID}}}'}, key="k1")
    assert outcome.result["body"] == {"a": 1, "b": "新", "id": BIG_ID}
    assert outcome.summary == {"method": "POST", "host": "127.0.0.1", "status": 200}
    assert hook.calls[0].headers["idempotency-key"] == "k1"


async def test_raw_params_may_be_a_whole_json_body(web, hook):
    await web.run(ACTION, {"url": hook.url, "method": "PUT", "paramsRaw": "[1, 2]"})
    assert hook.calls[0].json == [1, 2]


@pytest.mark.parametrize(
    ("params", "added"),
    [({}, ""), ({"b": 2.0, "c": ["x y", True], "d": {"e": "&="}}, "&b=2&c=x%20y&c=true&d%5Be%5D=%26%3D")],
)
async def test_params_are_appended_to_the_urls_own_query(web, hook, params, added):
    await web.run(ACTION, {"url": f"{hook.url}/q?access_token=T%2f+a&flag#part", "params": params})
    assert hook.calls[0].query == "access_token=T%2f+a&flag" + added


@pytest.mark.parametrize(
    "asked", [{"bodyType": "form"}, {"headers": {"content-type": "application/x-www-form-urlencoded"}}]
)
async def test_a_form_is_asked_for_by_body_type_or_by_header(web, hook, asked):
    await web.run(ACTION, {"url": hook.url, "method": "POST", "params": {"name": "李&王"}} | asked)
    assert hook.calls[0].form == {"name": "李&王"}


@pytest.mark.parametrize(
    ("given", "query", "body"),
    [
        ({"params": {"id": 1}}, "id=1", b""),
        ({"params": {"id": 1}, "bodyType": "json"}, "", b'{"id":1}'),
        ({"params": {"id": 1}, "bodyType": "form"}, "", b"id=1"),
        ({"paramsRaw": "[1, 2]"}, "", b"[1,2]"),
    ],
)
async def test_a_delete_has_a_body_when_it_is_asked_for(web, hook, given, query, body):
    await web.run(ACTION, {"url": hook.url, "method": "DELETE"} | given)
    assert (hook.calls[0].query, hook.calls[0].body) == (query, body)


@pytest.mark.parametrize(
    ("label", "encoding"), [("text/xml", "utf-8"), ("application/xml; charset=GBK", "gbk"), (None, "utf-8")]
)
async def test_a_raw_body_is_sent_as_it_is_and_params_go_in_the_query(web, hook, label, encoding):
    xml = "<order>\r\n  <name>张三 &amp; 李四</name>\n</order>"
    given = {"url": hook.url, "method": "POST", "body": xml, "params": {"v": 2}, "headers": {"content-type": label}}
    await web.run(ACTION, given)
    [call] = hook.calls
    assert (call.body, call.query) == (xml.encode(encoding), "v=2")
    assert call.headers.getlist("content-type") == [label or "text/plain; charset=utf-8"]


async def test_a_hand_set_length_is_replaced(web, hook):
    await web.run(ACTION, {"url": hook.url, "method": "POST", "params": {"a": 1}, "headers": {"Content-Length": 1}})
    assert hook.calls[0].json == {"a": 1}


@pytest.mark.parametrize(
    ("reply", "body"),
    [
        (Response(status_code=201, media_type="application/json"), None),
        (Response(status_code=204, media_type="application/json"), None),
        (Response(b"{oops", media_type="application/json"), "{oops"),
        (Response("你好".encode("gbk"), media_type="text/plain; charset=gbk"), "你好"),
        (Response(gzip.compress(b"[1]"), headers={"content-encoding": "gzip"}, media_type="application/json"), [1]),
    ],
)
async def test_a_success_is_a_success_whatever_its_body(web, hook, reply, body):
    hook.answer("/", reply)
    assert (await web.run(ACTION, {"url": hook.url}))["body"] == body


@pytest.mark.parametrize(
    ("status", "kind"),
    [(400, PermanentError), (404, PermanentError), (408, RetryableError), (429, RetryableError), (502, RetryableError)],
)
async def test_a_status_decides_whether_to_retry_and_the_error_holds_no_secret(web, hook, caplog, status, kind):
    caplog.set_level(logging.INFO)
    hook.answer("/s3cret", Response(b"s3cret", status, {"retry-after": "2"}))
    error = await web.error(ACTION, {"url": f"{hook.url}/s3cret?k=s3cret"}, kind)
    assert (error.code, error.retry_after_ms) == (f"http_{status}", 2000 if kind is RetryableError else None)
    logged = [record.getMessage() for record in caplog.records if not record.name.startswith("uvicorn")]
    assert "s3cret" not in error.message + str(logged)


@pytest.mark.parametrize(
    ("header", "wait"),
    [("0.493", 493), ("1e999", 3_600_000), ("Wed, 21 Oct 9999 07:28:00 GMT", 3_600_000)]
    + [(junk, None) for junk in ("", "soon", "-5", "nan", "1 Jan 99999 00:00 GMT", "Wed, 21 Oct 2015 07:28:00 GMT")],
)
def test_retry_after_is_bounded_and_junk_is_ignored(header, wait):
    assert retry_after(header) == wait


def test_retry_after_may_be_a_date():
    assert 500_000 < retry_after(formatdate(time.time() + 600, usegmt=True)) <= 600_000


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"url": "file:///s3cret"}, "url"),
        ({"url": "s3cret"}, "url"),
        ({"url": "http://127.0.0.1:99999/s3cret"}, "url"),
        ({"url": "http://127.0.0.1/s3cret\r\nX: y"}, "url"),
        ({"headers": {"X-Name": "s3cret\r\nX-Other: 1"}}, "X-Name"),
        ({"headers": {"X-Name": "s3cret李"}}, "X-Name"),
        ({"params": {"n": float("nan")}}, "params"),
        ({"paramsRaw": "{s3cret"}, "paramsRaw"),
        ({"connection": "nope"}, "connection"),
        ({"wsId": OTHER_WS}, "wsId"),
        ({"files": {"f": "1"}}, "POST"),
        ({"body": "s3cret"}, "POST"),
        ({"method": "POST", "body": {"s3cret": 1}}, "use params"),
        ({"method": "POST", "body": "s3cret", "bodyType": "json"}, "bodyType"),
        ({"method": "POST", "body": "s3cret李", "headers": {"Content-Type": "text/xml; charset=koi8-r"}}, "koi8-r"),
        ({"isFileResponse": True, "responseType": "json"}, "isFileResponse"),
    ],
)
async def test_a_bad_argument_is_permanent_and_named(web, hook, given, named):
    error = await web.error(ACTION, {"url": hook.url} | given, in_flow=True)
    assert named in error.message
    assert "s3cret" not in error.message
    assert not hook.calls


async def test_a_hanging_host_keeps_to_its_share_and_others_are_served(hook):
    hanging = []

    async def hang(writer):
        hanging.append(writer)
        await asyncio.Event().wait()

    async with bench_with(http={"allow": ["127.0.0.1"], "per_host": 2}) as web, raw_server(hang) as url:
        stuck = [asyncio.create_task(web.outcome(ACTION, {"url": url})) for _ in range(2)]
        await eventually(lambda: len(hanging) == 2)
        assert isinstance(await web.outcome(ACTION, {"url": url}), NotYet)
        served = await asyncio.gather(*(web.outcome(ACTION, {"url": hook.url}) for _ in range(10)))
        assert all(isinstance(outcome, Accepted) for outcome in served)
        for task in stuck:
            task.cancel()
        await asyncio.wait(stuck)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_a_redirect_to_another_origin_keeps_the_post_and_drops_the_headers(web, hook, elsewhere, status):
    hook.answer("/a", RedirectResponse("/b", status))
    hook.answer("/b", RedirectResponse(elsewhere.url, status))
    await web.run(ACTION, {"url": f"{hook.url}/a", "method": "POST", "params": {"n": 1}, "headers": {"X-Api-Key": "k"}})
    assert hook.at("/b")[0].headers["x-api-key"] == "k"
    [arrived] = elsewhere.calls
    assert (arrived.method, arrived.json) == ("POST", {"n": 1})
    assert "x-api-key" not in arrived.headers


async def test_see_other_is_followed_with_a_get_and_a_loop_ends(web, hook):
    hook.answer("/", RedirectResponse("/", 303))
    assert (await web.error(ACTION, {"url": hook.url, "method": "POST"})).code == "too_many_redirects"
    assert [(call.method, call.body) for call in hook.calls[:2]] == [("POST", b"{}"), ("GET", b"")]


async def test_a_connections_secrets_go_to_its_origin_only(hook, elsewhere):
    connection = {"base_url": f"{hook.url}/api/", "headers": {"Authorization": "Bearer s3cret"}}
    async with bench_with(workspaces={WS: {"connections": {"crm": connection}}}) as web:
        await web.run(ACTION, {"connection": "crm", "url": "/leads?x=1", "headers": {"authorization": "mine"}})
        await web.run(ACTION, {"connection": "crm", "url": elsewhere.url})
        assert (await web.error(ACTION, {"connection": "crm"}, workspace=OTHER_WS)).code == "unknown_connection"
    assert hook.at("/api/leads")[0].headers.getlist("authorization") == ["Bearer s3cret"]
    assert "authorization" not in elsewhere.calls[0].headers


async def test_nothing_of_one_job_reaches_the_next(web, hook):
    hook.answer("/", Response(headers={"set-cookie": "session=s3cret"}))
    first = await web.run(ACTION, {"url": hook.url.replace("//", "//li:pw@"), "headers": {"X-Api-Key": "k"}})
    await web.run(ACTION, {"url": hook.url})
    assert first["headers"]["set-cookie"] == "session=s3cret"
    assert hook.calls[0].headers["authorization"] == "Basic bGk6cHc="
    assert not {"cookie", "x-api-key", "authorization"} & set(hook.calls[1].headers)


async def test_a_flow_is_not_given_headers_that_may_be_secret(web, hook):
    hook.answer("/", Response(headers={"set-cookie": "a=s3cret", "x-auth-token": "s3cret", "x-total": "3"}))
    result = await web.run(ACTION, {"url": hook.url}, in_flow=True)
    assert result["headers"]["x-total"] == "3"
    assert "s3cret" not in str(result)
