"""Records the histories and the MongoDB documents beside this file again: `python -m tests.replay.record`.

They stand for instances that are in production. Recording again forgives every change since the last recording, so
do it only when nobody has such instances. Otherwise patch, as the runbook shows, and add a case with `--add`.
"""

import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path

from bson import json_util

from adapters.mongo.connection import Mongo
from adapters.mongo.filters import InstanceFilter
from cli.sandbox.app import Sandbox
from cli.stack.servers import Stack
from engine.operations import instances as operations
from tests.crm.harness import WS, Bench, Board
from tests.replay.stored import DOCUMENTS, FLOWS, HISTORIES, SECRET_KEY
from tests.support.oauth import OAuthServer
from tests.support.serving import serve
from tests.support.system import running
from tests.support.targets import target
from tests.support.waiting import eventually

_PASSING = {"genjin_bell", "genjin_turns", "genjin_tokens"}
_OF_THIS_MACHINE = {"identity": "worker", "stackTrace": "", "workerInstanceKey": "", "namespace": "default"}
_TEN_YEARS_S = 3650 * 86_400


class Recorder:
    def __init__(self, system, hook, sandbox):
        self.system, self.hook, self.sandbox = system, hook, sandbox
        self.histories = {}

    async def keep(self, name, instance, status, run=None):
        """Export it as an operator would. A `status` of None is for one that is still waiting."""
        if status:
            assert (shown := await self.system.ended(instance, timeout=90))["status"] == status, shown
            await eventually(lambda: self._closed(instance))

        async def at_rest():
            arguments = ("workflow", "show", "-w", instance, *(("-r", run) if run else ()), "-o", "json")
            events = json.loads(await self.system.temporal_cli(*arguments))["events"]
            return (status or any("timerStartedEventAttributes" in event for event in events)) and events

        events = await eventually(at_rest)
        self.histories[name] = _scrubbed(events)
        earlier = events[0]["workflowExecutionStartedEventAttributes"].get("continuedExecutionRunId")
        if earlier:
            await self.keep(f"{name}-before", instance, status, earlier)

    async def _closed(self, instance):
        return (await (await self.system.temporal()).get_workflow_handle(instance).describe()).close_time

    async def waiting(self):
        self.hook.answer("/order", {"name": "张三"})
        await self.system.send("order.placed", {"customerId": "waits"})
        later = {"type": "requestUrl", "id": "later", "runAt": round(time.time()) + _TEN_YEARS_S}
        await self.system.enqueue(later | {"data": {"url": "http://127.0.0.1/later"}})
        await self.system.until("default:waiting:waits", step="wait")
        await self.system.until("default:requestUrl:later", step="runAt")
        await self.keep("flow-waiting", "default:waiting:waits", None)
        await self.keep("job-waiting", "default:requestUrl:later", None)

    async def every_step(self):
        await self.system.send("tour.begun", {"customerId": "c1"})
        await self.system.until("default:every-step:c1", step="answer")
        await self.system.send_all(
            [{"type": f"tour.{what}", "data": {"customerId": "c1"}} for what in ("noted", "answered")]
        )
        await self.keep("flow-every-step", "default:every-step:c1", "completed")

    async def wecom(self):
        for customer in ("stays", "leaves"):
            await self.sandbox.add_customer("li", customer)
        await eventually(lambda: self.sandbox.tasks("stays") and self.sandbox.tasks("leaves"))
        self.sandbox.tap("stays")
        await self.sandbox.remove_customer("li", "leaves")
        await self.keep("flow-voided", "default:new-customer:li:leaves", "voided")
        await self.keep("flow-confirmed", "default:new-customer:li:stays", "completed")

    async def batch(self):
        """Of three customers in one task, one buys and one opts out. The third gets the task that replaces it."""
        endings = {"member": "completed", "buyer": "voided", "opts-out": "completed"}
        self.sandbox.add_customers("wang", list(endings))
        await self.system.send_all(
            [{"type": "offer.made", "data": {"customerId": name, "employeeId": "wang"}} for name in endings]
        )
        await eventually(lambda: all(map(self.sandbox.tasks, endings)), timeout=60)
        await self.system.send("deal.won", {"customerId": "buyer"})
        await self.system.send("customer.optedOut", {"customerId": "opts-out"})
        await eventually(lambda: len(self.sandbox.tasks("member")) > 1 and self.sandbox.tap("member"), timeout=60)
        for name, status in endings.items():
            await self.keep(f"flow-batch-{name}", f"default:members:{name}", status)

    async def early_answer(self):
        async def click(call):
            await self.sandbox.click("boss", call["body"]["template_card"]["task_id"], "同意")
            await asyncio.sleep(3)

        self.sandbox.after("message/send", click, containing="折扣")
        await self.system.send("discount.wanted", {"customerId": "c1"})
        await self.keep("flow-early-answer", "default:discount:c1", "completed")

    async def calls(self):
        async def slowly(call):
            await asyncio.sleep(2)
            return 200

        self.hook.answer("/flaky", 503, 503, 200)
        self.hook.answer("/slow", slowly)
        self.hook.answer("/gone", 404, 200)
        await self.system.send_all([{"type": "call.wanted", "data": {"path": p}} for p in ("flaky", "slow", "gone")])
        await self.keep("flow-attempts", "default:call:flaky", "completed")
        await self.keep("flow-slow-errand", "default:call:slow", "completed")
        await self.keep("flow-failed", "default:call:gone", "failed")
        failed = InstanceFilter(id="default:call:gone")
        await operations.retry(self.system.services, "default", failed, by="recorder", dry_run=False)
        await self.keep("flow-retried", "default:call:gone", "completed")

    async def loop(self):
        await self.system.send("loop.begun", {"customerId": "c1"})
        await self.system.until("default:loop:c1", step="wait")
        handle, turns = (await self.system.temporal()).get_workflow_handle("default:loop:c1"), 0
        first = (await handle.describe()).run_id
        while (await handle.describe()).run_id == first:
            await self.system.send("loop.turned", {"customerId": "c1"})
            await self.system.until("default:loop:c1", ctx={"turns": (turns := turns + 1)})
        await self.system.send("loop.ended", {"customerId": "c1"})
        await self.keep("flow-continued", "default:loop:c1", "completed")

    async def operators(self):
        ways = {
            "signal": (("signal", "--name", "event", "-i", '{"type": "order.paid"}'), "completed"),
            "cancel": (("cancel",), "cancelled"),
        }
        for name, (command, status) in ways.items():
            await self.system.send("order.placed", {"customerId": name})
            await self.system.until(instance := f"default:waiting:{name}", step="wait")
            await self.system.temporal_cli("workflow", *command, "-w", instance)
            await self.keep(f"flow-{name}", instance, status)

    async def jobs(self):
        crm, google, results = Bench(self.system.services), OAuthServer(self.hook), f"results-{self.system.name}"
        await self.system.collect(results)
        deal, board = await crm.insert("deals"), await Board.create(crm)
        await crm.insert("ws_object_tokens", token="t1", model="deal", objectId=deal)
        await board.add()
        self.hook.answer("/down", 503)
        scope = "https://www.googleapis.com/auth/spreadsheets"
        jobs = {
            "requestUrl": {"url": f"{self.hook.url}/ok"},
            "authorizedRequestUrl": {"url": google.api_url, "credentials": google.key_file(), "scopes": scope},
            "createObject": {"model": "lead", "fields": {"title": "张三"}},
            "addParticipant": {"model": "deal", "objectId": str(deal), "employeeIds": ["li"]},
            "dialogHook": {"token": "t1", "payload": {"text": "你好"}},
            "checkRequisitionsToArchive": {"moveGroupId": str(board.move_group)},
        }
        common = {"wsId": WS, "resultHandler": {"event": "done", "queue": results}}
        chained = [{"queue": results, "action": "requestUrl", "data": {}}]
        for kind, data in jobs.items():
            await self.system.enqueue({"type": kind, "id": "done", "data": common | data, "chained": chained})
        down = {"url": f"{self.hook.url}/down", "method": "POST", "retry": {"attempts": 3, "delay": "100ms"}}
        await self.system.enqueue({"type": "requestUrl", "id": "down", "data": common | down})
        for kind in jobs:
            await self.keep(f"job-{kind}", f"{WS}:{kind}:done", "completed")
        await self.keep("job-failed", f"{WS}:requestUrl:down", "failed")


