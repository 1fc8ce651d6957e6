from datetime import UTC, datetime, timedelta

import pytest
from bson import ObjectId

from activities.actions.dialog_hook import ACTION
from tests.crm.harness import OTHER_WS, WS


async def token_for_a_deal(crm, deal_workspace=WS, **fields):
    deal = await crm.insert("deals", deal_workspace)
    await crm.insert("ws_object_tokens", token="s3cret", model="deal", objectId=deal, **fields)
    return deal


async def test_the_payload_is_recorded_once_in_the_dialog_of_the_tokens_object(crm):
    deal = await token_for_a_deal(crm, expiresAt=datetime.now(UTC) + timedelta(days=1))
    given = {"token": "s3cret", "payload": {"date.original": "明天"}}
    for _ in range(2):
        assert await crm.run(ACTION, given, key="k", workspace="default") == {"model": "deal", "objectId": str(deal)}
    [message] = await crm.find("dialog_messages")
    assert (message["_wsId"], message["payload"]) == (ObjectId(WS), given["payload"])
    assert (await crm.read("chats", message["chatId"]))["objectId"] == deal


@pytest.mark.parametrize(
    ("stored", "given", "code"),
    [
        ({}, {"token": "other"}, "unknown_token"),
        ({}, {"token": {"$ne": ""}}, "bad_argument"),
        ({"revoked": True}, {}, "revoked_token"),
        ({"expiresAt": datetime(2020, 1, 1, tzinfo=UTC)}, {}, "expired_token"),
        ({"expiresAt": 1577836800000}, {}, "expired_token"),
        ({}, {"wsId": OTHER_WS}, "wrong_workspace"),
        ({"deal_workspace": OTHER_WS}, {}, "not_found"),
        ({}, {"payload": {"$set": 1}}, "bad_argument"),
        ({}, {"payload": "x" * 300_000}, "bad_argument"),
    ],
)
async def test_a_bad_token_or_payload_is_permanent_and_records_nothing(crm, stored, given, code):
    await token_for_a_deal(crm, **stored)
    error = await crm.error(ACTION, {"token": "s3cret"} | given)
    assert (error.code, "s3cret" in error.message) == (code, False)
    assert await crm.collection("dialog_messages").count_documents({}) == 0
