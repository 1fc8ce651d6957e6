"""Secrets go where they are meant to, and can be read nowhere else."""

import asyncio
import base64
import json
import subprocess
import sys
from functools import partial

import bson
from starlette.responses import JSONResponse, Response

from adapters.mongo.connection import Mongo
from adapters.mongo.filters import LetterFilter
from engine.operations.dead_letters import list_dead_letters
from tests.engine.flows import go, publish
from tests.production.planted import MESSAGE_SECRET, REPLY_SECRET, SETTINGS_SECRET, URL_PASSWORD, found_in
from tests.support.oauth import OAuthServer
from tests.support.waiting import eventually

TWICE = {"attempts": 2, "delay": "20ms"}
SECRET = MESSAGE_SECRET


def reply(status):
    return JSONResponse({"token": REPLY_SECRET}, status, {"set-cookie": REPLY_SECRET, "x-note": REPLY_SECRET})


async def slowly(status, call):
    await asyncio.sleep(1.3)
    return reply(status)


ANSWERS = {
    "ok": reply(200),
    "refused": reply(403),
    "down": reply(503),
    "slow": partial(slowly, 200),
    "slowRefusal": partial(slowly, 422),
    "moved": Response(status_code=302, headers={"location": f"ftp://127.0.0.1/{REPLY_SECRET}"}),
    "garbled": Response(REPLY_SECRET, headers={"content-encoding": "gzip"}),
}


def jobs(hook, google):
    """By id: the type and the data."""
    request = {"method": "POST", "headers": {"X-Key": SECRET}, "params": {"password": SECRET}, "retry": TWICE}
    ok, key = request | {"url": f"{hook.url}/{SECRET}/ok"}, google.key_file()
    authorized = {"url": google.api_url, "scopes": "https://www.googleapis.com/auth/spreadsheets", "retry": TWICE}
    plain = {name: request | {"url": f"{hook.url}/{SECRET}/{name}?key={SECRET}"} for name in ANSWERS} | {
        "userinfo": request | {"url": hook.url.replace("//", f"//me:{SECRET}@") + f"/{SECRET}/down"},
        "refusedFile": request | {"url": f"{hook.url}/{SECRET}/refused", "isFileResponse": True},
        "late": request | {"url": f"{hook.url}/{SECRET}/slow", "timeout": "1s", "retry": {"attempts": 1}},
        "badUrl": request | {"url": f"{SECRET}://?{SECRET}"},
        "badPort": request | {"url": f"http://127.0.0.1:{SECRET}/"},
        "noSlash": request | {"url": f"http://me:{SECRET}/x@127.0.0.1/"},
        "badHeader": ok | {"headers": {"X-Key": f"{SECRET}\n"}},
        "badHeaders": ok | {"headers": f"X-Key: {SECRET}"},
        "badMethod": ok | {"method": SECRET},
        "badRaw": ok | {"paramsRaw": f'{{"password": {SECRET}}}'},
    }
    signed = {
        "granted": authorized | {"credentials": key},
        "wrongKey": authorized | {"credentials": google.key_file("unregistered")},
        "badKey": authorized | {"credentials": key | {"private_key": SECRET}},
        "keyAsText": authorized | {"credentials": json.dumps(key)[:-1]},
    }
    return (
        {name: ("requestUrl", data) for name, data in plain.items()}
        | {name: ("authorizedRequestUrl", data) for name, data in signed.items()}
        | {"hookToken": ("dialogHook", {"token": SECRET, "payload": {}})}
    )


MALFORMED = [
    f'{{"type": "requestUrl", "data": {{"headers": {{"X-Key": {SECRET}'.encode(),
    {"type": "sendFax", "data": {"password": SECRET}},
    {"type": "requestUrl", "data": SECRET},
    {"type": "requestUrl", "data": {"headers": {"X-Key": SECRET}}, "chained": [{"data": {"token": SECRET}}]},
]


async def run_jobs(system, hook, google):
    queue = f"results-{system.name}"
    results = await system.collect(queue)
    handler = {"resultHandler": {"event": "done", "queue": queue, "data": {"token": SECRET}}}
    chained = [{"queue": queue, "action": "requestUrl", "data": {"headers": {"X-Key": SECRET}}}]
    instances = []
    for name, (kind, data) in jobs(hook, google).items():
        await system.enqueue({"type": kind, "id": name, "data": data | handler, "chained": chained})
        instances.append(f"default:{kind}:{name}")
    for number, message in enumerate(MALFORMED):
        await system.enqueue(message, message_id=f"malformed{number}")
    return instances, results


