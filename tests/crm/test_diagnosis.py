import pytest

from adapters.crm.diagnosis import probes
from genjin.errors import PermanentError
from tests.crm.harness import Board


def examine(crm, collection):
    return probes(crm.services)[f"CRM collection {crm.schema.collection(collection)}"]()


async def test_documents_that_fit_and_empty_collections_pass(crm):
    board = await Board.create(crm)
    await board.add(priority=1)
    await crm.attachment("a.txt", b"a")
    await crm.insert("chats", model="deal", objectId=await crm.insert("deals"), participants=[])
    found = [await probe() for probe in probes(crm.services).values()]
    assert sum("documents sampled" in line for line in found) == 5
    assert sum("empty or missing" in line for line in found) == 6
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
    ],
)
async def test_stages_statuses_and_models_are_compared_too(crm, collection, fields, setting):
    await crm.insert(collection, **fields)
    with pytest.raises(PermanentError, match=setting):
        await examine(crm, collection)


async def test_a_tokens_expiry_under_another_spelling_is_found(crm):
    theirs = "_" + crm.schema.field("tokens", "expiresAt")
    await crm.insert("ws_object_tokens", token="t", model="deal", objectId=1, **{theirs: 1})
    with pytest.raises(PermanentError, match=theirs):
        await examine(crm, "ws_object_tokens")
