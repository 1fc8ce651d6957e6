"""Names that do not fit the CRM give an error that names them, and never a wrong result."""

from datetime import UTC, datetime, timedelta

import pytest
from bson import ObjectId

from activities.actions import add_participant, check_requisitions_to_archive, create_object, dialog_hook, request_url
from tests.crm.harness import WS, Board

SWEEP = check_requisitions_to_archive.ACTION


async def misname(crm, collection, table, field):
    """Leave the documents with a name that the settings do not give."""
    await crm.collection(collection).update_many({}, {"$rename": {crm.schema.field(table, field): f"_{field}X"}})


def names(error, crm, table, field):
    return error.code == "schema_mismatch" and crm.schema.field(table, field) in error.message


@pytest.mark.parametrize(
    ("collection", "table", "field"),
    [
        *(("requisitions", "objects", field) for field in ("_wsId", "groupId", "stageId", "stageEnteredAt")),
        ("groups", "groups", "stages"),
        ("groups", "groups", "_wsId"),
    ],
)
async def test_a_sweep_of_documents_that_lack_a_field_is_an_error(crm, collection, table, field):
    board = await Board.create(crm)
    await board.add()
    await misname(crm, collection, table, field)
    error = await crm.error(SWEEP, {"moveGroupId": str(board.move_group), "every": None})
    assert names(error, crm, table, field)
    assert f"[crm.fields.{table}]" in error.message


@pytest.mark.parametrize(("field", "value"), [("stageEnteredAt", "2020-01-01T00:00:00Z"), ("groupId", "a" * 24)])
async def test_a_field_of_a_type_that_no_query_would_match_is_an_error(crm, field, value):
    board = await Board.create(crm)
    await board.add(**{field: value})
    error = await crm.error(SWEEP, {"moveGroupId": str(board.move_group), "every": None})
    assert names(error, crm, "objects", field)


async def test_a_stage_without_its_id_archives_nothing(crm):
    board = await Board.create(crm)
    await board.add()
    group = await crm.insert("groups", stages=[{"code": "won"}])
    await crm.insert("requisitions", groupId=group, stageEnteredAt=datetime.now(UTC) - timedelta(days=99))
    error = await crm.error(SWEEP, {"moveGroupId": str(board.move_group), "every": None})
    assert names(error, crm, "stages", "_id")
    assert not any("inArchive" in requisition for requisition in await crm.find("requisitions"))


async def test_some_documents_may_lack_a_field(crm):
    board = await Board.create(crm)
    await crm.insert("requisitions", title="not on a board")
    await board.add()
    assert await crm.run(SWEEP, {"moveGroupId": str(board.move_group), "every": None}) == {"archived": 1, "moved": 0}


@pytest.mark.parametrize("field", ["_wsId", "model", "objectId", "participants"])
async def test_no_second_chat_is_made_beside_one_with_other_names(crm, field):
    deal = await crm.insert("deals")
    await crm.insert("chats", model="deal", objectId=deal, participants=[])
    await misname(crm, "chats", "chats", field)
    error = await crm.error(add_participant.ACTION, {"model": "deal", "objectId": str(deal), "employeeIds": ["li"]})
    assert names(error, crm, "chats", field)
    assert await crm.collection("chats").count_documents({}) == 1


async def test_no_second_chat_is_made_beside_one_that_spells_the_model_in_another_way(crm):
    deal = await crm.insert("deals")
    await crm.insert("chats", model="Deal", objectId=deal, participants=[])
    error = await crm.error(add_participant.ACTION, {"model": "deal", "objectId": str(deal), "employeeIds": ["li"]})
    assert (error.code, "'Deal'" in error.message) == ("schema_mismatch", True)


@pytest.mark.parametrize(("collection", "table"), [("leads", "objects"), ("employees", "employees")])
async def test_no_object_is_written_where_the_workspace_has_another_name(crm, collection, table):
    await crm.insert(collection)
    await misname(crm, collection, table, "_wsId")
    error = await crm.error(
        create_object.ACTION, {"model": "lead", "fields": {"employee" + crm.schema.id_suffix: str(ObjectId())}}
    )
    assert names(error, crm, table, "_wsId")


@pytest.mark.parametrize("field", ["fileId", "name"])
async def test_an_attachment_with_other_names_is_neither_waited_for_nor_sent(crm, hook, field):
    given = {"url": hook.url, "method": "POST", "files": {"f": await crm.attachment("a.txt", b"a")}}
    await misname(crm, "attaches", "attaches", field)
    assert names(await crm.error(request_url.ACTION, given), crm, "attaches", field)


async def test_a_token_under_another_name_is_not_called_unknown(crm):
    await crm.insert("ws_object_tokens", token="t", model="deal", objectId=await crm.insert("deals"))
    await misname(crm, "ws_object_tokens", "tokens", "token")
    assert names(await crm.error(dialog_hook.ACTION, {"token": "t", "wsId": WS}), crm, "tokens", "token")


async def test_an_id_is_not_added_to_participants_that_are_documents(crm):
    deal, members = await crm.insert("deals"), [{"user": ObjectId(), "role": "owner"}]
    chat = await crm.insert("chats", model="deal", objectId=deal, participants=members)
    error = await crm.error(add_participant.ACTION, {"model": "deal", "objectId": str(deal), "employeeIds": ["li"]})
    assert names(error, crm, "chats", "participants")
    assert (await crm.read("chats", chat))["participants"] == members


@pytest.mark.parametrize("link", [{"kind": "lead", "ref": 1}, ObjectId("a" * 24)])
async def test_a_link_is_not_added_beside_links_of_another_shape(crm, link):
    deal = await crm.insert("deals", links=[link])
    error = await crm.error(create_object.ACTION, {"model": "lead", "links": [{"model": "deal", "id": str(deal)}]})
    assert names(error, crm, "links", "model")
    assert not await crm.find("leads")