async def run_flows(system, sandbox):
    call = {"connection": "guarded", "url": "/${{ trigger.customerId }}"}
    await publish(system, "guarded", {"id": "call", "action": "requestUrl", "with": call, "retry": TWICE})
    robot = {"id": "tell", "action": "notifyRobot", "with": {"robot": "sales", "text": "你好"}, "retry": TWICE}
    await publish(system, "robot", robot)
    await system.send_all([go("robot"), *(go("guarded", name) for name in ANSWERS)])
    steps = [{"id": name, "action": name, "with": {"text": "你好"}} for name in ("sendWelcome", "sendText")]
    trigger = {"on": "friend.added", "instanceKey": "customerId", "when": "event.state == 'secret'", "reenter": "never"}
    await system.publish({"greet.yaml": json.dumps({"trigger": trigger, "void": "never", "steps": steps})})
    sandbox.inject("externalcontact/add_msg_template", lose=True)
    await sandbox.add_customer("li", "secret", state="secret")
    return ["default:robot:c1", "default:greet:secret", *(f"default:guarded:{name}" for name in ANSWERS)]


def test_the_search_sees_through_base64():
    for before in (b"", b"a", b"ab"):
        assert found_in(base64.b64encode(before + SECRET.encode() + b"z"), [SECRET, REPLY_SECRET]) == {SECRET}


async def test_no_planted_secret_can_be_read_anywhere(system, hook, sandbox, collector):
    google = OAuthServer(hook)
    for name, answer in ANSWERS.items():
        hook.answer(f"/{SECRET}/{name}", answer)
        hook.answer(f"/{SETTINGS_SECRET}/{name}", answer)
    instances, results = await run_jobs(system, hook, google)
    instances += await run_flows(system, sandbox)
    shown = {instance: await system.ended(instance, timeout=60) for instance in instances}

    async def letters():
        found = (await list_dead_letters(system.services, "default", LetterFilter())).to_json()["items"]
        return sum(str(letter["messageId"]).startswith("malformed") for letter in found) == len(MALFORMED) and found

    client, database = await system.temporal(), system.services.get(Mongo).database
    histories = [await client.get_workflow_handle(instance).fetch_history() for instance in instances]
    await eventually(lambda: all(collector.about(instance) for instance in instances))
    places = {
        "history": b"".join(event.SerializeToString() for history in histories for event in history.events),
        "traces": json.dumps(shown).encode(),
        "dead letters": json.dumps(await eventually(letters)).encode(),
        "logs": system.logs().encode(),
        "spans": collector.raw,
        "metrics": (await system.http.get(f"{system.worker_url}/metrics")).content,
    }
    for name in await database.list_collection_names():
        places[name] = b"".join(map(bson.encode, await database[name].find().to_list()))

    # The secrets were really used, and the runs really went each way.
    statuses = {instance.partition(":")[2]: value["status"] for instance, value in shown.items()}
    for name in ("requestUrl:ok", "requestUrl:slow", "authorizedRequestUrl:granted", "guarded:slow", "greet:secret"):
        assert statuses[name] == "completed", shown[f"default:{name}"]
    assert {statuses[name] for name in ("requestUrl:down", "requestUrl:badRaw", "guarded:refused")} == {"failed"}
    assert hook.at(f"/{SECRET}/ok")[0].json == {"password": SECRET}
    assert hook.at(f"/{SETTINGS_SECRET}/ok")[0].headers["x-key"] == SETTINGS_SECRET
    errors = [result["data"]["error"] for result in results if result["data"].get("isError")]
    quoting = sorted(error["status"] for error in errors if REPLY_SECRET in error.get("body", ""))
    assert quoting == [403, 403, 422, 503, 503]

    wecom = sandbox.settings(sandbox.url)
    planted = [
        *(MESSAGE_SECRET, REPLY_SECRET, SETTINGS_SECRET, URL_PASSWORD),
        *(system.written["secret_key"], system.written["amqp_url"].partition("//")[2].partition("@")[0] + "@"),
        *(wecom["secret"], wecom["token"], wecom["aes_key"], *sandbox.company.table("tokens")),
        *sandbox.company.table("welcome_codes"),
        google.key_file()["private_key"].splitlines()[5],
        hook.at("/token")[0].form["assertion"],
        hook.at("/api")[0].headers["authorization"].removeprefix("Bearer "),
    ]
    assert {place: found for place, content in places.items() if (found := found_in(content, planted))} == {}


CRASH = """
from adapters.background import report
from adapters.logs import configure_logs
configure_logs("worker")
try:
    int(input())
except ValueError as error:
    report("action.crashed", error, action="custom")
"""


def test_the_log_of_a_crashed_action_says_where_and_what_but_does_not_quote_the_error():
    log = subprocess.run([sys.executable, "-c", CRASH], input=SECRET, capture_output=True, text=True, check=True).stderr
    logged = json.loads(log)["exception"]
    assert "line 6, in <module>" in logged
    assert logged.endswith("\nValueError")
    assert SECRET not in log
