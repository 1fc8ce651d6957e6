"""Work that release 0.1.0 began is finished by the present code, with nothing lost or sent twice.

Run it with `make upgrade`. It takes a few minutes, so its name keeps it out of `make test`.
The fixture begins all the work and then follows the changelog's upgrade steps. Each test finishes one kind of work.
"""

import asyncio
import json
from datetime import datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from adapters.mongo.connection import STORED_FORMAT, Mongo
from cli.sandbox.app import Sandbox
from tests.crm.harness import WS, Bench, Board
from tests.support.serving import serve
from tests.support.system import running
from tests.support.targets import target
from tests.support.waiting import eventually
from tests.upgrade.release import Release, event, install

pytestmark = pytest.mark.timeout(900)

# The timer and the send window must still be waiting when the old worker stops.
LONGER_THAN_THE_START = timedelta(seconds=60)

WITH_AN_UNSENT_TASK = {
    "task": ["tapped-meanwhile", "tapped", "voided", "opts-out"],
    "unawaited": ["unawaited", "unawaited-voided"],
    "reworded": ["reworded"],
}

FLOWS = {
    "follow": """
trigger: {on: friend.added, instanceKey: [employeeId, customerId], reenter: never}
void: [{on: [friend.removed, deal.won, employee.left]}]
steps:
  - {id: welcome, action: sendWelcome, with: {text: 欢迎}}
  - {id: wait, waitFor: [{on: follow.due}], timeout: 3d}
  - {id: text, action: sendText, with: {text: 跟进}, await: confirmed, timeout: 1d}
""",
    "task": """
trigger: {on: task.go, instanceKey: customerId, reenter: never}
void: [{on: deal.won}]
steps:
  - {id: text, action: sendText, with: {text: 群发}, await: confirmed, timeout: 1d}
  - {id: report, action: requestUrl, with: {connection: hook, url: "/sent/${{ trigger.customerId }}"}}
""",
    "unawaited": """
trigger: {on: unawaited.go, instanceKey: customerId, reenter: never}
void: [{on: deal.won}]
steps:
  - {id: text, action: sendText, with: {text: 不等}}
""",
    "reworded": """
trigger: {on: reworded.go, instanceKey: customerId, reenter: never}
void: never
steps:
  - {id: text, action: sendText, with: {text: 旧价}, await: confirmed, timeout: 1d}
""",
    "paused": """
trigger: {on: paused.go, instanceKey: customerId, reenter: never}
void: never
steps:
  - {id: wait, waitFor: [{on: paused.due}], timeout: 3d}
  - {id: text, action: sendText, with: {text: 暂停}}
""",
    "approval": """
trigger: {on: approval.go, instanceKey: customerId, reenter: never}
void: never
steps:
  - {id: ask, action: askApproval, with: {to: Manager, title: 折扣, options: [同意, 拒绝]}, timeout: 1d, saveAs: answer}
  - {id: tell, action: notifyEmployee, with: {to: asker, text: "${{ ctx.answer.choice }}"}}
""",
    "exclusive": """
trigger: {on: exclusive.go, instanceKey: customerId, reenter: never}
exclusive: {group: one-at-a-time, by: employeeId}
void: never
steps:
  - {id: wait, delay: 3d}
""",
    # Today's `check` refuses the braces.
    "lax": """
trigger: {on: lax.go, instanceKey: customerId, reenter: never}
void: never
steps:
  - {id: wait, waitFor: [{on: lax.due}], timeout: 3d}
  - {id: tell, action: notifyEmployee, with: {to: lax, text: "{{ trigger.customerId }}"}}
""",
    "price": """
trigger: {on: price.go, instanceKey: customerId, reenter: never}
void: never
steps:
  - {id: text, action: sendText, with: {text: 99 元}}
""",
}
TIMED_FLOWS = {
    "timer": """
trigger: {on: timer.go, instanceKey: customerId, reenter: never}
void: never
steps:
  - {id: wait, delay: SECONDSs}
  - {id: text, action: sendText, with: {text: 到时}}
""",
    "window": """
trigger: {on: window.go, instanceKey: customerId, reenter: never}
void: never
sendWindow: {hours: "HOURS"}
steps:
  - {id: text, action: sendText, with: {text: 开门}}
""",
}


