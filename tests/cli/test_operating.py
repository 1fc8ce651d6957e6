"""The commands, against two workers and two bridges."""

import asyncio
import io
import json
import sys

import pytest

from adapters.clock import now_ms
from adapters.mongo import transitions
from adapters.mongo.filters import InstanceFilter
from adapters.mongo.instances import Instances
from adapters.mongo.messages import Messages
from adapters.mongo.record import Problem
from cli.project import operator
from engine.operations.instances import retry
from genjin.identity import effect_key
from genjin.machine.messages import Message
from tests.cli.running import genjin
from tests.support.operated import WAITING, WITH_WECOM, deployment
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
async def open_shop(stack, tmp_path_factory):
    async with deployment(stack, tmp_path_factory.mktemp("operating")) as open_shop:
        yield open_shop


@pytest.fixture
def shop(open_shop, monkeypatch):
    shop = open_shop()
    monkeypatch.chdir(shop.system.folder)
    return shop


@pytest.fixture
def run(shop):
    return lambda *arguments, status=0: asyncio.to_thread(genjin, *arguments, "-w", shop.name, status=status)


@pytest.fixture
def flow_file(tmp_path):
    (file := tmp_path / "nurture.yaml").write_text(WAITING)
    return file


def typed(monkeypatch, text):
    keyboard = io.StringIO(text)
    keyboard.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", keyboard)


async def test_a_sent_event_starts_an_instance_that_is_listed_and_shown(shop, run, flow_file):
    assert (await run("publish", flow_file)).out == "Published nurture version 1.\n"
    event = ("send", "lead.created", "--id", "e1", "--data", '{"customerId": "c1"}')
    assert "Stored" in (await run(*event)).out
    assert "Dropped" in (await run(*event)).out
    await shop.system.until(instance := f"{shop.name}:nurture:c1", step="wait")

    listed = {"id": instance, "flow": "nurture", "version": 1, "status": "running", "step": "wait", "reason": None}
    assert (await run("list", "--json")).json == [listed]
    shown = (await run("show", instance, "--json")).json
    assert shown.items() >= listed.items()
    assert shown["stepEnteredAt"] < shown["nextTimerAt"]
    assert "a delay of 1d" in (await run("show", instance)).out
    assert "has no instance" in (await run("show", "nobody", status=1)).err


async def test_show_gives_the_messages_of_that_instance_alone(shop, run):
    instances = await shop.waiting("c1", "c2")
    for record in [await shop.system.record(instance) for instance in instances]:
        fields = {"step": "wait", "employee_id": "li", "status": "skipped", "reason": "optedOut", "due_at": 0}
        key = effect_key(record.ref, record.flow, "wait", 1)
        message = Message(key=key, customer_id=record.customer, text=f"for {record.customer}", **fields)
        await shop.system.services.get(Messages).put(record, 1, [message])
    [shown] = (await run("show", instances[0], "--json")).json["messages"]
    assert (shown["text"], shown["status"], shown["reason"]) == ("for c1", "skipped", "optedOut")
    assert "skipped: the customer has opted out  for c2" in (await run("show", instances[1])).out


async def test_a_listing_reads_every_page_and_says_when_it_stops_early(shop, run, monkeypatch):
    monkeypatch.setattr("cli.listing._PAGE", 2)
    instances = await shop.waiting("c1", "c2", "c3")
    assert [item["id"] for item in (await run("list", "--json", "--since", "1h")).json] == instances
    assert (await run("list", "--json", "--until", "1h")).json == []
    assert [item["id"] for item in (await run("list", "--json", "--customer", "c2")).json] == [instances[1]]
    first = await run("list", "--limit", "1")
    assert len(first.out.splitlines()) == 2
    assert "There are more" in first.err
    assert "not a status" in (await run("list", "--status", "done", status=1)).err


async def test_versions_are_compared_rolled_back_and_audited(shop, run, flow_file):
    await run("publish", flow_file)
    assert "unchanged" in (await run("publish", flow_file)).out
    await shop.enter("c1")
    flow_file.write_text(WAITING.replace("1d", "2d"))
    draft = (await run("diff", flow_file)).out
    assert '"1d" -> "2d"' in draft
    assert "1 instance on version 1" in draft

    await run("publish", flow_file)
    assert "version 2 -> version 1" in (await run("diff", "nurture", 2, 1)).out
    assert "now starts on version 1" in (await run("rollback", "nurture")).out
    assert (await run("flows")).out.splitlines()[1].split()[:4] == ["nurture", "1", "live", "1"]
    assert [line.split()[:2] for line in (await run("flows", "nurture")).out.splitlines()[1:]] == [
        ["1", "live"],
        ["2", "0"],
    ]
    assert (await run("flows", "nurture", "--version", 2)).out == flow_file.read_text()
    audit = [(entry["action"], entry["by"]) for entry in (await run("audit", "--json")).json]
    assert audit == [(action, operator()) for action in ("rollback", "publish", "publish")]


async def test_publishing_names_mistakes_and_events_that_nothing_raises(run, flow_file):
    flow_file.write_text(WAITING.replace("1d", "soon"))
    assert f"{flow_file}:5:" in (await run("publish", flow_file, status=1)).err
    assert (await run("flows", "--json")).json == []
    flow_file.write_text(WAITING.replace("void: never", "void: [{on: customer.replied}]"))
    assert "no configured source raises customer.replied" in (await run("publish", flow_file)).err