def _scrubbed(value):
    if isinstance(value, list):
        return [_scrubbed(item) for item in value]
    if not isinstance(value, dict):
        return value
    # A sticky queue is named after its worker's host.
    sticky = {"name": "sticky"} if value.get("kind") == "TASK_QUEUE_KIND_STICKY" else {}
    return {name: _OF_THIS_MACHINE.get(name, _scrubbed(item)) for name, item in value.items()} | sticky


async def _documents(system):
    database = system.services.get(Mongo).database
    names = sorted(set(await database.list_collection_names()) - _PASSING)
    return {name: found for name in names if (found := await database[name].find().to_list())}


async def record(stack, folder):
    sandbox = Sandbox()
    async with target() as hook, serve(sandbox) as url:
        workspace = {"wecom": sandbox.settings(url), "connections": {"hook": {"base_url": hook.url}}}
        async with running(
            stack, folder, settings={"secret_key": SECRET_KEY, "workspaces": {"default": workspace}}
        ) as system:
            sandbox.configure(callback_url=f"{system.bridge_url}/wecom/default")
            flows = {path.name: path.read_text(encoding="utf-8") for path in FLOWS.glob("*.yaml")}
            await system.publish({name: flows[name] for name in ("waiting.yaml", "thank.yaml")})
            recorder = Recorder(system, hook, sandbox)
            await recorder.waiting()
            documents = await _documents(system)
            await system.publish(flows)
            cases = (
                recorder.every_step,
                recorder.wecom,
                recorder.batch,
                recorder.early_answer,
                recorder.calls,
                recorder.loop,
                recorder.operators,
                recorder.jobs,
            )
            await asyncio.gather(*(case() for case in cases))
    await sandbox.close()
    return recorder.histories, documents


def _continue_early(server):
    """Have the server suggest continuing as new after 60 events rather than 4,096, which keeps the files small."""
    prepare = server._prepare

    def prepared():
        process = prepare()
        process._command = [*process._command, "--dynamic-config-value=limit.historyCount.suggestContinueAsNew=60"]
        return process

    server._prepare = prepared


def main(adding):
    with tempfile.TemporaryDirectory() as name, Stack(Path(name, "stack"), usual_ports=False, autostart=False) as stack:
        _continue_early(stack.temporal)
        stack.start()
        histories, documents = asyncio.run(record(stack, Path(name)))
    HISTORIES.mkdir(exist_ok=True)
    if not adding:
        for old in HISTORIES.glob("*.json"):
            old.unlink()
        text = json_util.dumps(documents, json_options=json_util.CANONICAL_JSON_OPTIONS, indent=1, ensure_ascii=False)
        DOCUMENTS.write_text(text + "\n", encoding="utf-8")
    new = {name: events for name, events in histories.items() if not (HISTORIES / f"{name}.json").exists()}
    for name, events in new.items():
        lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in events)
        (HISTORIES / f"{name}.json").write_text(f'{{"events":[\n{lines}\n]}}\n')
    print(f"Recorded {len(new)} histories.")


if __name__ == "__main__":
    main(adding="--add" in sys.argv[1:])
