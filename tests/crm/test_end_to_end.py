"""From a message on the queue to its effect and its result, through real worker and bridge processes."""

import asyncio
import json
import time
import uuid

import pytest
from bson import ObjectId
from starlette.responses import Response

from adapters.mongo.connection import Mongo
from adapters.mongo.filters import LetterFilter
from adapters.mongo.inbox import Inbox
from engine.operations.dead_letters import list_dead_letters, redrive
from genjin.errors import InvalidInput
from tests.crm.harness import OTHER_WS, WS, Bench, Board
from tests.support.oauth import OAuthServer
from tests.support.system import running
from tests.support.waiting import eventually

QUICKLY = {"delay": "50ms"}
BIG_ID = 7615917337495251231


class Producer:
    """What the CRM does: it publishes jobs, and reads their results."""

    def __init__(self, system, schema, results):
        self.system, self.schema, self.results = system, schema, results

    async def enqueue(self, message, **options):
        await self.system.enqueue(self.schema.message(message), **options)

    async def send(self, type, data, *, reports=True, **envelope):
        """Return the job's id."""
        job = envelope.setdefault("id", uuid.uuid4().hex)
        handler = {"resultHandler": self.handler(job)} if reports else {}
        await self.enqueue({"type": type, "data": {"wsId": WS} | data | handler, **envelope})
        return job

    def handler(self, job):
        return {"event": "done", "queue": f"results-{self.system.name}", "data": {"job": job}}

    def reports(self, job):
        return [message for message in map(self.schema.report, self.results) if message["data"]["job"] == job]

    async def report(self, job):
        return (await eventually(lambda: self.reports(job), timeout=40))[0]["data"]

    async def result(self, type, data, **envelope):
        report = await self.report(await self.send(type, data, **envelope))
        assert report["isError"] is False, report
        return report["result"]

    async def dead_letters(self, workspace=WS, **fields):
        letters = (await list_dead_letters(self.system.services, workspace, LetterFilter())).to_json()["items"]
        return [letter for letter in letters if fields.items() <= letter.items()]

    async def redrive(self, letter):
        await redrive(self.system.services, WS, LetterFilter(id=letter["id"]), by="tester", dry_run=False)


@pytest.fixture(scope="module")
async def system(schema, stack, tmp_path_factory):
    crm = schema.settings | {"attachment_check": "300ms", "ignored_keys": ["botId"]}
    async with running(stack, tmp_path_factory.mktemp("crm"), settings={"crm": crm}) as system:
        yield system


@pytest.fixture(scope="module")
async def producer(system, schema):
    return Producer(system, schema, await system.collect(f"results-{system.name}"))


@pytest.fixture
def crm(system, schema):
    return Bench(system.services, schema)


async def test_a_call_is_retried_under_one_key_and_its_result_keeps_every_digit(producer, hook):
    hook.answer("/", 503, Response(status_code=429, headers={"retry-after": "0.5"}), lambda call: call.json)
    given = {"url": hook.url, "method": "POST", "params": {"p_id": BIG_ID}, "retry": QUICKLY, "botId": 7}
    assert (await producer.result("requestUrl", given))["body"] == {"p_id": BIG_ID}
    assert len(hook.calls) == 3
    assert len({call.headers["idempotency-key"] for call in hook.calls}) == 1
    assert hook.calls[2].time - hook.calls[1].time >= 0.5


async def test_a_message_with_an_id_runs_once_and_those_without_run_each_time(producer, system, hook):
    for _ in range(2):
        await producer.send("requestUrl", {"url": f"{hook.url}/once"}, id="twice")
        await producer.enqueue({"type": "requestUrl", "data": {"url": f"{hook.url}/each"}})
    await system.ended(f"{WS}:requestUrl:twice")
    await eventually(lambda: len(hook.at("/each")) == 2)
    assert len(hook.at("/once")) == 1


async def test_a_job_waits_for_run_at(producer, hook):
    due = time.time() + 1.5
    await producer.result("requestUrl", {"url": hook.url}, runAt=round(due * 1000))
    assert hook.calls[0].time >= due - 0.001


