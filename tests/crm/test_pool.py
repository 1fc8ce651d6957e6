"""What every HTTP call relies on. These tests also pin the parts of aiohttp that lie below its `ClientSession`."""

import asyncio
import subprocess
import sys

import pytest
from starlette.responses import RedirectResponse, Response

from activities.actions import notify_robot, request_url
from adapters.http.bodies import json_body
from adapters.http.request import Request, read_url
from adapters.wecom import client, gateway
from adapters.wecom.api import WELCOME, Api
from adapters.wecom.client import WeComClient
from cli.sandbox.company import app_settings
from genjin.errors import PermanentError, RetryableError, UnknownOutcome
from tests.crm.harness import WS, bench_with, raw_server
from tests.support.waiting import eventually

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


def ask(web, url, *, method="POST", repeatable=False, **options):
    request = Request(method=method, url=read_url(url, "url"), body=json_body({}), **options)
    return web.services.get(WeComClient).ask(request, peer="WeCom", repeatable=repeatable)


def raising(error):
    async def before_send():
        raise error

    return before_send


@pytest.fixture
async def wecom(crm_url, hook):
    """A workspace whose WeCom app, robot and gateway are all at `hook`."""
    hook.answer("/cgi-bin/gettoken", {"errcode": 0, "access_token": "t"})
    for path in ("read", "write", "media/upload", WELCOME):
        hook.answer(f"/cgi-bin/{path}", {"errcode": 0})
    device = {"url": hook.url, "token": "t", "callback_secret": "s" * 32, "accounts": {"li": "d"}}
    workspace = {"wecom": app_settings(hook.url), "robots": {"default": "k"}, "gateway": device}
    async with bench_with(mongo_url=crm_url, workspaces={WS: workspace}) as bench:
        yield bench


@pytest.mark.parametrize("error", [TimeoutError(), ConnectionError(), UnknownOutcome("c", "m"), KeyError()], ids=repr)
async def test_an_error_from_before_send_stops_the_request_and_arrives_unchanged(wecom, hook, error):
    stop = raising(error)
    call = wecom.call("notifyRobot", before_send=stop)
    for send in (
        lambda: wecom.outcome(request_url.ACTION, {"url": hook.url}, before_send=stop),
        lambda: Api(wecom.services, WS, before_send=stop).post("write", {}, repeatable=True),
        lambda: gateway.send_text(wecom.services, WS, "li", "c1", "hi", before_send=stop),
        lambda: notify_robot.ACTION.send(notify_robot.ACTION.contract.read({"text": "hi"}, {}), call),
    ):
        with pytest.raises(type(error)) as raised:
            await send()
        assert raised.value is error
    assert {call.path for call in hook.calls} <= {"/cgi-bin/gettoken"}


async def test_before_send_is_not_awaited_for_a_token_a_get_or_an_upload(wecom, hook):
    api = Api(wecom.services, WS, before_send=raising(AssertionError()))
    await api.get("read", {})
    await api.upload("file", "测试.txt", b"abc")
    [upload] = hook.at("/cgi-bin/media/upload")
    assert 'name="media"; filename="测试.txt"\r\nContent-Type: text/plain\r\n\r\nabc\r\n'.encode() in upload.body


async def test_before_send_is_awaited_for_the_first_hop_only(web, hook):
    calls_before = []

    async def count():
        calls_before.append(len(hook.calls))

    hook.answer("/", RedirectResponse("/next"))
    await web.run(request_url.ACTION, {"url": hook.url}, before_send=count)
    assert (calls_before, len(hook.calls)) == ([0], 2)


async def test_before_send_follows_connecting_uses_none_of_the_timeout_and_outlasts_a_closed_connection(web):
    accepted, checks = [], []

    async def serve(reader, writer):
        accepted.append(writer)
        if await reader.read(1000):
            writer.write(OK)
        writer.close()

    async def slow_check():
        checks.append(None)
        await eventually(lambda: len(accepted) == len(checks))
        if len(checks) == 1:
            accepted[0].close()
            await asyncio.sleep(1.1)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        assert await ask(web, url, before_send=slow_check, timeout_ms=1000) == {}
    assert len(checks) == 2


