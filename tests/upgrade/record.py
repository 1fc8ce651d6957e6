"""Has release 0.1.0 store the documents that `test_migration.py` migrates: `pytest tests/upgrade/record.py`."""

import pytest
from bson import json_util

from adapters.mongo.connection import Mongo
from cli.sandbox.app import Sandbox
from tests.replay.stored import SECRET_KEY
from tests.support.serving import serve
from tests.support.system import running
from tests.support.waiting import eventually
from tests.upgrade.release import FORMAT_1, Release, event, install

FLOWS = {
    "follow": """
trigger: {on: follow.go, instanceKey: [employeeId, customerId], reenter: never}
void: [{on: employee.left}]
steps: [{id: wait, delay: 3650d}]
""",
    "exclusive": """
trigger: {on: exclusive.go, instanceKey: customerId, reenter: never}
exclusive: {group: group, by: employeeId}
void: never
steps: [{id: wait, delay: 3650d}]
""",
    "forked": """
trigger: {on: forked.go, instanceKey: customerId, reenter: never}
void: never
steps: [{id: both, parallel: {one: [{id: first, delay: 3650d}], two: [{id: second, delay: 3650d}]}}]
""",
    "task": """
trigger: {on: task.go, instanceKey: customerId, reenter: never}
void: never
steps: [{id: text, action: sendText, with: {text: version 1}, await: confirmed, timeout: 3650d}]
""",
}
COLLECTIONS = ("automation_workflow", "genjin_workspaces", "genjin_instances", "genjin_ledger", "genjin_locks")
ENTRIES = [
    ("follow", "WangWu", "alone"),
    ("follow", "WangWu", "cancelled"),
    ("follow", "LiMing", "twice"),
    ("follow", "liming", "twice"),
    ("exclusive", "WangWu", "alone"),
    ("exclusive", "liming", "lower"),
    ("exclusive", "LiMing", "mixed"),
]


@pytest.mark.timeout(900)
async def test_record(stack, tmp_path, tmp_path_factory):
    python, sandbox = install(tmp_path_factory.mktemp("release")), Sandbox()
    async with serve(sandbox) as url:
        settings = {"secret_key": SECRET_KEY, "workspaces": {"default": {"wecom": sandbox.settings(url)}}}
        async with running(stack, tmp_path, workers=0, bridges=0, settings=settings) as system:
            await (old := Release(python, system)).start()
            await old.publish(FLOWS)
            for version in ("2", "3"):
                await old.publish({"task": FLOWS["task"].replace("version 1", f"version {version}")})
            await old.api("POST", "flows/task/rollback")

            for flow, employee, customer in ENTRIES:
                await old.send(event(f"{flow}.go", customer, employee))
                key = f"{employee}:{customer}" if flow == "follow" else customer
                await old.until(f"default:{flow}:{key}", step="wait")
            await old.api("POST", "instances/default:follow:WangWu:cancelled/cancel")
            sandbox.add_customers("li", ["unsent", "under-way"])
            await old.send(event("forked.go", "forked"), event("task.go", "unsent"))
            await system.enqueue({"type": "requestUrl", "id": "failed", "data": {"url": "not a URL"}})
            await old.until("default:requestUrl:failed", status="failed")

            ledger = system.services.get(Mongo).own("ledger")
            await eventually(lambda: ledger.find_one({"action": "sendText", "state": "accepted"}))
            sandbox.inject("externalcontact/add_msg_template", delay=10)
            await old.send(event("task.go", "under-way"))
            await eventually(lambda: sandbox.tasks("under-way"))

            async def all_at_rest():
                copy = await system.copy_database()
                records = copy["genjin_instances"]
                assert len(records) == len(ENTRIES) + 4
                return all(record.get("resting") or not record.get("open") for record in records) and copy

            copy = await eventually(all_at_rest)
    await sandbox.close()
    stored = {name: copy[name] for name in COLLECTIONS}
    options = json_util.CANONICAL_JSON_OPTIONS
    FORMAT_1.write_text(json_util.dumps(stored, json_options=options, ensure_ascii=False) + "\n", encoding="utf-8")
