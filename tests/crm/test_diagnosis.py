from datetime import UTC, datetime

import pytest
from bson import ObjectId

from adapters.crm.diagnosis import probes
from genjin.errors import PermanentError
from tests.crm.harness import WS, Board, bench_with, own_database


def examine(crm, collection):
    return probes(crm.services)[f"CRM collection {crm.schema.collection(collection)}"]()


async def test_documents_that_fit_and_empty_collections_pass(crm):
    board = await Board.create(crm)
    await board.add(priority=1)
    await crm.attachment("a.txt", b"a")
    for name in ("leads", "tasks", "contacts", "dialog_messages", "ws_object_tokens", "employees"):
        await crm.collection(name).delete_one({"_id": await crm.insert(name)})
    await crm.insert("chats", model="deal", objectId=await crm.insert("deals"), participants=[])
    found = [await probe() for probe in probes(crm.services).values()]
    assert sum("documents sampled" in line for line in found) == 5
    assert sum("it is empty" in line for line in found) == 6
    line = await examine(crm, "requisitions")
    assert f"none has {crm.schema.field('objects', 'isImportant')}" in line
    assert "other fields: priority" in line


async def test_every_name_that_does_not_fit_is_given_with_the_likely_one(crm):
    group, stage = (crm.schema.field("objects", name) for name in ("groupId", "stageId"))
    await crm.insert("requisitions", **{f"_{group}": 1}, stageEnteredAt="s3cret")
    with pytest.raises(PermanentError) as raised:
        await examine(crm, "requisitions")
    for part in (f"has {group} (some have _{group})", f"has {stage}", "as a date", "[crm.fields.objects]"):
        assert part in raised.value.message
    assert "s3cret" not in raised.value.message


async def test_a_few_documents_under_the_wrong_names_do_not_hide_the_misfit(crm):
    theirs = "_" + crm.schema.field("chats", "objectId")
    for fields in ({theirs: 1}, {theirs: 2}, {"objectId": 1}):
        await crm.insert("chats", model="deal", participants=[], **fields)
    with pytest.raises(PermanentError, match=f"2 sampled documents have {theirs}"):
        await examine(crm, "chats")


@pytest.mark.parametrize(
    ("collection", "fields", "setting"),
    [
        ("groups", {"stages": [{"code": 1}]}, "crm.fields.stages"),
        ("attaches", {"name": "a", "fileId": 1, "status": "done"}, "crm.fields.attach_statuses"),
        ("chats", {"model": "Deal", "objectId": 1, "participants": []}, "crm.stored_models"),
        ("chats", {"model": "deal", "objectId": 1, "participants": [{"user": 1}]}, "a list of documents"),
        ("deals", {"links": [{"kind": "lead", "ref": 1}]}, "kind, ref: .*crm.fields.links"),
        ("deals", {"owner": ObjectId(), "watchers": [ObjectId()]}, "owner, watchers .*crm.id_fields"),
        ("deals", {"due": datetime.now(UTC)}, "due .*crm.date_fields"),
    ],
)
async def test_what_is_inside_a_field_is_compared_too(crm, collection, fields, setting):
    await crm.insert(collection, **fields)
    with pytest.raises(PermanentError, match=setting):
        await examine(crm, collection)


async def test_a_tokens_expiry_under_another_spelling_is_found(crm):
    theirs = "_" + crm.schema.field("tokens", "expiresAt")
    await crm.insert("ws_object_tokens", token="t", model="deal", objectId=1, **{theirs: 1})
    with pytest.raises(PermanentError, match=theirs):
        await examine(crm, "ws_object_tokens")


async def test_a_flag_or_an_expiry_that_may_have_another_name_must_be_named(mongo_url):
    url = own_database(mongo_url)
    async with bench_with(mongo_url=url) as crm:
        await (await Board.create(crm)).add(starred=True, inArchive=False)
        await crm.insert(
            "ws_object_tokens", token="t", model="deal", objectId=1, until=datetime(2100, 1, 1, tzinfo=UTC)
        )
        for collection, cause in (("requisitions", "isImportant.*starred"), ("ws_object_tokens", "expiresAt.*until")):
            with pytest.raises(PermanentError, match=cause):
                await examine(crm, collection)
    named = {"objects": {"isImportant": "isImportant"}, "tokens": {"expiresAt": "until"}}
    async with bench_with(mongo_url=url, crm={"fields": named}) as crm:
        await examine(crm, "requisitions"), await examine(crm, "ws_object_tokens")


async def test_a_missing_collection_fails_once_the_settings_describe_a_crm(mongo_url):
    url = own_database(mongo_url)
    async with bench_with(mongo_url=url) as unused:
        await unused.collection("conversations").insert_one({})
        assert "nothing was compared" in await examine(unused, "chats")
    async with bench_with(mongo_url=url, crm={"database": url.rpartition("/")[2]}) as crm:
        with pytest.raises(PermanentError, match=r"conversations.*\[crm.collections\]"):
            await examine(crm, "chats")


async def test_a_sweep_with_no_model_to_sweep_is_found(crm_url):
    swept = {WS: {"archive": {"move_group_id": "g"}}}
    for settings, cause in (({"workspaces": swept}, "crm.requisition_model"), ({}, None)):
        async with bench_with(mongo_url=crm_url, crm={"models": {"a": "b"}}, **settings) as crm:
            probe = probes(crm.services)["CRM sweep"]
            if cause:
                with pytest.raises(PermanentError, match=cause):
                    await probe()
            else:
                assert "crm.requisition_model" in await probe()
