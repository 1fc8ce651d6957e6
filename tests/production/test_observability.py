"""What an operator sees from outside: Temporal's search and history, traces, metrics, readiness and logs."""

import asyncio
import json
import time
import uuid

import aio_pika
import pytest
from prometheus_client.parser import text_string_to_metric_families

from adapters.mongo.filters import InstanceFilter
from engine.operations.instances import retry
from tests.engine.flows import go, ping, publish, stop
from tests.support.waiting import eventually

WAIT = {"id": "wait", "waitFor": [{"on": "order.paid"}], "timeout": "3d"}


async def test_instances_are_found_by_flow_version_step_customer_and_outcome(system):
    await publish(system, "found", WAIT)
    await system.send_all([go("found", "张三"), go("found", "gone")])
    for customer in ("张三", "gone"):
        await system.until(f"default:found:{customer}", step="wait")
    await publish(system, "found", WAIT | {"id": "linger"})
    await system.send_all([go("found", "new"), stop("found", "gone")])
    await system.until("default:found:new", step="linger", version=2)
    client = await system.temporal()
    searches = {
        "GenjinWorkspace = 'default'": {"张三", "gone", "new"},
        "GenjinVersion = 2": {"new"},
        "GenjinStep = 'wait' AND GenjinOutcome = 'running'": {"张三"},
        "GenjinCustomer = '张三'": {"张三"},
        "GenjinOutcome = 'voided'": {"gone"},
    }

    async def finds(query, customers):
        runs = client.list_workflows(f"GenjinFlow = 'found' AND {query}")
        assert {run.id.rpartition(":")[2] async for run in runs} == customers, query
        return True

    for query, customers in searches.items():
        await eventually(lambda query=query, customers=customers: finds(query, customers))

    async def details(customer):
        handle = client.get_workflow_handle(f"default:found:{customer}")
        return (await handle.query("__temporal_workflow_metadata")).current_details

    assert "At `wait`, waiting for `order.paid` until 2" in await details("张三")
    assert "Void on: `found.stop`" in await details("张三")
    assert "**voided** at `wait`: `found.stop`" in await details("gone")

    code, out, err = await system.genjin("replay", "--query", "GenjinFlow = 'found'")
    assert (code, out) == (0, "3 replayed, 0 failed.\n"), err


async def test_a_failed_jobs_history_shows_method_host_status_and_attempts(system, hook):
    hook.answer("/down", 503)
    data = {"url": f"{hook.url}/down", "method": "post", "retry": {"attempts": 2, "delay": "20ms"}}
    await system.enqueue({"type": "requestUrl", "id": "explained", "data": data})
    await system.ended("default:requestUrl:explained")
    handle = (await system.temporal()).get_workflow_handle("default:requestUrl:explained")

    async def closed():
        return (await handle.describe()).close_time

    await eventually(closed)
    events = (await handle.fetch_history()).events
    labels = [json.loads(event.user_metadata.summary.data) for event in events if event.HasField("user_metadata")]
    attempts = [label for label in labels if label.startswith("requestUrl: POST")]
    assert attempts == [f"requestUrl: POST 127.0.0.1, attempt {number}" for number in (1, 2)]
    failure = events[-1].workflow_execution_failed_event_attributes.failure
    assert (failure.message.endswith("127.0.0.1 answered 503 Service Unavailable"), failure.stack_trace) == (True, "")


async def one_trace(collector, instance, expected):
    """`expected` are (service, span), from the root down."""

    def arrived():
        found = collector.trace_of(instance)
        assert [(service, span.name) for service, span in found] == expected
        return [span for _, span in found]

    root, *rest = spans = await eventually(arrived)
    assert {(span.trace_id, span.parent_span_id) for span in rest} == {(root.trace_id, root.span_id)}
    return spans


async def test_one_trace_runs_from_a_callback_to_each_outgoing_call(system, sandbox, collector):
    flow = """
trigger: {on: friend.added, instanceKey: customerId, when: event.state == 'traced', reenter: never}
void: never
steps:
  - {id: welcome, action: sendWelcome, with: {text: 你好}}
  - {id: later, delay: 100ms}
  - {id: tell, action: requestUrl, with: {connection: hook, url: /traced}}
"""
    await system.publish({"traced.yaml": flow})
    await sandbox.add_customer("li", "traced", state="traced")
    in_worker = [("genjin-worker", name) for name in ("sendWelcome", "start traced", "requestUrl")]
    await one_trace(collector, "default:traced:traced", [("genjin-bridge", "POST /wecom"), *in_worker])


async def test_one_trace_runs_from_a_queue_message_to_each_attempt(system, hook, collector):
    hook.answer("/flaky", 503, 200)
    data = {"url": f"{hook.url}/flaky", "retry": {"delay": "20ms"}}
    await system.enqueue({"type": "requestUrl", "id": "traced", "data": data})
    in_worker = [("genjin-worker", name) for name in ("start requestUrl", "requestUrl", "requestUrl")]
    spans = await one_trace(collector, "default:requestUrl:traced", [("genjin-bridge", "receive"), *in_worker])
    assert [span.status.message for span in spans[2:]] == ["http_503", ""]