async def test_no_secret_of_a_request_or_its_reply_can_be_read_anywhere(producer, system, hook):
    google = OAuthServer(hook)
    hook.answer("/s3cret", Response(b"s3cret", 500), Response(b"s3cret", headers={"set-cookie": "s3cret"}))
    job = await producer.send(
        "authorizedRequestUrl",
        {
            "url": f"{hook.url}/s3cret?key=s3cret",
            "method": "POST",
            "headers": {"X-Api-Key": "s3cret"},
            "params": {"password": "s3cret"},
            "credentials": google.key_file(),
            "retry": QUICKLY,
        },
    )
    assert (await producer.report(job))["result"]["body"] == "s3cret"
    shown = await system.ended(instance := f"{WS}:authorizedRequestUrl:{job}")
    history = await (await system.temporal()).get_workflow_handle(instance).fetch_history()
    database = system.services.get(Mongo).database
    stored = [await database[name].find().to_list() for name in await database.list_collection_names()]
    readable = str([shown, system.logs(), stored, [event.SerializeToString() for event in history.events]])
    assert "127.0.0.1" in json.dumps(shown["trace"])
    for secret in ("s3cret", "ya29", "PRIVATE KEY"):
        assert secret not in readable


async def test_a_download_can_be_uploaded_again(producer, hook):
    hook.answer("/in", Response(b"%PDF", headers={"content-disposition": "attachment; filename*=UTF-8''%E8%A6%81.pdf"}))
    kept = await producer.result("requestUrl", {"url": f"{hook.url}/in", "isFileResponse": True})
    await producer.result("requestUrl", {"url": f"{hook.url}/out", "method": "POST", "files": {"f": kept["attachId"]}})
    part = hook.at("/out")[0].parts["f"]
    assert (part.get_filename(), part.get_payload(decode=True)) == ("要.pdf", b"%PDF")


async def test_a_job_waits_on_a_timer_for_its_attachment_and_uses_no_attempt(producer, system, crm):
    attach_id = await crm.attachment("a.txt", b"a", status="downloading")
    job = await producer.send("createObject", {"model": "task", "attaches": [attach_id], "retry": {"attempts": 1}})

    async def waiting():
        shown = await system.show(f"{WS}:createObject:{job}")
        return shown and shown["nextTimerAt"]

    await eventually(waiting)
    await crm.update("attaches", attach_id, status="ready")
    task = await crm.read("tasks", (await producer.report(job))["result"]["id"])
    assert task["attaches"] == [ObjectId(attach_id)]


async def test_a_chain_runs_in_order_in_the_first_messages_workspace(producer, system, crm, hook):
    deal = str(await crm.insert("deals"))
    joining = {"model": "deal", "objectId": deal, "employeeIds": ["li"], "resultHandler": producer.handler("joined")}
    chained = [
        {"queue": system.queue, "action": "addParticipant", "data": joining},
        {"queue": system.queue, "action": "requestUrl", "data": {"url": hook.url}},
    ]
    created = await producer.result("createObject", {"model": "lead", "fields": {"title": "张三"}}, chained=chained)
    await eventually(lambda: hook.calls)
    assert (await crm.read("leads", created["id"]))["title"] == "张三"
    assert (await crm.find("chats", objectId=ObjectId(deal)))[0]["participants"] == ["li"]
    assert (await producer.report("joined"))["result"] == {"added": ["li"]}


async def test_a_reported_failure_lets_the_chain_go_on_and_can_still_be_redriven(producer, system, hook):
    hook.answer("/first", Response("no such order", 404), 200)
    chained = [{"queue": system.queue, "action": "requestUrl", "data": {"url": f"{hook.url}/next"}}]
    job = await producer.send("requestUrl", {"url": f"{hook.url}/first"}, chained=chained)
    error = {"kind": "permanent", "code": "http_404", "message": "127.0.0.1 answered 404 Not Found"}
    error |= {"status": 404, "body": "no such order", "truncated": False}
    assert await producer.report(job) == {"job": job, "isError": True, "error": error}
    await eventually(lambda: hook.at("/next"))

    await system.ended(instance := f"{WS}:requestUrl:{job}")
    [letter] = await eventually(lambda: producer.dead_letters(instance=instance))
    await producer.redrive(letter)
    failure, success = await eventually(lambda: len(producer.reports(job)) == 2 and producer.reports(job))
    assert (success["data"]["isError"], success["id"] != failure["id"]) == (False, True)
    await system.ended(instance)
    assert len(hook.at("/next")) == 1


