"""n8n: an execution for each event and a node for each call, in one process, on PostgreSQL."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from adapters.crm.settings import CrmSettings
from benchmarks.baselines.calls import Setup
from benchmarks.load import require
from cli.stack.ports import LOOPBACK
from cli.stack.process import ChildProcess

RUNS = """
    SELECT extract(epoch FROM "createdAt") * 1000, extract(epoch FROM "stoppedAt") * 1000, status = 'success'
    FROM execution_entity
"""

_CREDENTIAL = {"id": "rabbitmq", "name": "RabbitMQ"}

_AT_ITS_BEST = {
    # Its default engine runs each expression in a sandbox.
    "N8N_EXPRESSION_ENGINE": "legacy",
    "DB_POSTGRESDB_POOL_SIZE": "10",
    "NODE_OPTIONS": "--max-semi-space-size=128",
}
# Each of these would call n8n's own servers, and a benchmark talks only to loopback.
_OFFLINE = {
    "N8N_DIAGNOSTICS_ENABLED": "false",
    "N8N_VERSION_NOTIFICATIONS_ENABLED": "false",
    "N8N_TEMPLATES_ENABLED": "false",
    "N8N_DYNAMIC_BANNERS_ENABLED": "false",
    "N8N_LICENSE_AUTO_RENEW_ENABLED": "false",
    "N8N_DISABLED_MODULES": "community-packages,mcp-registry,instance-ai,agents,chat-hub,insights",
}

Node = dict[str, Any]


def _node(name: str, kind: str, version: float, **parameters: object) -> Node:
    node = {"id": name, "name": name, "type": f"n8n-nodes-base.{kind}", "typeVersion": version, "position": [0, 0]}
    return node | {"parameters": parameters, "credentials": {"rabbitmq": _CREDENTIAL} if "rabbitmq" in kind else {}}


def _call(name: str, url: str) -> Node:
    return _node(name, "httpRequest", 4.5, url=f"={url}", options={})


def _workflow(name: str, nodes: list[Node]) -> dict[str, Any]:
    connections = {
        node["name"]: {"main": [[{"node": following["name"], "type": "main", "index": 0}]]}
        for node, following in pairwise(nodes)
    }
    return {"id": name, "name": name, "nodes": nodes, "connections": connections, "settings": {"executionOrder": "v1"}}


def _flow(setup: Setup) -> dict[str, Any]:
    event = _node("event", "webhook", 2.1, httpMethod="POST", path="events", options={}) | {"webhookId": "events"}
    url = setup.sink_url + "/call/{{ $('event').first().json.body.data.customerId }}"
    return _workflow("flow", [event, *(_call(f"call{step}", f"{url}/{step}") for step in range(3))])


def _job(setup: Setup) -> dict[str, Any]:
    taking = {
        "assertQueue": True,
        "durable": True,
        "jsonParseBody": True,
        "onlyContent": True,
        "acknowledge": "executionFinishesSuccessfully",
        "parallelMessages": CrmSettings().prefetch,
    }
    handler = "$('job').first().json.data.resultHandler"
    result = f"{{ type: {handler}.event, data: {{ ...{handler}.data, isError: false, result: $json }} }}"
    reporting = {"queue": f"={{{{ {handler}.queue }}}}", "message": f"={{{{ JSON.stringify({result}) }}}}"}
    nodes = [
        _node("job", "rabbitmqTrigger", 1, queue=setup.queue, options=taking),
        _call("call", "{{ $json.data.url }}"),
        _node("report", "rabbitmq", 1.2, sendInputData=False, options={}, **reporting),
    ]
    return _workflow("job", nodes)


def _credential(setup: Setup) -> dict[str, Any]:
    broker = urlsplit(setup.amqp_url)
    login = {"hostname": broker.hostname, "port": broker.port, "username": broker.username, "password": broker.password}
    return _CREDENTIAL | {"type": "rabbitmq", "data": login | {"vhost": "/"}}


def _environment(setup: Setup, folder: Path, broker_port: int) -> dict[str, str]:
    database = urlsplit(setup.store)
    places = {
        "N8N_USER_FOLDER": folder,
        "N8N_LISTEN_ADDRESS": LOOPBACK,
        "N8N_PORT": setup.port,
        "N8N_RUNNERS_BROKER_PORT": broker_port,
        # The flow's webhook is then at /v1/events, where genjin takes events.
        "N8N_ENDPOINT_WEBHOOK": "v1",
        "DB_TYPE": "postgresdb",
        "DB_POSTGRESDB_HOST": database.hostname,
        "DB_POSTGRESDB_PORT": database.port,
        "DB_POSTGRESDB_USER": database.username,
        "DB_POSTGRESDB_DATABASE": database.path.lstrip("/"),
    }
    return os.environ | _AT_ITS_BEST | _OFFLINE | {name: str(value) for name, value in places.items()}


def _has_webhook(port: int) -> bool:
    """n8n answers before it has published its workflows. Afterwards, it names the method that the webhook wants."""
    with closing(HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
        connection.request("GET", "/v1/events")
        return b"make a POST request" in connection.getresponse().read()


@contextmanager
def running(setup: Setup, folder: Path, broker_port: int) -> Iterator[dict[str, ChildProcess]]:
    env, workflows = _environment(setup, folder, broker_port), [_flow(setup), _job(setup)]

    def command(*arguments: str) -> None:
        done = subprocess.run(["n8n", *arguments], env=env, capture_output=True, text=True, check=False)
        require(not done.returncode, f"n8n {arguments[0]}: {done.stdout[-500:]}{done.stderr[-500:]}")

    for kind, contents in (("credentials", [_credential(setup)]), ("workflow", workflows)):
        (file := folder / f"{kind}.json").write_text(json.dumps(contents))
        command(f"import:{kind}", f"--input={file}")
    for workflow in workflows:
        command("publish:workflow", f"--id={workflow['id']}")
    process = ChildProcess("n8n", ["n8n", "start"], log_file=folder / "n8n.log", env=env, cwd=folder)
    try:
        process.start()
        process.wait_until(lambda: _has_webhook(setup.port))
        yield {"worker": process}
    finally:
        process.kill()
