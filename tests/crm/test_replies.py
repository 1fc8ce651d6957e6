"""How the reply to a call is read."""

import asyncio
import gzip
import tracemalloc
import zlib
from compression import zstd

import brotli
import pytest
from starlette.responses import Response

from activities.actions import create_object
from activities.actions.request_url import ACTION
from genjin.errors import ActionError, RetryableError
from tests.crm.harness import WS, bench_with, raw_server

TEXT = "你好，" * 100_000
COMPRESS = {
    "gzip": gzip.compress,
    "x-gzip": gzip.compress,
    "deflate": zlib.compress,
    "Deflate": lambda data: zlib.compress(data, wbits=-zlib.MAX_WBITS),
    "br": lambda data: brotli.compress(data, quality=5),
    "zstd": zstd.compress,
    "gzip, br": lambda data: brotli.compress(gzip.compress(data), quality=5),
}


def encoded(content, encoding):
    return Response(content, headers={"content-encoding": encoding})


def post(hook, **more):
    return {"url": hook.url, "method": "POST", **more}


@pytest.mark.parametrize("encoding", COMPRESS)
async def test_the_usual_encodings_are_read(web, hook, encoding):
    hook.answer("/", encoded(COMPRESS[encoding](TEXT.encode()), encoding))
    assert (await web.run(ACTION, post(hook)))["body"] == TEXT


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
async def test_a_reply_may_be_compressed_in_several_parts(web, hook, encoding):
    hook.answer("/", encoded(COMPRESS[encoding](TEXT.encode()) * 2, encoding))
    assert (await web.run(ACTION, post(hook)))["body"] == TEXT * 2


@pytest.mark.parametrize("encoding", ["identity", "UTF-8"])
async def test_a_label_that_names_no_compression_is_passed_over(web, hook, encoding):
    hook.answer("/", encoded(b"ok", encoding))
    assert (await web.run(ACTION, post(hook)))["body"] == "ok"


@pytest.mark.parametrize("encoding", ["gzip", "br", "zstd", "gzip, br"])
async def test_a_small_compressed_reply_cannot_fill_memory(web, hook, encoding):
    hook.answer("/", encoded(COMPRESS[encoding](bytes(60_000_000)), encoding))
    tracemalloc.start()
    try:
        result = await web.run(ACTION, {"url": hook.url})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "5 MiB" in result["bodyError"]["message"]
    assert peak < 15_000_000


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    ("reply", "code"),
    [
        *((encoded(b"\xffs3cret", encoding), "bad_encoding") for encoding in ("gzip", "br", "zstd", "compress")),
        (encoded(b"s3cret", ",".join(["gzip"] * 2000)), "bad_encoding"),
        (Response(bytes(6_000_000)), "too_large"),
    ],
)
async def test_a_call_succeeds_although_its_reply_cannot_be_read(web, hook, method, reply, code):
    hook.answer("/", reply)
    outcome = await web.outcome(ACTION, {"url": hook.url, "method": method})
    assert (outcome.result["status"], outcome.result["body"], outcome.result["bodyError"]["code"]) == (200, "", code)
    assert outcome.summary["bodyError"] == code
    assert "s3cret" not in str(outcome.result)


async def drip(writer):
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
    while True:
        writer.write(b"x")
        await writer.drain()
        await asyncio.sleep(0.02)


async def break_off(writer):
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nabc")


def cut_short(encoding):
    async def respond(writer):
        half = COMPRESS[encoding](TEXT.encode())[:-6]
        writer.write(b"HTTP/1.0 200 OK\r\nContent-Encoding: %b\r\n\r\n%b" % (encoding.encode(), half))

    return pytest.param(respond, "network", id=encoding)


@pytest.mark.parametrize(
    ("respond", "code"), [(drip, "timeout"), (break_off, "network"), *map(cut_short, ("gzip", "br", "zstd"))]
)
async def test_after_an_incomplete_reply_a_get_is_retried_and_a_post_is_done(web, respond, code):
    async with raw_server(respond) as url:
        given = {"url": url, "timeout": "500ms"}
        assert (await web.error(ACTION, given, RetryableError)).code == code
        assert (await web.run(ACTION, given | {"method": "POST"}))["bodyError"]["code"] == code


@pytest.mark.parametrize(
    ("content", "label", "wanted", "body"),
    [
        (b'{"blocked":true}', "text/plain", "json", {"blocked": True}),
        (b'{"blocked":true}', "text/plain", None, '{"blocked":true}'),
        (b'{"n": 1.10}', "application/json", "text", '{"n": 1.10}'),
        (b"", "text/plain", "json", None),
    ],
)
async def test_response_type_overrules_the_label(web, hook, content, label, wanted, body):
    hook.answer("/", Response(content, media_type=label))
    result = await web.run(ACTION, {"url": hook.url, "responseType": wanted})
    assert (result["body"], "bodyError" in result) == (body, False)