async def test_an_unreported_failure_is_not_forgotten_and_stops_the_chain_until_a_redrive(producer, system, hook):
    hook.answer("/first", 500, 500, 200)
    chained = [{"queue": system.queue, "action": "requestUrl", "data": {"url": f"{hook.url}/next"}}]
    given = {"url": f"{hook.url}/first", "retry": QUICKLY | {"attempts": 2}}
    job = await producer.send("requestUrl", given, reports=False, chained=chained)
    instance = f"{WS}:requestUrl:{job}"
    assert (await system.ended(instance))["status"] == "failed"
    [letter] = await eventually(lambda: producer.dead_letters(instance=instance))
    assert "500" in letter["reason"]
    assert not hook.at("/next")

    await producer.redrive(letter)
    await eventually(lambda: hook.at("/next"))
    assert len({call.headers["idempotency-key"] for call in hook.at("/first")}) == 1
    assert not await producer.dead_letters(instance=instance)


async def test_a_malformed_message_is_a_dead_letter_and_the_next_is_not_held_up(producer, system, hook):
    await system.enqueue(b"{", message_id="broken")
    await producer.enqueue({"type": "sendFax", "data": {"wsId": WS}}, message_id="unknown")
    await producer.result("requestUrl", {"url": hook.url})
    [broken] = await eventually(lambda: producer.dead_letters("default", messageId="broken"))
    [unknown] = await eventually(lambda: producer.dead_letters(messageId="unknown"))
    assert "not valid JSON" in broken["reason"]
    assert "sendFax" in unknown["reason"]


async def test_a_bad_argument_reaches_the_result_handler_by_name(producer):
    report = await producer.report(await producer.send("createObject", {"model": "lead", "fields": {"$where": 1}}))
    assert (report["error"]["kind"], "$where" in report["error"]["message"]) == ("permanent", True)


async def test_an_unknown_key_fails_the_job_by_name_writes_nothing_and_stops_the_chain(producer, system, crm):
    chained = [{"queue": system.queue, "action": "createObject", "data": {"model": "contact"}}]
    given = {"wsId": None, "workspaceId": WS, "model": "contact", "objectData": {"title": "张三"}}
    job = await producer.send("createObject", given, chained=chained)
    error = (await producer.report(job))["error"]
    assert (error["code"], "workspaceId" in error["message"], "objectData" in error["message"]) == (
        "unknown_key",
        True,
        True,
    )
    shown = await system.ended(instance := f"default:createObject:{job}")
    assert (shown["status"], "chain" in {line.get("step") for line in shown["trace"]}) == ("failed", False)
    await eventually(lambda: producer.dead_letters("default", instance=instance))
    assert not await crm.find("contacts")


async def test_a_job_that_is_terminated_reports_in_the_crms_own_names(producer, system, hook):
    job = await producer.send("requestUrl", {"url": hook.url}, runAt="2999-01-01")
    await system.until(instance := f"{WS}:requestUrl:{job}", step="runAt")
    await (await system.temporal()).get_workflow_handle(instance).terminate()
    report = await producer.report(job)
    assert (report["isError"], report["error"]["code"]) == (True, "cancelled")


async def test_half_an_emoji_does_not_stop_a_job(producer, crm):
    created = await producer.result("createObject", {"model": "lead", "fields": {"title": "好的\ud83d"}})
    assert (await crm.read("leads", created["id"]))["title"] == "好的\ufffd"


