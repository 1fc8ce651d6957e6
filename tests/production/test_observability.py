"""What an operator sees from outside: Temporal's search and history, traces, metrics, readiness and logs."""

import json

from prometheus_client.parser import text_string_to_metric_families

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


async def test_every_log_line_is_json_even_from_temporals_core(system):
    client = await system.temporal()
    broken = await client.start_workflow("CustomerFlow", {}, id="undecodable", task_queue="genjin-live")
    await eventually(lambda: "Failing workflow task" in system.logs())
    await broken.terminate()
    lines = [json.loads(line) for line in system.logs().splitlines()]
    assert all({"event", "level", "timestamp", "process"} <= line.keys() for line in lines)