async def test_a_reply_that_is_not_the_json_that_was_asked_for_is_kept_as_text(web, hook):
    hook.answer("/", Response(b"success"))
    result = await web.run(ACTION, post(hook, responseType="json"))
    assert (result["body"], result["bodyError"]["code"]) == ("success", "not_json")


@pytest.mark.parametrize(
    ("text", "encoding", "label"),
    [
        ("朱镕基", "gbk", "text/plain; charset=gb2312"),
        ("朱镕基😀", "gb18030", 'text/plain; Charset="x-gbk"'),
        ("“5 €”", "cp1252", "text/plain; charset=iso-8859-1"),
        ("Привет", "cp1251", "text/plain;charset=x-cp1251"),
        ("你好", "utf-16", "text/plain"),
        ("你好", "utf-8-sig", "text/plain; charset=gbk"),
        ("你好", "utf-8", "text/plain; charset=hex"),
        ("你好\\ud83d", "utf-8", "text/plain; charset=unicode_escape"),
        ('<?xml version="1.0" encoding="GBK"?><a>你好</a>', "gbk", "text/xml"),
        ('<html><meta charset="gb2312">你好', "gbk", "text/html"),
    ],
)
async def test_a_charset_is_read_as_browsers_read_it(web, hook, text, encoding, label):
    hook.answer("/", Response(text.encode(encoding), headers={"content-type": label}))
    assert (await web.run(ACTION, {"url": hook.url}))["body"] == text


@pytest.mark.parametrize(
    ("reply", "response"),
    [
        (Response('{"why": "缺货"}', 422), {"status": 422, "body": '{"why": "缺货"}', "truncated": False}),
        (Response(status_code=503), {"status": 503, "body": "", "truncated": False}),
        (Response("a" * 4096, 400), {"status": 400, "body": "a" * 4096, "truncated": False}),
        (Response("货" * 10**6, 400), {"status": 400, "body": "货" * 1365, "truncated": True}),
        (
            Response(
                gzip.compress("缺货".encode("gbk")),
                500,
                {"content-encoding": "gzip", "content-type": "text/plain; charset=gbk"},
            ),
            {"status": 500, "body": "缺货", "truncated": False},
        ),
        (Response("junk", 404, {"content-encoding": "compress"}), {"status": 404, "body": "", "truncated": True}),
    ],
)
async def test_a_failed_call_keeps_the_status_and_the_start_of_the_body(web, hook, reply, response):
    hook.answer("/", reply)
    error = await web.error(ACTION, {"url": hook.url}, ActionError)
    assert (error.code, error.response) == (f"http_{reply.status_code}", response)


@pytest.mark.parametrize("deadline", ["300ms", "30s"])
async def test_an_error_whose_body_never_ends_is_still_that_error(web, deadline):
    async def respond(writer):
        writer.write(b"HTTP/1.1 404 No\r\nContent-Length: 99\r\n\r\nno such")
        await asyncio.Event().wait()

    async with raw_server(respond) as url, asyncio.timeout(20):
        error = await web.error(ACTION, {"url": url, "timeout": deadline})
    assert (error.code, error.response) == ("http_404", {"status": 404, "body": "no such", "truncated": True})


@pytest.mark.parametrize("more", [{}, {"expectType": "application/pdf"}])
async def test_a_download_that_is_not_a_file_keeps_what_came_instead(crm, hook, more):
    hook.answer("/", {"errcode": 40007})
    error = await crm.error(ACTION, {"url": hook.url, "isFileResponse": True} | more)
    assert (error.code, error.response["status"], error.response["body"]) == ("not_a_file", 200, '{"errcode":40007}')
    error = await crm.error(create_object.ACTION, {"model": "lead", "attaches": [hook.url]})
    assert error.response["body"] == '{"errcode":40007}'


async def test_a_connections_secret_is_taken_out_of_an_error_that_quotes_it(hook):
    hook.answer("/", lambda call: Response(f"{call.headers['x-key'].split()[1]} may not, {call.query}", 400))
    shop = {"base_url": f"{hook.url}?key=in-the-query", "headers": {"X-Key": "Bearer in-a-header"}}
    async with bench_with(workspaces={WS: {"connections": {"shop": shop}}}) as bench:
        error = await bench.error(ACTION, {"connection": "shop"})
    assert error.response["body"] == "*** may not, key=***"
