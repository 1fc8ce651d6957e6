import base64
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.settings import WorkspaceSettings
from adapters.wecom.callbacks import answer_url_check, read_callback
from adapters.wecom.crypto import CallbackCipher
from adapters.wecom.diagnosis import unraised_warnings
from adapters.wecom.events import events_of
from adapters.wecom.gateway_events import read_gateway_callback
from adapters.wecom.settings import GatewaySettings, WeComSettings
from adapters.wecom.xml_fields import read_fields
from cli.sandbox.callbacks import sealed, xml
from cli.sandbox.company import ADDRESS_BOOK_AES_KEY, ADDRESS_BOOK_TOKEN, AES_KEY, CORP_ID, TOKEN, app_settings
from genjin.errors import InvalidInput

APP = WeComSettings(**app_settings("http://127.0.0.1"))
GATEWAY = GatewaySettings(token="t", callback_secret="s" * 16, accounts={"li": "d1"}, events={"2357": "friend.asked"})
CIPHER = CallbackCipher(TOKEN, AES_KEY, CORP_ID)
ADD = {"CreateTime": 1700000000, "Event": "change_external_contact", "ChangeType": "add_external_contact"}
CHAT = {"guid": "d1", "cmd": 15000, "msgType": 2, "userId": 1, "senderId": 2, "fromRoomId": 0}

texts = st.text(st.characters(min_codepoint=0x20, max_codepoint=0xD7FF), max_size=30)
anything = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["Item", "content"]), inner),
    max_leaves=4,
)


def gateway_events(item):
    return read_gateway_callback(GATEWAY, json.dumps({"data": [item]}).encode(), now=5)