def job(hook, name, **data):
    handler = {"event": name, "queue": hook.results_queue}
    return {"type": "requestUrl", "id": name, "data": {"url": f"{hook.url}/{name}", "resultHandler": handler, **data}}


async def begin_flows(old, sandbox):
    await old.publish(FLOWS)
    await old.publish({"price": FLOWS["price"].replace("99", "9")})
    await old.api("POST", "flows/price/rollback")

    contacts = [("li", name) for name in ("waits", "won", "left")]
    contacts += [("LiMing", name) for name in ("mixed-waits", "mixed-won", "mixed-left")] + [("WangWu", "orphan")]
    for employee, customer in contacts:
        await sandbox.add_customer(employee, customer)
        await old.until(f"default:follow:{employee}:{customer}", step="wait")

    sandbox.add_customers("li", ["paused", "timer", "window"])
    await old.send(event("paused.go", "paused"), event("approval.go", "asks"), event("lax.go", "lax"))
    await old.send(event("exclusive.go", "holder", "LiMing", id="stored-by-the-release"))
    for instance in ("paused:paused", "lax:lax", "exclusive:holder"):
        await old.until(f"default:{instance}", step="wait")
    await old.api("POST", "flows/paused/pause")
    await old.send(event("paused.due", "paused"))
    await old.until("default:paused:paused", step="text")
    await eventually(sandbox.cards)


async def begin_jobs(old, hook, board):
    system = old.system
    hook.answer("/retrying", 503)
    hook.answer("/dead", 404)
    chained = [{"queue": system.queue, "action": "requestUrl", "data": {"url": f"{hook.url}/chained"}}]
    await system.enqueue(
        job(hook, "retrying", retry={"attempts": 100, "delay": "3s", "factor": 1.02}) | {"chained": chained}
    )
    await system.enqueue(job(hook, "done"))
    await system.enqueue(job(hook, "dead"))
    sweep = {"wsId": WS, "moveGroupId": str(board.move_group), "every": "5s"}
    await system.enqueue({"type": "checkRequisitionsToArchive", "id": "sweep", "data": sweep})
    await old.until("default:requestUrl:done", status="completed")
    await old.until("default:requestUrl:dead", status="failed")
    await eventually(lambda: len(hook.at("/retrying")) >= 2)
    await is_swept(board)


async def is_swept(board):
    requisition = await board.add()

    async def archived():
        return (await board.crm.read("requisitions", requisition)).get("inArchive")

    return await eventually(archived, timeout=60)


async def begin_tasks(old, sandbox):
    """They come late, because an older task is read less often and the tests would wait for that."""
    for flow, customers in WITH_AN_UNSENT_TASK.items():
        sandbox.add_customers("li", customers)
        await old.send(*(event(f"{flow}.go", customer) for customer in customers))
        await eventually(lambda customers=customers: all(map(sandbox.tasks, customers)), timeout=60)


async def begin_timed_flows(old):
    """Returns the time at which each one's message is due."""
    opens = datetime.now(ZoneInfo("Asia/Shanghai")) + LONGER_THAN_THE_START + timedelta(minutes=1)
    hours, seconds = f"{opens:%H:%M}-{opens + timedelta(hours=1):%H:%M}", str(LONGER_THAN_THE_START.seconds)
    await old.publish({n: text.replace("HOURS", hours).replace("SECONDS", seconds) for n, text in TIMED_FLOWS.items()})
    await old.send(event("timer.go", "timer"), event("window.go", "window"))
    await old.until("default:window:window", step="text")
    timer = await old.until("default:timer:timer", step="wait")
    return {"timer": datetime.fromisoformat(timer["nextTimerAt"]), "window": opens.replace(second=0, microsecond=0)}


