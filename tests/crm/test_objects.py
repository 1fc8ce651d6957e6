import asyncio
from datetime import UTC, datetime

import pytest
from bson import ObjectId
from starlette.responses import Response

from activities.actions.add_participant import ACTION as ADD
from activities.actions.create_object import ACTION as CREATE
from genjin.machine.outcomes import NotYet
from tests.crm.harness import OTHER_WS, WS, bench_with

LI, WANG = "65f0000000000000000000a1", "65f0000000000000000000a2"


async def test_an_object_is_created_once_with_its_links_files_place_and_markdown(crm, hook):
    contact, stored = await crm.insert("contacts"), await crm.attachment("a.txt", b"a")
    hook.answer("/b.pdf", Response(b"%PDF"))
    owner, due = "owner" + crm.schema.id_suffix, "due" + crm.schema.date_suffix
    given = {
        "wsId": WS,
        "model": "lead",
        "fields": {"title": "$5 off", owner: LI, due: "2027-03-01T10:00:00+08:00", "note": "**你好**"},
        "markdownFields": ["note"],
        "attaches": [stored, f"{hook.url}/b.pdf"],
        "links": [{"model": "contact", "id": str(contact)}] * 2,
        "geo": {"lat": 31.2, "lng": 121.5, "address": "上海"},
    }
    result = await crm.run(CREATE, given, key="k")
    assert await crm.run(CREATE, given, key="k") == result

    [lead] = await crm.find("leads")
    assert (str(lead["_id"]), lead["_wsId"]) == (result["id"], ObjectId(WS))
    assert (lead["title"], lead[owner]) == ("$5 off", ObjectId(LI))
    assert lead[due] == datetime(2027, 3, 1, 2, tzinfo=UTC)
    assert (lead["note"], lead["note" + crm.schema.html_suffix]) == ("**你好**", "<p><strong>你好</strong></p>\n")
    assert lead["geo"] == {"type": "Point", "coordinates": [121.5, 31.2], "address": "上海"}
    assert [await crm.content(attach_id) for attach_id in lead["attaches"]] == [b"a", b"%PDF"]
    assert lead["links"] == [{"model": "contact", "id": contact}]
    assert (await crm.read("contacts", contact))["links"] == [{"model": "lead", "id": lead["_id"]}]
    assert len(hook.calls) == 1


async def test_a_repeat_finishes_the_links_that_a_crash_left_out(crm):
    contact = await crm.insert("contacts")
    given = {"model": "deal", "links": [{"model": "contact", "id": str(contact)}]}
    await crm.run(CREATE, given, key="k")
    await crm.collection("contacts").update_one({}, {"$unset": {crm.schema.field("objects", "links"): ""}})
    await crm.run(CREATE, given, key="k")
    assert len((await crm.read("contacts", contact))["links"]) == 1


@pytest.mark.parametrize(
    "markdown",
    [
        "<script>alert(1)</script>",
        "<img src=x onerror=alert(1)>",
        '<a href="javascript:alert(1)">x</a>',
        "<svg onload=alert(1)>",
    ],
)
async def test_script_does_not_survive_into_the_html(crm, markdown):
    html = "note" + crm.schema.html_suffix
    given = {"model": "task", "fields": {html: markdown}, "markdownFields": {"note": markdown}}
    task = await crm.read("tasks", (await crm.run(CREATE, given))["id"])
    assert task["note"] == markdown
    assert "alert" not in task[html]