async def test_welcomes_and_uploads_pass_calls_that_wait_and_a_waiting_call_is_checked_late(wecom, hook, monkeypatch):
    monkeypatch.setattr(client, "_MOST_OPEN_CALLS", 1)
    answer_now, checks = asyncio.Event(), []

    async def slow(call):
        await answer_now.wait()
        return {"errcode": 0}

    async def check():
        checks.append(answer_now.is_set())

    hook.answer("/cgi-bin/write", slow)
    api, checked = Api(wecom.services, WS), Api(wecom.services, WS, before_send=check)
    first = asyncio.create_task(api.post("write", {}, repeatable=False))
    await eventually(lambda: hook.at("/cgi-bin/write"))
    second = asyncio.create_task(checked.post("write", {}, repeatable=False))
    await api.post(WELCOME, {}, repeatable=True)
    await api.upload("file", "a.txt", b"a")
    answer_now.set()
    await asyncio.gather(first, second)
    assert checks == [True]


async def test_a_failed_handshake_is_surely_not_sent(web, hook):
    with pytest.raises(RetryableError, match="cannot connect"):
        await ask(web, hook.url.replace("http:", "https:"), before_send=raising(AssertionError()))


@pytest.mark.parametrize("method", ["GET", "PUT", "POST"])
async def test_a_request_on_a_reused_connection_that_breaks_is_unknown_and_is_not_sent_again(web, method):
    requests = []

    async def answer_only_the_first(reader, writer):
        requests.append(await reader.readuntil(b"{}"))
        writer.write(OK)
        requests.append(await reader.readuntil(b"{}"))
        writer.close()

    async with await asyncio.start_server(answer_only_the_first, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await ask(web, url, method=method)
        with pytest.raises(UnknownOutcome, match="broke"):
            await ask(web, url, method=method)
    assert len(requests) == 2


async def test_a_late_answer_is_unknown_and_is_not_given_to_the_next_call(web, hook):
    async def late(call):
        await asyncio.sleep(0.3)
        return {"late": True}

    hook.answer("/late", late)
    with pytest.raises(UnknownOutcome, match="within 100ms"):
        await ask(web, f"{hook.url}/late", timeout_ms=100)
    assert await ask(web, hook.url) == {"ok": True}


async def test_a_connection_to_wecom_does_not_open_its_host_to_flows(hook):
    async with bench_with(http={}) as web:
        url = hook.url.replace("127.0.0.1", "localhost")
        await ask(web, url)
        assert (await web.error(request_url.ACTION, {"url": url})).code == "address_refused"


async def test_a_header_from_the_settings_cannot_add_another(web, hook):
    with pytest.raises(PermanentError, match="line break"):
        await ask(web, hook.url, headers={"Token": "a\r\nX-Other: 1"})
    assert not hook.calls


async def test_no_proxy_is_taken_from_the_environment(web, hook, elsewhere, monkeypatch):
    for name, value in {"http_proxy": elsewhere.url, "no_proxy": "", "NO_PROXY": ""}.items():
        monkeypatch.setenv(name, value)
    await web.run(request_url.ACTION, {"url": hook.url})
    assert (len(hook.calls), len(elsewhere.calls)) == (1, 0)


async def test_headers_are_latin_1_and_a_head_request_reads_no_body(web, hook):
    hook.answer("/", Response(b"abc", headers={"x-name": "José", "x-long": "x" * 20_000}))
    result = await web.run(request_url.ACTION, {"url": hook.url, "method": "HEAD", "headers": {"X-Name": "José"}})
    assert (hook.calls[0].headers["x-name"], result["headers"]["x-name"], result["body"]) == ("José", "José", None)


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK,
        b"HTTP/1.0 200 OK\r\n\r\n{}",
        b"HTTP/1.1 200\nContent-Length: 2\n\n{}",
        b"HTTP/1.1 200 OK\r\nX-Name: a\x14b\r\nContent-Length: 2\r\n\r\n{}",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n",
    ],
)
async def test_unusual_replies_are_read(web, reply):
    async def respond(writer):
        writer.write(reply)

    async with raw_server(respond) as url:
        assert (await web.run(request_url.ACTION, {"url": url}))["body"] == "{}"


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("HTTP://Shop.test", "http://shop.test/"),
        ("http://例子.中国/a b/../要?q=要 x#part", "http://xn--fsqu00a.xn--fiqs8s/%E8%A6%81?q=%E8%A6%81%20x"),
        ("http://shop.test//a%2fb/%7e?sig=%2f+%zz&a[]={}|", "http://shop.test//a%2fb/%7e?sig=%2f+%zz&a[]={}|"),
        ("http://[::1]:8080/a", "http://[::1]:8080/a"),
    ],
)
def test_a_url_is_escaped_only_where_it_must_be(written, sent):
    assert str(read_url(written, "url")) == sent


def test_the_worker_and_the_bridge_do_not_import_httpx():
    program = (
        "import sys, cli.commands.worker, cli.commands.bridge, activities.registry;"
        "activities.registry.actions(); sys.exit('httpx' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