async def check_before_upgrading(system):
    for command in (["doctor"], ["replay", "--query", "ExecutionStatus = 'Running'"]):
        code, out, err = await system.genjin(*command)
        assert code == 0, out + err


async def upgrade(old, sandbox, hook):
    """The changelog's steps, with events and messages arriving between them."""
    system = old.system
    await system.stop(*system.workers)
    assert not any(map(sandbox.tasks, ("paused", "timer", "window"))), "the release was meant to leave these waiting"
    sandbox.tap(customer="tapped-meanwhile")
    await sandbox.remove_customer("li", "left")
    await sandbox.remove_customer("LiMing", "mixed-left")
    await old.send(event("follow.due", "left"), event("follow.due", "mixed-left", "LiMing"))
    await old.send({"type": "employee.left", "data": {"employeeId": "WangWu"}}, event("follow.due", "orphan", "WangWu"))
    sandbox.add_customers("li", ["unrouted"])
    await old.send(event("task.go", "unrouted"))
    await system.enqueue(job(hook, "unstarted"))
    await old.until("default:requestUrl:unstarted", status="running")

    await system.stop(*system.bridges)
    await system.enqueue(job(hook, "queued"))
    system.bridges[:] = [system.process("bridge", "bridge", "--port", str(old.port))]
    await system.start(*system.bridges)
    # No worker has migrated the records yet. The release's token must still be good.
    await old.send(event("deal.won", "mixed-won", "liming"), event("follow.due", "mixed-won", "LiMing"))

    system.workers[:] = [system.process(f"worker{n}", "worker") for n in range(2)]
    await system.start(*system.workers)


async def keep_tapping(sandbox):
    """These tasks are sent as soon as they can be, since a late tap is noticed only after a long gap between reads."""
    while True:
        for customer in ("tapped", "unawaited", "unrouted", "timer", "window"):
            sandbox.tap(customer=customer)
        await asyncio.sleep(0.2)


@pytest.fixture(scope="module")
async def world(stack, tmp_path_factory):
    python, sandbox = install(tmp_path_factory.mktemp("release")), Sandbox()
    async with serve(sandbox) as url, target() as hook:
        workspace = {"wecom": sandbox.settings(url), "connections": {"hook": {"base_url": hook.url}}}
        folder, settings = tmp_path_factory.mktemp("upgrade"), {"workspaces": {"default": workspace}}
        async with running(stack, folder, workers=0, bridges=0, settings=settings) as system:
            old, board = Release(python, system), await Board.create(Bench(system.services))
            hook.results_queue = f"results-{system.name}"
            results = await system.collect(hook.results_queue)
            await old.start()
            sandbox.configure(callback_url=f"{system.bridge_url}/wecom/default")
            await begin_flows(old, sandbox)
            await begin_jobs(old, hook, board)
            records = system.services.get(Mongo).own("instances")
            assert await records.distinct("format") == [1], "the release's code was meant to store these"
            await check_before_upgrading(system)
            await begin_tasks(old, sandbox)
            due = await begin_timed_flows(old)
            await upgrade(old, sandbox, hook)
            tapping = asyncio.create_task(keep_tapping(sandbox))
            yield SimpleNamespace(system=system, sandbox=sandbox, hook=hook, board=board, results=results, due=due)
            tapping.cancel()
    await sandbox.close()


async def status(world, instance):
    return (await world.system.ended(f"default:{instance}", timeout=300))["status"]


def got(world, customer):
    return [message["text"] for message in world.sandbox.received(customer)]


def tasks(world, customer):
    return [task["status"] for task in world.sandbox.tasks(customer)]


async def tap_when_made(world, customer):
    await eventually(lambda: world.sandbox.tap(customer=customer), timeout=60)


def errors_reported(world, name):
    return [result["data"]["isError"] for result in world.results if result["type"] == name]