@pytest.mark.parametrize("size", range(32))
def test_every_pad_length_is_accepted_and_aligned_data_gets_a_whole_block(size):
    encrypted = CIPHER.encrypt(b"x" * size)
    assert CIPHER.decrypt(encrypted) == b"x" * size
    assert len(base64.b64decode(encrypted)) == ((20 + size + len(CORP_ID)) // 32 + 1) * 32


@given(texts.filter(str.strip))
def test_any_state_arrives_as_text_and_a_redelivery_has_the_same_id(state):
    fields = ADD | {"UserID": "li", "ExternalUserID": "c1", "State": state}
    (first,), (again,) = (read_callback(APP, *sealed(CORP_ID, fields)) for _ in range(2))
    assert (first.data["state"], first.id) == (state.strip(), again.id)


@given(st.data())
def test_a_damaged_callback_is_refused_or_unchanged(data):
    query, body = sealed(CORP_ID, ADD | {"UserID": "li", "ExternalUserID": "c1"})
    at = data.draw(st.integers(0, len(body) - 1))
    with suppress(InvalidInput):
        events = read_callback(APP, query, body[:at] + data.draw(st.binary(max_size=3)) + body[at + 1 :])
        assert events == read_callback(APP, query, body)


@given(
    st.sampled_from(["change_external_contact", "change_external_chat", "template_card_event", "sys_approval_change"]),
    st.dictionaries(st.sampled_from(["UserID", "ExternalUserID", "MemChangeList", "ApprovalInfo", "TaskId"]), anything),
)
def test_fields_of_any_shape_still_give_an_event(name, odd):
    fields = ADD | {"Event": name, "ChatId": "g1", "UpdateDetail": "add_member"} | odd
    assert events_of(read_fields(xml("xml", fields).encode()))


@given(st.lists(st.from_regex(r"[a-z]{1,8}", fullmatch=True), min_size=1, max_size=5, unique=True))
def test_a_group_change_is_one_event_for_each_member(members):
    change = {"Event": "change_external_chat", "ChatId": "g1", "UpdateDetail": "del_member"}
    events = read_callback(APP, *sealed(CORP_ID, ADD | change | {"MemChangeList": {"Item": members}}))
    assert [(event.type, event.data["customerId"]) for event in events] == [("group.left", name) for name in members]
    assert len({event.id for event in events}) == len(members)


def test_the_address_book_tool_has_its_own_keys_and_a_departure_reported_by_both_is_one_event():
    by_the_app = sealed(CORP_ID, {"CreateTime": 1, "Event": "unsubscribe", "FromUserName": "Li"})
    deleted = {"CreateTime": 1, "Event": "change_contact", "ChangeType": "delete_user", "UserID": "li"}
    by_the_tool = sealed(CORP_ID, deleted, from_the_app=False)
    with pytest.raises(InvalidInput, match="address_book"):
        read_callback(APP, *by_the_tool)
    keys = {"token": ADDRESS_BOOK_TOKEN, "aes_key": ADDRESS_BOOK_AES_KEY}
    both = WeComSettings(**app_settings("http://127.0.0.1"), address_book=keys)
    (first,), (second,) = read_callback(both, *by_the_app), read_callback(both, *by_the_tool)
    assert (first.type, second.type, first.id) == ("employee.left", "employee.left", second.id)
    cipher = CallbackCipher(ADDRESS_BOOK_TOKEN, ADDRESS_BOOK_AES_KEY, CORP_ID)
    echo = cipher.encrypt(b"42")
    query = {"msg_signature": cipher.sign("1", "n", echo), "timestamp": "1", "nonce": "n", "echostr": echo}
    assert answer_url_check(both, query) == b"42"


def test_gateway_chat_is_a_reply_and_long_ids_keep_their_digits():
    (event,) = gateway_events(CHAT | {"senderId": 7881303049913127, "msgData": {"content": "好"}, "timestamp": 10**9})
    assert (event.type, event.time, event.source) == ("customer.replied", 10**12, "gateway")
    assert event.data == {"employeeId": "li", "customerId": "7881303049913127", "text": "好", "via": "gateway"}


@pytest.mark.parametrize(
    "change",
    [{"msgType": 2001}, {"msgType": 2063}, {"senderId": "1"}, {"fromRoomId": 9}, {"guid": "other"}, {"cmd": 11016}],
    ids=str,
)
def test_receipts_own_messages_rooms_and_other_devices_are_not_replies(change):
    assert gateway_events(CHAT | change) == []


def test_gateway_codes_map_to_events():
    members = {"changedMemberList": base64.b64encode(b"5;6").decode()}
    joined = gateway_events(CHAT | {"msgType": 1002, "fromRoomId": 9, "msgData": members})
    assert [(event.type, event.data["customerId"]) for event in joined] == [("group.joined", n) for n in "56"]
    (asked,) = gateway_events(CHAT | {"msgType": 2357, "msgData": {"contactId": 8}})
    assert (asked.type, asked.data["customerId"]) == ("friend.asked", "8")
    (blocked,) = gateway_events(CHAT | {"msgType": 1011, "msgUniqueIdentifier": "spam_block_m1"})
    assert (blocked.type, blocked.data["messageId"]) == ("gateway.blocked", "m1")


@given(st.dictionaries(st.sampled_from([*CHAT, "msgData", "timestamp", "msgUniqueIdentifier"]), anything))
def test_a_gateway_item_of_any_shape_gives_at_most_a_reply(odd):
    assert [event.type for event in gateway_events(CHAT | odd)] in ([], ["customer.replied"])


@pytest.mark.parametrize(
    ("settings", "warned"),
    [
        ({}, ["customer.replied", "friend.added"]),
        ({"wecom": APP}, ["customer.replied"]),
        ({"wecom": APP.model_copy(update={"kf_accounts": ("wk1",)})}, []),
        ({"gateway": GATEWAY}, ["friend.added"]),
    ],
)
def test_events_that_nothing_raises_are_named(settings, warned):
    warnings = unraised_warnings(WorkspaceSettings(**settings), ["friend.added", "customer.replied", "deal.won"])
    assert len(warnings) == len(warned)
    assert all(kind in warning for kind, warning in zip(warned, warnings, strict=True))
