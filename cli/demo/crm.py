"""Part B: a CRM's `requestUrl` message, against a webhook that fails once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from adapters.amqp.broker import broker_url, connect
from adapters.amqp.publisher import Publisher
from cli.demo.stage import Stage, expect
from cli.instance_view import print_instance
from cli.output import say
from cli.stack.ports import LOOPBACK
from genjin.crm.messages import DEFAULT_WORKSPACE, Outgoing
from genjin.identity import instance_id
from genjin.jsondata import from_text, to_bytes, to_text

_RESULTS = "demo-results"
_JOB = "order-1001"


async def play_crm(stage: Stage) -> None:
    settings = stage.services.settings
    with _webhook() as (url, keys):
        data = {
            "url": url,
            "method": "POST",
            "params": {"order": 1001},
            "retry": {"delay": "1s"},
            "resultHandler": {"event": "orderSynced", "queue": _RESULTS},
        }
        message = {"type": "requestUrl", "id": _JOB, "data": data}
        say(f"\nB. A CRM publishes to the queue {settings.queue}. The webhook that it names answers 503, then 200.\n")
        say(f"  {to_text(message)}")
        await stage.services.get(Publisher).publish(Outgoing(queue=settings.queue, id=_JOB, body=to_bytes(message)))
        ended = await stage.until(instance_id(DEFAULT_WORKSPACE, "requestUrl", _JOB))
    say(f"\n$ genjin show {ended.id}")
    print_instance(ended)
    expect("the job's status", ended.status, "completed")
    expect("the calls to the webhook, and their idempotency keys", (len(keys), len(set(keys))), (2, 1))
    async with await connect(broker_url(settings), "demo") as connection, connection.channel() as channel:
        delivery = await (await channel.declare_queue(_RESULTS, durable=True)).get(no_ack=True, fail=False)
    result = from_text(delivery.body) if delivery else {}
    expect("isError in the result", result.get("data", {}).get("isError"), False)
    say(f"\n  Both calls carried one Idempotency-Key. The CRM reads from the queue {_RESULTS}:\n  {to_text(result)}")


@contextmanager
def _webhook() -> Iterator[tuple[str, list[str]]]:
    """Its address, and the idempotency key of each call."""
    keys: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            keys.append(self.headers["Idempotency-Key"])
            is_first = len(keys) == 1
            self.send_response_only(503 if is_first else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(to_bytes({"synced": not is_first}))

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}/orders", keys
        finally:
            server.shutdown()