@pytest.mark.parametrize(("employee", "customer"), [("li", "waits"), ("LiMing", "mixed-waits")])
async def test_a_waiting_customer_goes_on(world, employee, customer):
    await world.system.send_all([event("follow.due", customer, employee.lower())])
    await tap_when_made(world, customer)
    assert await status(world, f"follow:{employee}:{customer}") == "completed"
    assert got(world, customer) == ["欢迎", "跟进"]


async def test_a_void_counts_whichever_version_stored_it_and_however_it_spells_the_employee(world):
    await world.system.send_all([event("deal.won", "won"), event("follow.due", "won")])
    for key in ("li:won", "li:left", "LiMing:mixed-won", "LiMing:mixed-left", "WangWu:orphan"):
        customer = key.partition(":")[2]
        assert (key, await status(world, f"follow:{key}")) == (key, "voided")
        assert (got(world, customer), tasks(world, customer)) == (["欢迎"], [])


async def test_an_entry_and_an_exclusion_under_the_old_spelling_still_bar_another(world):
    await status(world, "follow:LiMing:mixed-left")
    await world.system.send_all([event("friend.added", "mixed-left", "liming"), event("exclusive.go", "new", "liming")])

    async def refusals():
        return sorted(await world.system.services.get(Mongo).own("verdicts").distinct("reason"))

    async def both_are_refused():
        return await refusals() == ["exclusive", "reenter"]

    await eventually(both_are_refused)
    assert await world.system.show("default:exclusive:new") is None


@pytest.mark.parametrize(("flow", "customer"), [("task", "voided"), ("unawaited", "unawaited-voided")])
async def test_an_unsent_task_is_withdrawn_by_a_void(world, flow, customer):
    await world.system.send_all([event("deal.won", customer)])
    assert await status(world, f"{flow}:{customer}") == "voided"
    assert (got(world, customer), tasks(world, customer)) == ([], ["cancelled"])


async def test_an_unsent_task_is_withdrawn_by_an_opt_out(world):
    await world.system.send("customer.optedOut", {"customerId": "opts-out"})
    assert await status(world, "task:opts-out") == "completed"
    assert (got(world, "opts-out"), tasks(world, "opts-out")) == ([], ["cancelled"])


async def test_an_unsent_task_can_be_given_new_wording(world):
    await world.system.publish({"reworded.yaml": FLOWS["reworded"].replace("旧价", "新价")})
    code, _, err = await world.system.genjin("upgrade", "reworded", "--yes")
    assert code == 0, err
    await eventually(lambda: tasks(world, "reworded") == ["cancelled", "waiting"], timeout=90)
    world.sandbox.tap(customer="reworded")
    assert (await status(world, "reworded:reworded"), got(world, "reworded")) == ("completed", ["新价"])


async def test_customers_get_records_from_the_events_that_the_release_stored(world):
    async def is_a_contact():
        _, out, _ = await world.system.genjin("customers", "show", "waits", "--json")
        return out and json.loads(out)["employees"]

    assert "li" in str(await eventually(is_a_contact, timeout=60))


async def test_a_message_held_by_a_pause_goes_out_on_resume(world):
    assert tasks(world, "paused") == []
    assert (await world.system.genjin("resume", "paused"))[0] == 0
    await tap_when_made(world, "paused")
    assert (await status(world, "paused:paused"), got(world, "paused")) == ("completed", ["暂停"])


async def test_an_approval_is_answered_on_the_card_that_the_release_sent(world):
    [(task_id, _)] = world.sandbox.cards().items()
    await world.sandbox.click("Manager", task_id, "同意")
    assert (await status(world, "approval:asks"), got(world, "asker")) == ("completed", ["同意"])
    assert len(world.sandbox.cards()) == 1


async def test_a_published_flow_that_check_now_refuses_keeps_running(world):
    await world.system.send_all([event("lax.go", "lax-new"), event("lax.due", "lax"), event("lax.due", "lax-new")])
    assert [await status(world, f"lax:{customer}") for customer in ("lax", "lax-new")] == ["completed"] * 2