HOOK_LOGIC = """
flow: call-back
trigger: {on: dialog.hook, instanceKey: objectId, reenter: afterEnd}
void: never
steps:
  - id: task
    action: createObject
    with:
      model: task
      fields: {title: "${{ trigger.payload.text }}"}
      links: [{model: "${{ trigger.model }}", id: "${{ trigger.objectId }}"}]
    saveAs: task
  - id: join
    action: addParticipant
    with: {model: task, objectId: "${{ ctx.task.id }}", employeeIds: [li]}
  - id: tell
    action: requestUrl
    with: {url: "HOOK/told?text=${{ trigger.payload.text }}"}
"""


async def test_a_dialog_hook_starts_a_flow_whose_steps_are_the_same_actions(producer, system, crm, hook):
    await system.publish({"call-back.yaml": HOOK_LOGIC.replace("HOOK", hook.url)}, workspace=WS)
    deal = await crm.insert("deals")
    await crm.insert("ws_object_tokens", token="t1", model="deal", objectId=deal)
    given = {"wsId": None, "token": "t1", "payload": {"text": "a&b"}}
    assert await producer.result("dialogHook", given) == {"model": "deal", "objectId": str(deal)}

    shown = await system.ended(f"{WS}:call-back:{deal}")
    assert shown["status"] == "completed"
    task = await crm.read("tasks", shown["ctx"]["task"]["id"])
    assert (task["title"], task["links"]) == ("a&b", [{"model": "deal", "id": deal}])
    assert (await crm.find("chats", objectId=task["_id"]))[0]["participants"] == ["li"]
    assert hook.at("/told")[0].query == "text=a%26b"


async def test_a_flow_event_on_the_queue_goes_to_the_inbox(producer, system):
    await producer.enqueue({"type": "deal.won", "data": {"wsId": WS, "customerId": "c1"}})
    await eventually(lambda: system.services.get(Inbox).collection.find_one({"workspace": WS, "type": "deal.won"}))


async def test_an_automations_algorithm_is_typed(system):
    flow = "flow: typed\ntrigger: {on: a.b, instanceKey: id, reenter: never}\nvoid: never\nsteps: [{id: s, %s}]"
    with pytest.raises(InvalidInput, match="soon"):
        await system.publish({"typed.yaml": flow % "delay: soon"})
    await system.publish({"typed.yaml": flow % "delay: 1h"})
    stored = await system.services.get(Mongo).database["automation_workflow"].find().to_list()
    assert any("1h" in str(automation["algorithm"]) for automation in stored)


async def archived(crm, requisition):
    return (await crm.read("requisitions", requisition)).get("inArchive")


async def test_the_sweep_reports_its_counts_and_then_repeats_by_a_schedule(producer, system, crm):
    board = await Board.create(crm)
    await board.add(), await board.add(isImportant=True)
    given = {"moveGroupId": str(board.move_group), "every": "1s"}
    assert await producer.result("checkRequisitionsToArchive", given) == {"archived": 1, "moved": 1}
    later = await board.add()
    await eventually(lambda: archived(crm, later))
    await (await system.temporal()).get_schedule_handle(f"genjin:sweep:{WS}").delete()


async def test_a_restarted_worker_keeps_its_token_ends_its_job_and_sweeps_from_the_settings(
    producer, system, crm, hook
):
    google, answered = OAuthServer(hook), asyncio.Event()
    given = {
        "url": google.api_url,
        "credentials": google.key_file(),
        "scopes": "https://www.googleapis.com/auth/spreadsheets",
    }
    await producer.result("authorizedRequestUrl", given)
    board = await Board.create(crm, OTHER_WS)
    requisition = await board.add()

    async def late(call):
        await answered.wait()
        return 200

    hook.answer("/slow", late)
    interrupted = await producer.send("requestUrl", {"url": f"{hook.url}/slow"})
    await eventually(lambda: hook.at("/slow"))
    system.workers[0].kill()
    answered.set()
    system.written["workspaces"] = {OTHER_WS: {"archive": {"move_group_id": str(board.move_group)}}}
    system.write_settings()
    await system.start(*system.workers)

    await producer.result("authorizedRequestUrl", given)
    assert len(google.granted) == 1
    await eventually(lambda: archived(crm, requisition))
    assert (await producer.report(interrupted))["isError"] is False
    assert len({call.headers["idempotency-key"] for call in hook.at("/slow")}) == 1