async def test_bad_input_names_its_field_and_writes_nothing(crm, hook):
    foreign = str(await crm.insert("contacts", OTHER_WS))
    workspace, contact = crm.schema.field("objects", "_wsId"), "contact" + crm.schema.id_suffix
    hook.answer("/gone", 404)
    for given, named in [
        ({"model": "user"}, "model"),
        ({"wsId": OTHER_WS}, "wsId"),
        ({"fields": {"$where": 1}}, "$where"),
        ({"fields": {"a": [{"$set": 1}]}}, "a.$set"),
        ({"fields": {"a.b": 1}}, "a.b"),
        ({"fields": {workspace: OTHER_WS}}, f"fields.{workspace}"),
        ({"fields": {"big": 2**64}}, "big"),
        ({"fields": {contact: foreign}}, f"fields.{contact}"),
        ({"fields": {f"_{contact}": foreign}}, f"fields._{contact}"),
        ({"markdownFields": {"$x": "a"}}, "$x"),
        ({"links": [{"model": "contact", "id": foreign}]}, "links.0.id"),
        ({"links": [{"model": "user", "id": foreign}]}, "links.0.model"),
        ({"attaches": [await crm.attachment("a", b"a", OTHER_WS)]}, "attaches.0"),
        ({"attaches": [f"{hook.url}/gone"]}, "attaches.0"),
        ({"geo": {"lat": 121.5, "lng": 31.2}}, "geo.lat"),
    ]:
        assert named in (await crm.error(CREATE, {"model": "lead"} | given)).message
    assert await crm.collection("leads").count_documents({}) == 0
    assert "links" not in await crm.read("contacts", foreign)


async def test_a_new_requisition_has_the_ids_and_the_date_that_the_sweep_needs(crm):
    fields = crm.schema.stored("requisitions", {"groupId": LI, "stageId": WANG})
    created = await crm.run(CREATE, {"model": crm.schema.model("requisition"), "fields": fields})
    stored = await crm.read("requisitions", created["id"])
    assert (stored["groupId"], stored["stageId"]) == (ObjectId(LI), ObjectId(WANG))
    assert stored["stageEnteredAt"] == stored["createdAt"]


async def test_an_object_waits_for_its_attachments(crm):
    given = {"model": "lead", "attaches": [await crm.attachment("a", b"a", status="downloading")]}
    assert isinstance(await crm.outcome(CREATE, given), NotYet)
    assert await crm.collection("leads").count_documents({}) == 0


async def test_the_crms_own_unique_index_is_not_mistaken_for_a_repeat(crm_url):
    async with bench_with(mongo_url=crm_url, crm={"models": {"order": "shop_orders"}}) as crm:
        await crm.collection("shop_orders").create_index("phone", unique=True)
        await crm.run(CREATE, {"model": "order", "fields": {"phone": "13800000000"}})
        error = await crm.error(CREATE, {"model": "order", "fields": {"phone": "13800000000"}})
    assert (error.code, "phone" in error.message, "138" in error.message) == ("duplicate", True, False)


async def test_participants_are_a_set_and_a_repeat_gives_the_same_answer(crm):
    deal = {"model": "deal", "objectId": str(await crm.insert("deals"))}
    for _ in range(2):
        assert await crm.run(ADD, deal | {"employeeIds": [LI, LI]}, key="k") == {"added": [LI]}
    assert await crm.run(ADD, deal | {"employeeIds": [LI, WANG]}) == {"added": [WANG]}
    [chat] = await crm.find("chats")
    assert (chat["_wsId"], chat["participants"]) == (ObjectId(WS), [ObjectId(LI), ObjectId(WANG)])


async def test_jobs_that_race_share_one_chat_and_add_each_employee_once(crm):
    deal = {"model": "deal", "objectId": str(await crm.insert("deals"))}
    results = await asyncio.gather(*(crm.run(ADD, deal | {"employeeIds": ["li", f"e{n}"]}) for n in range(8)))
    [chat] = await crm.find("chats")
    assert sorted(chat["participants"]) == sorted(name for result in results for name in result["added"])
    assert len(chat["participants"]) == 9


async def test_a_chat_that_the_crm_made_is_used(crm):
    deal = await crm.insert("deals")
    chat = await crm.insert("chats", model="deal", objectId=deal, participants=["li"])
    await crm.run(ADD, {"model": "deal", "objectId": str(deal), "employeeIds": ["wang"]})
    assert (await crm.read("chats", chat))["participants"] == ["li", "wang"]


async def test_another_workspaces_object_or_employee_is_refused(crm):
    given = {"model": "deal", "objectId": str(await crm.insert("deals")), "employeeIds": [LI]}
    for field, foreign in [
        ("objectId", str(await crm.insert("deals", OTHER_WS))),
        ("employeeIds", [str(await crm.insert("employees", OTHER_WS))]),
    ]:
        assert field in (await crm.error(ADD, given | {field: foreign})).message
    assert await crm.collection("chats").count_documents({}) == 0
