import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import RedirectResponse, Response, StreamingResponse

from activities.actions.request_url import ACTION
from adapters.http.downloads import file_name
from genjin import limits
from genjin.errors import RetryableError
from genjin.machine.outcomes import NotYet
from tests.crm.harness import OTHER_WS
from tests.support.waiting import eventually

CONTENT = random.Random(1).randbytes(2_500_000)


def upload(hook, attach_id):
    return {"url": f"{hook.url}/up", "method": "POST", "files": {"media": attach_id}, "params": {"note": "你好"}}


def download(hook, **more):
    return {"url": f"{hook.url}/report.pdf", "isFileResponse": True, **more}


async def test_an_upload_has_a_raw_name_and_a_boundary_and_survives_a_redirect(crm, hook):
    hook.answer("/up", RedirectResponse("/final", 307))
    given = upload(hook, await crm.attachment("测试.txt", CONTENT))
    await crm.run(ACTION, given | {"headers": {"Content-Type": "multipart/form-data"}})
    [call] = hook.at("/final")
    assert 'name="media"; filename="测试.txt"\r\n'.encode() in call.body
    assert call.parts["media"].get_payload(decode=True) == CONTENT
    assert call.parts["note"].get_payload(decode=True).decode() == "你好"


async def test_a_files_name_cannot_add_a_header(crm, hook):
    await crm.run(ACTION, upload(hook, await crm.attachment('a"\r\nX-Evil: 1', b"x")))
    assert "X-Evil" not in hook.calls[0].parts["media"]


async def test_an_attachment_that_is_downloading_is_waited_for(crm, hook):
    outcome = await crm.outcome(ACTION, upload(hook, await crm.attachment("a", b"x", status="downloading")))
    assert isinstance(outcome, NotYet)
    assert (outcome.after_ms, outcome.checks, hook.calls) == (10_000, 31, [])


@pytest.mark.parametrize(
    ("stored", "code"),
    [
        ({"status": "failed"}, "attachment_failed"),
        ({"fileId": "gone"}, "attachment_failed"),
        ({"workspace": OTHER_WS}, "not_found"),
    ],
)
async def test_a_failed_or_foreign_attachment_is_a_permanent_error(crm, hook, stored, code):
    error = await crm.error(ACTION, upload(hook, await crm.attachment("a", b"x", **stored)))
    assert (error.code, hook.calls) == (code, [])
    assert "files.media" in error.message


async def test_a_download_becomes_one_attachment_however_often_it_runs(crm, hook):
    hook.answer("/report.pdf", Response(CONTENT, media_type="application/pdf"))
    result = await crm.run(ACTION, download(hook, expectType="application/*"), key="k")
    assert await crm.run(ACTION, download(hook), key="k") == result
    attachment = await crm.read("attaches", result["attachId"])
    assert (attachment["name"], attachment["size"], attachment["status"]) == ("report.pdf", len(CONTENT), "ready")
    assert await crm.content(result["attachId"]) == CONTENT
    assert len(hook.calls) == 1


async def test_a_download_that_was_overtaken_leaves_nothing_behind(crm, hook):
    release = asyncio.Event()

    async def stalling():
        yield CONTENT
        await release.wait()

    hook.answer("/report.pdf", StreamingResponse(stalling()), Response(b"second"))
    stalled = asyncio.create_task(crm.error(ACTION, download(hook), RetryableError, key="k"))
    await eventually(lambda: crm.collection("fs.chunks").count_documents({}))
    result = await crm.run(ACTION, download(hook), key="k")
    release.set()
    await stalled
    assert await crm.content(result["attachId"]) == b"second"
    assert await crm.collection("fs.chunks").count_documents({}) == 1


@pytest.mark.parametrize(
    ("reply", "expect"),
    [
        (Response(b"no", 404, media_type="application/pdf"), None),
        (Response(b"Please sign in", media_type="text/html"), None),
        (Response(b"\n<!DOCTYPE html><p>Sign in", media_type="application/pdf"), "application/pdf"),
        (Response(b'{"errcode": 40007}', media_type="application/json"), "image/*"),
        (Response(b'{"errcode": 40007}', media_type="text/plain"), None),
        (Response(b'{"error": "expired"}', media_type="application/json"), None),
        (Response(b'{"code": 500}', media_type="application/pdf"), "application/pdf"),
        (Response("链接已过期", media_type="text/plain"), None),
        (Response(b"<xml><return_code>FAIL</return_code></xml>", media_type="text/xml"), None),
        (Response(status_code=204), None),
    ],
)
async def test_a_file_response_is_checked_to_be_a_file(crm, hook, reply, expect):
    hook.answer("/report.pdf", reply)
    assert (await crm.error(ACTION, download(hook, expectType=expect))).code in ("not_a_file", "http_404")
    assert await crm.collection("attaches").count_documents({}) == 0