async def test_a_pause_holds_an_action_until_it_is_resumed(shop, run):
    [instance] = await shop.about_to_call("c1")
    assert "--all" in (await run("pause", status=1)).err
    await run("pause", "order")
    await shop.pay("c1")

    async def held():
        return "held" in (await run("show", instance)).out

    await eventually(held)
    assert "Still paused by name: order" in (await run("resume", "--all")).out
    assert not shop.calls
    await run("resume", "order")
    assert (await shop.system.ended(instance))["status"] == "completed"
    assert len(shop.calls) == 1


async def test_cancelling_many_shows_the_count_and_waits_for_a_yes(shop, run, monkeypatch):
    first, *_ = await shop.waiting("c1", "c2", "c3")
    await run("cancel", first, "--reason", "asked us to stop")
    assert (await shop.system.ended(first))["reason"].endswith("asked us to stop")

    assert "--all" in (await run("cancel", "--yes", status=1)).err
    assert "empty" in (await run("cancel", "--flow", "", "--yes", status=2)).err
    assert "Cancel 2 running instances? Nothing was changed" in (await run("cancel", "--all", status=1)).err
    typed(monkeypatch, "n\n")
    await run("cancel", "--all", status=1)
    assert (await run("cancel", "--flow", "nurture", "--dry-run", "--json")).json["matched"] == 2
    typed(monkeypatch, "y\n")
    assert "Cancelled 2 running instances" in (await run("cancel", "--flow", "nurture")).out
    assert {item["status"] for item in (await run("list", "--json")).json} == {"cancelled"}


async def test_what_starts_while_the_count_is_on_screen_is_left_alone(shop, run, monkeypatch):
    await shop.waiting("c1")
    loop = asyncio.get_running_loop()
    monkeypatch.setattr(
        "cli.bulk.confirm", lambda *_, yes: asyncio.run_coroutine_threadsafe(shop.enter("late"), loop).result()
    )
    await run("cancel", "--all")
    assert [item["status"] for item in (await run("list", "--json")).json] == ["cancelled", "running"]


async def test_failed_instances_are_retried_singly_and_by_filter(shop, run):
    first, second = await shop.failed("c1", "c2")
    await run("retry", first)
    assert (await run("retry", "--step", "call", "--since", "1h", "--yes", "--json")).json["changed"] == 1
    for instance in (first, second):
        await shop.system.until(instance, status="completed")
    assert "it is completed" in (await run("retry", first, status=1)).err


async def test_a_refusal_has_a_code_and_values_beside_its_sentence(shop, run):
    first, second = await shop.failed("c1", "c2")
    await shop.system.send("order.placed", {"customerId": "c1"}, workspace=shop.name)
    await shop.system.until(first, entry=2)
    result = await retry(shop.system.services, shop.name, InstanceFilter(flow="order"), by="t", dry_run=False)
    assert [(each.id, each.code, each.values) for each in result.refusals] == [(first, "enteredAgain", {})]
    assert result.to_json() == {"matched": 2, "changed": 1, "refused": [f"{first}: it has entered again since"]}
    await shop.system.until(second, status="completed")
    assert f"cannot cancel {second}: it has already ended as completed" in (await run("cancel", second, status=1)).err


async def test_an_instance_whose_workflow_is_lost_is_listed_as_stuck_and_retried(shop, run):
    lost, _ = await shop.waiting("c1", "c2")
    # The workflow is really still there. With an earlier time the reconciler would look again, and clear the mark.
    problem = Problem(kind="lost", since=now_ms(), detail="it has no workflow")
    ref = (await shop.system.record(lost)).ref
    await shop.system.services.get(Instances).apply(ref, transitions.get_stuck(problem))
    [listed] = (await run("list", "--stuck", "--json")).json
    assert (listed["id"], listed["stuck"], listed["reason"]) == (lost, "lost", "stuck: it has no workflow")
    assert (await run("retry", "--stuck", "--yes", "--json")).json == {"matched": 1, "changed": 1, "refused": []}
    assert (await run("list", "--stuck", "--json")).json == []


async def test_dead_letters_are_listed_without_secrets_then_redriven_or_discarded(shop, run):
    job = await shop.dead_letters()
    assert "hunter2" not in (await run("dead-letters", "list", "--json")).out
    assert "requestUri is not a known type" in (await run("dead-letters", "list")).out
    [message] = (await run("dead-letters", "list", "--kind", "message", "--json")).json
    _, body, _ = await shop.system.genjin("dead-letters", "body", message["id"], "-w", shop.name)
    assert json.loads(body)["type"] == "requestUri"

    redriven = await run("dead-letters", "redrive", "--since", "1h", "--yes", status=1)
    assert "Redrove 1 dead letter" in redriven.out
    assert "1 refused" in redriven.err
    await shop.system.until(job, status="completed")
    assert [item["id"] for item in (await run("list", "--jobs", "--json")).json] == [job]

    await run("dead-letters", "discard", message["id"])
    assert (await run("dead-letters", "list", "--json")).json == []


async def test_an_approval_is_answered_with_one_of_its_options(shop, run):
    shop.name = WITH_WECOM
    instance = await shop.asking("c1")
    assert "choose one of 同意, 拒绝" in (await run("approve", instance, "yes", status=1)).err
    await run("approve", instance, "同意")
    assert (await shop.system.ended(instance))["ctx"]["answer"] == {"choice": "同意", "by": operator()}


async def test_a_token_can_by_default_send_and_read_but_not_change(shop, run):
    headers = {"Authorization": f"Bearer {(await run('token')).out.strip()}"}
    http, url = shop.system.http, f"{shop.system.bridge_url}/v1"
    assert (await http.post(f"{url}/events", json={"type": "deal.won"}, headers=headers)).status_code == 202
    assert (await http.get(f"{url}/flows", headers=headers)).status_code == 200
    assert (await http.post(f"{url}/flows/pause", headers=headers)).status_code == 403