async def test_what_the_release_rolled_back_is_not_published_again(world):
    (world.system.folder / "price.yaml").write_text(FLOWS["price"].replace("99", "9"), encoding="utf-8")
    code, out, err = await world.system.genjin("publish", "price.yaml")
    assert (code, "rolled back" in out + err) == (1, True)


async def test_a_job_in_retry_ends_under_one_key_and_its_chain_goes_on(world):
    world.hook.answer("/retrying", 200)
    assert await status(world, "requestUrl:retrying") == "completed"
    assert len({call.headers["idempotency-key"] for call in world.hook.at("/retrying")}) == 1
    await eventually(lambda: world.hook.at("/chained") and errors_reported(world, "retrying"))
    assert (len(world.hook.at("/chained")), errors_reported(world, "retrying")) == (1, [False])


@pytest.mark.parametrize("name", ["unstarted", "queued"])
async def test_a_job_that_came_during_the_upgrade_runs_once(world, name):
    assert await status(world, f"requestUrl:{name}") == "completed"
    await eventually(lambda: errors_reported(world, name))
    assert (len(world.hook.at(f"/{name}")), errors_reported(world, name)) == (1, [False])


async def test_a_dead_letter_can_be_redriven_and_its_failure_is_not_reported_again(world):
    world.hook.answer("/dead", 200)
    code, _, err = await world.system.genjin("dead-letters", "redrive", "--all", "--yes")
    assert code == 0, err
    await eventually(lambda: False in errors_reported(world, "dead"), timeout=60)
    assert errors_reported(world, "dead") == [True, False]


async def test_the_ids_that_the_release_has_seen_are_still_dropped(world):
    repeat, system = [event("exclusive.go", "holder", id="stored-by-the-release")], world.system
    answer = await system.http.post(f"{system.bridge_url}/v1/events", json=repeat, headers=system.headers())
    assert (answer.json()["stored"], answer.json()["repeated"]) == (0, 1)
    await system.enqueue(job(world.hook, "done"))
    await system.enqueue(job(world.hook, "after-the-repeat"))
    await status(world, "requestUrl:after-the-repeat")
    assert (len(world.hook.at("/done")), errors_reported(world, "done")) == (1, [False])


async def test_the_sweep_schedule_goes_on(world):
    assert await is_swept(world.board)


@pytest.mark.parametrize(("name", "text"), [("timer", "到时"), ("window", "开门")])
async def test_a_timer_and_a_send_window_keep_their_times(world, name, text):
    assert (await status(world, f"{name}:{name}"), got(world, name)) == ("completed", [text])
    assert world.sandbox.received(name)[0]["at"] >= world.due[name].timestamp() * 1000


async def test_a_task_that_was_sent_is_noticed_and_never_made_again(world):
    for customer in ("tapped-meanwhile", "tapped", "unrouted"):
        assert await status(world, f"task:{customer}") == "completed"
        assert (got(world, customer), tasks(world, customer)) == (["群发"], ["sent"])
        assert len(world.hook.at(f"/sent/{customer}")) == 1
    assert (await status(world, "unawaited:unawaited"), tasks(world, "unawaited")) == ("completed", ["sent"])


async def test_in_the_end_nothing_is_doubled_left_over_or_unreadable(world):
    system = world.system
    assert len(world.sandbox.calls("externalcontact/send_welcome_msg")) == 7
    assert len(world.sandbox.calls("externalcontact/add_msg_template")) == len(world.sandbox.tasks()) == 14
    assert await system.services.get(Mongo).own("instances").distinct("format") == [STORED_FORMAT]
    running_now = json.loads((await system.genjin("list", "--status", "running", "--json"))[1])
    assert [each["id"] for each in running_now] == ["default:exclusive:holder"]
    for command in ("doctor", "why waits", "stats follow", "messages", "audit", "flows", "customers list"):
        code, out, err = await system.genjin(*command.split())
        assert code == 0, f"{command}: {out}{err}"
    code, out, err = await system.genjin("replay", "--query", "WorkflowType IN ('CustomerFlow', 'CrmJob')")
    assert code == 0, out + err
    assert "Traceback" not in system.logs()
