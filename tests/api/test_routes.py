"""The HTTP API, on two bridges in turn, with two workers."""

import itertools
import json
import re
from urllib.parse import quote

import jwt
import pytest

from adapters.api_tokens import ApiTokens, Right
from adapters.mongo.filters import InstanceFilter, LetterFilter
from genjin import limits
from tests.cli.running import genjin
from tests.support.operated import WAITING, WITH_WECOM, deployment
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
async def open_shop(stack, tmp_path_factory):
    async with deployment(stack, tmp_path_factory.mktemp("api")) as open_shop:
        yield open_shop


@pytest.fixture
def shop(open_shop):
    return open_shop()


@pytest.fixture
def api(shop):
    bridges = itertools.cycle(shop.system.bridge_urls)

    async def call(method, path, body=None, *, status=200, headers=None, **more):
        headers = shop.system.headers(shop.name, subject="ops") if headers is None else headers
        answer = await shop.system.http.request(method, f"{next(bridges)}/v1{path}", json=body, headers=headers, **more)
        assert answer.status_code == status, f"{method} {path}: {answer.text}"
        return answer.json()

    return call


@pytest.fixture
async def operations(shop):
    document = (await shop.system.http.get(f"{shop.system.bridge_url}/openapi.json")).json()
    found = {
        (method.upper(), path.removeprefix("/v1")): operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        if path.startswith("/v1/")
    }
    assert {("POST", "/events"), ("GET", "/flows"), ("GET", "/instances"), ("GET", "/dead-letters")} < found.keys()
    return found


def any_ids(path):
    return re.sub(r"\{\w+\}", "x", path)


def at(instance):
    return f"/instances/{quote(instance, safe='')}"


async def test_every_route_refuses_missing_expired_unsigned_and_other_workspace_tokens(shop, api, operations):
    tokens = shop.system.services.get(ApiTokens)
    expired = tokens.mint(workspace=shop.name, subject="ops", rights=Right, lifetime_ms=-1000)
    claims = jwt.decode(expired, options={"verify_signature": False}) | {"exp": 2**32}
    foreign_key = jwt.Key.from_secret("another deployment's key" * 2)
    bad = [expired, jwt.encode(claims, None, "none"), jwt.encode(claims, foreign_key), "nonsense"]
    for method, path in operations:
        for headers in [{}, *({"Authorization": f"Bearer {token}"} for token in bad)]:
            await api(method, any_ids(path), headers=headers, status=401)
        foreign = shop.system.headers("elsewhere")
        await api(method, any_ids(path), headers=foreign, params={"workspace": shop.name}, status=403)


async def test_a_narrow_token_opens_only_its_own_routes(shop, api, operations):
    sender, reader = (shop.system.headers(shop.name, [right]) for right in ("send_events", "read"))
    for method, path in operations:
        if path != "/events" and (method, path) != ("PUT", "/customers/{id}"):
            await api(method, any_ids(path), headers=sender, status=403)
        if method != "GET" and path != "/flows/diff":
            await api(method, any_ids(path), headers=reader, status=403)
    manager = shop.system.headers(shop.name, ["can_manage_workflow"])
    await api("POST", "/flows", {"files": {"nurture.yaml": WAITING}}, headers=manager)
    await api("GET", "/dead-letters/x", headers=manager, status=403)


async def test_every_route_documents_its_token_and_its_answer(operations):
    for name, operation in operations.items():
        [answer] = (answer for status, answer in operation["responses"].items() if status.startswith("2"))
        assert operation["security"], name
        assert all(content["schema"] for content in answer["content"].values()), name


@pytest.mark.parametrize(
    ("path", "command", "kind"),
    [("/instances", ["list"], InstanceFilter), ("/dead-letters", ["dead-letters", "list"], LetterFilter)],
)
async def test_a_command_and_its_route_offer_every_filter(operations, path, command, kind):
    names = {criterion.name for criterion in kind.criteria()}
    assert {"since", "until"} < names < {parameter["name"] for parameter in operations["GET", path]["parameters"]}
    assert names < set(re.findall(r"--([a-z]+)", genjin(*command, "--help").out))