@pytest.mark.parametrize(
    ("path", "content", "headers", "expect"),
    [
        ("/get", b'{"errcode": 40007}', {}, "text/plain"),
        ("/notes.txt", b"Call back", {}, None),
        ("/export.json", b'{"rows": []}', {}, None),
        ("/get", b"Call back", {"content-disposition": "attachment; filename=notes"}, None),
        pytest.param("/get", b"a,b\n" * 5000, {}, None, id="long"),
        ("/get", b"\x89PNG\r\n\x1a\n\0\0", {}, None),
    ],
)
async def test_a_file_that_is_labelled_as_text_is_kept(crm, hook, path, content, headers, expect):
    hook.answer(path, Response(content, headers=headers, media_type="text/plain"))
    result = await crm.run(ACTION, download(hook, url=hook.url + path, expectType=expect))
    assert await crm.content(result["attachId"]) == content


async def test_a_name_that_is_not_utf_8_is_read_in_the_replys_charset(crm, hook):
    disposition = 'attachment; filename="报价单.pdf"'.encode("gbk").decode("latin-1")
    headers = {"content-disposition": disposition, "content-type": "application/pdf; charset=gb2312"}
    hook.answer("/report.pdf", Response(b"%PDF", headers=headers))
    assert (await crm.read("attaches", (await crm.run(ACTION, download(hook)))["attachId"]))["name"] == "报价单.pdf"


@pytest.mark.parametrize("reply", [Response(CONTENT), lambda call: StreamingResponse(iter([CONTENT]))])
async def test_a_file_over_the_limit_is_refused_and_nothing_is_kept(crm, hook, monkeypatch, reply):
    monkeypatch.setattr(limits, "FILE_BYTES", 2300 * limits.KIB)
    hook.answer("/report.pdf", reply)
    assert (await crm.error(ACTION, download(hook))).code == "too_large"
    assert [await crm.collection(name).count_documents({}) for name in ("attaches", "fs.chunks")] == [0, 0]


@pytest.mark.parametrize(
    ("disposition", "name"),
    [
        ("attachment; filename*=UTF-8''%E8%A6%81.txt; filename=\"a.txt\"", "要.txt"),
        ("attachment; filename=\"a.txt\"; filename*=UTF-8''%E8%A6%81.txt", "要.txt"),
        ('attachment; filename="%E6%8A%A5%E4%BB%B7%E5%8D%95.pdf"', "报价单.pdf"),
        ("attachment;filename=%E6%8A%A5%20a+b.pdf", "报 a+b.pdf"),
        ('attachment; filename="..%2F..%2Fx.txt"', "x.txt"),
        ('attachment; filename="100% 50%de.pdf"', "100% 50%de.pdf"),
        ("attachment; filename*=UTF-8''50%2541.pdf", "50%41.pdf"),
        ('attachment; filename="=?UTF-8?B?5oql5Lu35Y2VLnBkZg==?="', "报价单.pdf"),
        ("attachment; filename*=gb2312''%E9F.pdf", "镕.pdf"),
        ("attachment; filename*=UTF-8''%FF.pdf; filename=a.pdf", "a.pdf"),
        ("attachment; filename=报价 单.pdf", "报价 单.pdf"),
        ('attachment; filename="a\u202efdp.exe"', "afdp.exe"),
        ('attachment; filename="a.zip', "a.zip"),
        ('attachment; FileName="测试;1.txt"', "测试;1.txt"),
        ('attachment; filename="../../etc/x.txt"', "x.txt"),
        ("attachment; filename=C:\\temp\\x.txt", "x.txt"),
        ('attachment; filename=".."', "from-url.pdf"),
        ("", "from-url.pdf"),
    ],
)
def test_a_downloads_name_is_read_tolerantly(disposition, name):
    assert file_name(disposition, "/files/from-url.pdf") == name


PIECES = [
    "filename",
    "*",
    "0",
    "=",
    ";",
    '"',
    "'",
    "utf-8",
    "%00",
    "%FF",
    "/",
    "\\",
    "要",
    "=?",
    "?B?",
    "?=",
    "=?x?Q?a?=",
]


@given(st.lists(st.sampled_from(PIECES)))
def test_any_disposition_gives_a_plain_name(pieces):
    name = file_name("attachment; filename" + "".join(pieces), "/")
    assert name.encode()
    assert not set(name) & set("/\\\0")
