"""A character that a person typed never blocks an event, a page of events or an answer. It is replaced."""

import json
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import Response

from activities.actions import request_url
from adapters.wecom import kf
from adapters.wecom.api import Api
from adapters.wecom.gateway_events import read_gateway_callback
from adapters.wecom.settings import GatewaySettings
from adapters.wecom.xml_fields import read_fields
from cli.sandbox.company import app_settings
from genjin.crm.jobs import job_of, job_trigger
from genjin.crm.messages import parse_message
from genjin.errors import InvalidInput, TooLarge
from genjin.jsondata import parse_json, to_bytes
from tests.crm.harness import WS, bench_with

OK = "好的".encode()
in_json = pytest.mark.parametrize(
    ("typed", "read"),
    [
        pytest.param(OK + b"\x14", "好的\ufffd", id="control character"),
        pytest.param(OK + b"\x00", "好的\ufffd", id="NUL"),
        pytest.param(OK + b"\n\t!", "好的\n\t!", id="line break"),
        pytest.param(OK + rb"\ud83d", "好的\ufffd", id="first half of an emoji"),
        pytest.param(rb"\ude00\ud83d\ude00\\ud83d", "\ufffd😀\\ud83d", id="second half, and a whole one"),
        pytest.param(OK + "😀".encode()[:3], "好的\ufffd", id="emoji cut between bytes"),
        pytest.param(OK + b"\xed\xa0\xbd", "好的\ufffd", id="half an emoji as UTF-8"),
    ],
)


def holding(value, typed):
    return json.dumps(value).encode().replace(b"TYPED", typed)


def parse(body):
    return parse_message(body, default_id="1", now=0, zone_of=lambda _: UTC)


@in_json
def test_in_a_queued_event(typed, read):
    _, event = parse(holding({"type": "deal.won", "data": {"note": "TYPED", "id": 7615917337495251231}}, typed))
    assert event.data == {"note": read, "id": 7615917337495251231}


@in_json
def test_in_a_job_that_is_stored_and_read_again(typed, read):
    body = holding({"type": "createObject", "data": {"model": "lead", "fields": {"note": "TYPED"}}}, typed)
    trigger = job_trigger(parse(body), body, 0)
    assert to_bytes(trigger.private)
    assert job_of(trigger).arguments["fields"] == {"note": read}


@in_json
def test_in_a_gateway_callback(typed, read):
    gateway = GatewaySettings(token="t", callback_secret="s" * 16, accounts={"li": "d1"})
    item = {"guid": "d1", "cmd": 15000, "msgType": 0, "senderId": 5, "msgData": {"content": "TYPED"}}
    [event] = read_gateway_callback(gateway, holding({"data": [item]}, typed), 0)
    assert event.data["text"] == read


@in_json
async def test_on_a_page_of_customer_service_messages(crm_url, hook, typed, read):
    message = {"msgid": "m", "origin": 3, "send_time": 1, "external_userid": "c1", "text": {"content": "TYPED"}}
    page = holding({"errcode": 0, "next_cursor": "next", "msg_list": [message]}, typed)
    hook.answer("/cgi-bin/gettoken", {"errcode": 0, "access_token": "t"})
    hook.answer("/cgi-bin/kf/sync_msg", Response(page))
    async with bench_with(mongo_url=crm_url, workspaces={WS: {"wecom": app_settings(hook.url)}}) as bench:
        [event], cursor, _ = await kf.read_page(Api(bench.services, WS), "account", "", None)
    assert (event.data["text"], cursor) == (read, "next")


@in_json
async def test_in_the_reply_to_a_call(web, hook, typed, read):
    hook.answer("/", Response(holding({"note": "TYPED"}, typed), media_type="application/json"))
    body = (await web.run(request_url.ACTION, {"url": hook.url}))["body"]
    # As in a browser, each byte that is not UTF-8 may give a replacement character of its own.
    assert body["note"].replace("\ufffd" * 3, "\ufffd") == read


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        (b"<![CDATA[" + OK + b"\x14&#20;]]>", "好的\ufffd&#20;"),
        (b"<![CDATA[" + OK + "😀".encode()[:3] + b"]]>", "好的\ufffd"),
        (OK + b"\x00\xef\xbf\xbf", "好的\ufffd\ufffd"),
        (b"&#20;&#xD83D;&#x1F600;&#60;&#99999999;", "\ufffd\ufffd😀<\ufffd"),
    ],
)
def test_in_a_callbacks_xml(typed, read):
    assert read_fields(b"<xml><State>%b</State><UserID>li</UserID></xml>" % typed) == {"State": read, "UserID": "li"}


@given(st.text(st.characters(exclude_categories=(), exclude_characters='"\\]')), st.integers(0, 3))
def test_any_text_cut_anywhere_can_be_read_and_stored(text, cut):
    whole = text.encode(errors="replace")
    for typed in (whole[: len(whole) - cut], text.encode(errors="surrogatepass")):
        assert to_bytes(parse_json(b'["%b"]' % typed, "it"))
        assert to_bytes(read_fields(b"<xml><a><![CDATA[%b]]></a></xml>" % typed))


@pytest.mark.parametrize(
    ("text", "error", "cause"),
    [
        ('{"name": "你好张三"}'.encode("gbk"), InvalidInput, "not UTF-8"),
        (b'["\x14", NaN]', InvalidInput, "not valid JSON"),
        (b'["\x14",]', InvalidInput, "not valid JSON"),
        pytest.param(b'["\x14", ' + b"[" * 100_000, TooLarge, "nested", id="deep"),
    ],
)
def test_other_damage_is_still_refused(text, error, cause):
    with pytest.raises(error, match=cause):
        parse_json(text, "the message")