async def test_another_workspace_can_neither_see_nor_change_anything(shop, api, open_shop):
    [instance] = await shop.waiting("c1")
    await shop.dead_letters()
    letter = (await api("GET", "/dead-letters"))["items"][0]["id"]
    other = shop.system.headers(open_shop().name)
    for path in ("/flows", "/instances", "/dead-letters", "/audit"):
        assert (await api("GET", path))["items"]
        assert (await api("GET", path, headers=other))["items"] == []
    for path in ("/flows/nurture", "/flows/nurture/diff", at(instance), f"/dead-letters/{letter}"):
        await api("GET", path, headers=other, status=404)
    changes = [f"{at(instance)}/cancel", f"{at(instance)}/retry", "/flows/nurture/pause", "/flows/nurture/rollback"]
    for path in (*changes, f"/dead-letters/{letter}/redrive", f"/dead-letters/{letter}/discard"):
        await api("POST", path, headers=other, status=404)
    await api("POST", f"{at(instance)}/approve", {"choice": "yes"}, headers=other, status=404)
    for path in ("/instances/cancel", "/dead-letters/redrive", "/dead-letters/discard"):
        assert (await api("POST", path, {"all": True, "dryRun": False}, headers=other))["matched"] == 0
    assert (await api("GET", at(instance)))["status"] == "running"


async def test_a_list_of_events_is_stored_whole_or_not_at_all(api):
    good = {"id": "e1", "type": "deal.won", "data": {"customerId": "c1"}}
    for bad in ({"type": "won"}, {"type": "genjin.job"}, {"type": "deal.won", "time": "03/04/2027"}):
        assert "event 2 of 2" in (await api("POST", "/events", [good, bad], status=400))["error"]
    assert await api("POST", "/events", [good], status=202) == {"ids": ["e1"], "stored": 1, "repeated": 0}
    assert await api("POST", "/events", good, status=202) == {"ids": ["e1"], "stored": 0, "repeated": 1}