async def test_a_callers_trace_is_continued(system, collector):
    await publish(system, "continued", ping("call"))
    headers = system.headers() | {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    await system.http.post(f"{system.bridge_url}/v1/events", json=go("continued"), headers=headers)
    in_worker = [("genjin-worker", name) for name in ("start continued", "requestUrl")]
    spans = await one_trace(collector, "default:continued:c1", [("genjin-bridge", "POST /v1"), *in_worker])
    assert spans[0].trace_id.hex() == "ab" * 16


async def test_a_trace_runs_on_through_chained_result_and_emitted_messages(system, hook, collector):
    trace, queue, channel = "ef" * 16, f"traced-{system.name}", await system.channel()
    out = await channel.declare_queue(queue, durable=True)
    await publish(system, "emitting", {"id": "out", "action": "emit", "with": {"type": "emitted", "queue": queue}})
    chained = [
        {"queue": system.queue, "action": "requestUrl", "data": {"url": hook.url}},
        {"queue": system.queue, "action": "emitting.go", "data": {"customerId": "c1"}},
    ]
    for name, envelope in (("reported", {"chained": chained}), ("expired", {"runAt": "2001-01-01T00:00:00Z"})):
        data = {"url": hook.url, "resultHandler": {"event": name, "queue": queue}}
        body = json.dumps({"type": "requestUrl", "data": data, **envelope}).encode()
        message = aio_pika.Message(body, headers={"traceparent": f"00-{trace}-{'cd' * 8}-01"})
        await channel.default_exchange.publish(message, system.queue)
    messages = [await eventually(lambda: out.get(no_ack=True, fail=False)) for _ in range(3)]
    parents = {json.loads(message.body)["type"]: message.headers["traceparent"].split("-") for message in messages}

    def senders():
        spans = {span.span_id.hex(): span for _, span in collector.spans() if span.trace_id.hex() == trace}
        found = {kind: spans[parent[2]].name for kind, parent in parents.items() if parent[2] in spans}
        assert found == {"reported": "reportResult", "expired": "reportResult", "emitted": "emit"}
        received = [span.parent_span_id.hex() for span in spans.values() if span.name == "receive"]
        return sorted(spans[parent].name if parent in spans else parent for parent in received) == [
            *("cd" * 8, "cd" * 8, "publishChained", "publishChained")
        ]

    await eventually(senders)


@pytest.mark.parametrize("header", ["junk", 7, b"\xff", {"a": 1}])
async def test_a_message_with_a_broken_traceparent_runs_all_the_same(system, hook, header):
    job = {"type": "requestUrl", "id": uuid.uuid4().hex, "data": {"url": hook.url}}
    message = aio_pika.Message(
        json.dumps(job).encode(), headers={"traceparent": bytearray(header) if header == b"\xff" else header}
    )
    await (await system.channel()).default_exchange.publish(message, system.queue)
    assert (await system.ended(f"default:requestUrl:{job['id']}"))["status"] == "completed"


async def scrape(system, url):
    families = text_string_to_metric_families((await system.http.get(f"{url}/metrics")).text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


async def test_a_worker_serves_its_attempts_and_readiness_on_its_metrics_port(system, hook):
    refused = ("genjin_attempts_total", "requestUrl", "permanent")
    before = (await scrape(system, system.worker_url)).get(refused, 0)
    hook.answer("/counted", 404)
    await system.enqueue({"type": "requestUrl", "id": "counted", "data": {"url": f"{hook.url}/counted"}})
    await system.ended("default:requestUrl:counted")
    assert (await scrape(system, system.worker_url))[refused] == before + 1
    ready = await system.http.get(f"{system.worker_url}/readyz")
    assert ready.json() == {"ready": True, "mongo": True, "temporal": True, "polling": True}
    assert (await scrape(system, system.bridge_url))["genjin_stuck_workflows",] == 0


async def test_a_jobs_latency_counts_from_when_it_was_due_and_leaves_out_a_redrive(system, hook):
    async def slowly(call):
        await asyncio.sleep(0.3)
        return 404

    async def failed_so_far():
        found = await scrape(system, system.worker_url)
        return [found.get((f"genjin_job_latency_seconds_{part}", "failed", "requestUrl"), 0) for part in parts]

    parts, due = ("count", "sum"), time.time() + 2
    count, total = await failed_so_far()
    hook.answer("/timed", slowly)
    data = {"url": f"{hook.url}/timed"}
    await system.enqueue({"type": "requestUrl", "id": "timed", "runAt": round(due * 1000), "data": data})
    await system.ended(instance := "default:requestUrl:timed")
    await retry(system.services, "default", InstanceFilter(id=instance), by="tester", dry_run=False)
    await system.ended(instance)
    assert len(hook.at("/timed")) == 2
    new_count, new_total = await failed_so_far()
    assert new_count == count + 1
    assert 0.3 <= new_total - total <= hook.at("/timed")[1].time - due


async def test_every_log_line_is_json_even_from_temporals_core(system):
    client = await system.temporal()
    broken = await client.start_workflow("CustomerFlow", {}, id="undecodable", task_queue="genjin-live")
    await eventually(lambda: "Failing workflow task" in system.logs())
    await broken.terminate()
    lines = [json.loads(line) for line in system.logs().splitlines()]
    assert all({"event", "level", "timestamp", "process"} <= line.keys() for line in lines)