async def test_a_cloud_event_fits(shop, api):
    event = {"specversion": "1.0", "source": "/shop", "id": "e1", "type": "com.shop.paid", "data": {"order": 1}}
    headers = shop.system.headers(shop.name) | {"Content-Type": "application/cloudevents+json"}
    assert (await api("POST", "/events", content=json.dumps(event), headers=headers, status=202))["stored"] == 1


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/events", b"{type: 1}", 400, "not valid JSON"),
        ("POST", "/events", b"[" * 5000 + b"]" * 5000, 413, "nested"),
        ("POST", "/events", b'{"type": "a.b", "data": {"x": "%s"}}' % (b"x" * limits.EVENT_BYTES), 413, "256 KiB"),
        ("POST", "/flows", b" " * (limits.REQUEST_BYTES + 1), 413, "1 MiB"),
        ("POST", "/flows", b'{"files": {"a.yaml": "\\ud800"}}', 400, "a.yaml:1"),
        ("POST", "/flows", b'{"files": {"a.yaml": "steps: []"}}', 400, "a.yaml:1"),
        ("POST", "/instances/cancel", b'{"dryRun": false}', 400, "give a filter"),
        ("POST", "/instances/cancel", b'{"dryRun": false, "flwo": "a"}', 400, "flwo"),
        ("POST", "/instances/cancel", b'{"flow": "a"}', 400, "dryRun"),
        ("POST", "/instances/x/cancel?dryRun=true", None, 400, "dryRun"),
        ("GET", "/instances?status=done", None, 400, "status"),
        ("GET", "/instances?limit=0", None, 400, "limit"),
        ("GET", "/instances?after=x", None, 400, "earlier page"),
        ("GET", "/audit?since=yesterday", None, 400, "not a time"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
async def test_bad_input_is_refused_with_its_cause(shop, api, method, path, body, status, cause):
    headers = shop.system.headers(shop.name) | {"Content-Type": "application/json"}
    assert cause in (await api(method, path, content=body, headers=headers, status=status))["error"]


async def test_flows_are_published_compared_and_rolled_back_under_the_callers_name(shop, api):
    first, second = ({"files": {"nurture.yaml": WAITING.replace("1d", delay)}} for delay in ("1d", "2d"))
    await api("POST", "/flows", first)
    await shop.enter("c1")
    [draft] = await api("POST", "/flows/diff", second)
    assert (draft["from"], draft["versions"]) == (1, [{"version": 1, "running": 1}])
    [published] = await api("POST", "/flows", second)
    assert (published["version"], published["changed"], published["warnings"]) == (2, True, [])
    assert (await api("GET", "/flows/nurture/diff"))["changes"] == draft["changes"] != []
    assert await api("POST", "/flows/nurture/rollback") == {"flow": "nurture", "version": 1, "was": 2}
    assert (await api("GET", "/flows/nurture"))["source"] == WAITING
    audit = [(entry["action"], entry["by"]) for entry in (await api("GET", "/audit"))["items"]]
    assert audit == [("rollback", "api:ops"), ("publish", "api:ops"), ("publish", "api:ops")]


@pytest.mark.parametrize("scope", ["/flows", "/flows/order"])
async def test_a_pause_holds_an_action_until_it_is_resumed(shop, api, scope):
    [instance] = await shop.about_to_call("c1")
    await api("POST", f"{scope}/pause")
    await shop.pay("c1")

    async def held():
        return any(line["kind"] == "held" for line in (await api("GET", at(instance)))["trace"])

    await eventually(held)
    assert (await api("GET", "/flows"))["items"][0]["paused"]
    assert not shop.calls
    await api("POST", f"{scope}/resume")
    await shop.system.until(instance, status="completed")


async def test_instances_are_paged_and_cancelled_whatever_their_ids_hold(shop, api):
    instances = await shop.waiting("a/cancel", "50%:#?", "客户 3")
    first = await api("GET", "/instances", params={"limit": 2})
    second = await api("GET", "/instances", params={"limit": 2, "after": first["next"]})
    assert [item["id"] for item in first["items"] + second["items"]] == instances
    assert second["next"] is None
    for instance in instances:
        assert await api("GET", at(instance)) == await shop.system.show(instance)

    await api("POST", f"{at(instances[0])}/cancel", {"reason": "asked"})
    await api("POST", f"{at(instances[0])}/cancel", status=409)
    for dry_run, changed in ((True, 0), (False, 2)):
        result = await api("POST", "/instances/cancel", {"flow": "nurture", "dryRun": dry_run})
        assert result == {"matched": 2, "changed": changed, "refused": []}
    assert (await shop.system.ended(instances[0]))["reason"] == "cancelled by api:ops: asked"


async def test_failed_instances_are_retried_singly_and_by_filter(shop, api):
    first, second = await shop.failed("c1", "c2")
    await api("POST", f"{at(first)}/retry")
    assert (await api("POST", "/instances/retry", {"since": "2020-01-01", "dryRun": False}))["changed"] == 1
    for instance in (first, second):
        await shop.system.until(instance, status="completed")


async def test_dead_letters_are_read_redriven_and_discarded(shop, api):
    job = await shop.dead_letters()
    letters = {letter["kind"]: letter["id"] for letter in (await api("GET", "/dead-letters"))["items"]}
    assert (await api("GET", f"/dead-letters/{letters['message']}"))["type"] == "requestUri"
    await api("POST", f"/dead-letters/{letters['message']}/redrive", status=409)
    assert (await api("POST", "/dead-letters/redrive", {"kind": "job", "dryRun": False}))["changed"] == 1
    await shop.system.until(job, status="completed")
    await api("POST", f"/dead-letters/{letters['message']}/discard")
    assert (await api("GET", "/dead-letters"))["items"] == []
    assert {"read dead letter", "redrive", "discard"} == {
        entry["action"] for entry in (await api("GET", "/audit"))["items"]
    }


async def test_an_approval_is_answered_once(shop, api):
    shop.name = WITH_WECOM
    instance = await shop.asking("c1")
    await api("POST", f"{at(instance)}/approve", {"choice": "拒绝"})
    await api("POST", f"{at(instance)}/approve", {"choice": "同意"}, status=409)
    assert (await shop.system.ended(instance))["ctx"]["answer"] == {"choice": "拒绝", "by": "api:ops"}
