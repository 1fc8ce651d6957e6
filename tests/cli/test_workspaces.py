"""One operator and many workspaces, none of which the settings list."""

import asyncio
import io
import json
import sys
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from adapters.clock import monotonic_ms
from adapters.mongo.connection import Mongo
from genjin.durations import SECOND
from tests.cli.running import genjin
from tests.support.operated import WAITING, Shop
from tests.support.system import running
from tests.support.targets import target
from tests.support.waiting import eventually

KEY = "the key that was replaced"
# Made by genjin 0.1 with that key, for `erp` to read the workspace `shop`.
FIRST_RELEASE_TOKEN = (
    "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9."
    "eyJhdWQiOiJnZW5qaW4tYXBpIiwic3ViIjoiZXJwIiwid29ya3NwYWNlIjoic2hvcCIsInJpZ2h0cyI6WyJyZWFkIl0sImV4cCI6NDk1MjUyMTk1OX0."
    "Ovf4L4WAlGkYrBrn0lJxfI-ZYm8_Z7EaViGqGL-8awo"
)
NAMES = ["a", "b/50%:店"]


@pytest.fixture(scope="module")
async def shops(stack, tmp_path_factory):
    """Each has two waiting instances, a failed job and an unreadable message."""
    folder = tmp_path_factory.mktemp("workspaces")
    async with target() as hook, running(stack, folder, bridges=2, settings={"secret_key": KEY}) as system:
        shops = [Shop(system, hook, name) for name in NAMES]
        for shop in shops:
            shop.instances = await shop.waiting("c1", "c2")
            await shop.dead_letters()
        yield shops


@pytest.fixture
def system(shops):
    return shops[0].system


@pytest.fixture
def run(system, monkeypatch):
    monkeypatch.chdir(system.folder)
    return lambda *arguments, status=0: asyncio.to_thread(genjin, *arguments, status=status)


async def call(system, token, path, *, method="GET", bridge=0, status=200, **params):
    url, headers = f"{system.bridge_urls[bridge]}/v1/{path}", {"Authorization": f"Bearer {token}"}
    answer = await system.http.request(method, url, params=params, headers=headers)
    assert answer.status_code == status, answer.text
    return answer.json()


async def token_for_all(run, right="read"):
    return (await run("token", "--all-workspaces", "--right", right)).out.strip()


@pytest.mark.parametrize("page_size", [1, 2, 3, 100])
async def test_a_listing_covers_every_workspace_whatever_the_size_of_a_page(shops, system, run, monkeypatch, page_size):
    monkeypatch.setattr("cli.listing._PAGE", page_size)
    listed = (await run("list", "--all-workspaces", "--json")).json
    assert [(item["workspace"], item["id"]) for item in listed] == [(s.name, i) for s in shops for i in s.instances]
    token = await token_for_all(run)
    pages = [await call(system, token, "instances", limit=page_size)]
    while after := pages[-1]["next"]:
        pages.append(await call(system, token, "instances", limit=page_size, after=after))
    assert [item for page in pages for item in page["items"]] == listed
    assert all(page["items"] for page in pages)


async def test_a_workspace_and_all_of_them_cannot_both_be_asked_for(run):
    assert "not both" in (await run("list", "--all-workspaces", "-w", "a", status=2)).err
    assert (await run("list", "--json")).json == []


async def test_a_token_for_all_names_a_workspace_unless_an_id_does(shops, system, run):
    token, instance = await token_for_all(run), shops[1].instances[0]
    at = f"instances/{quote(instance, safe='')}"
    assert (await call(system, token, at))["id"] == instance
    await call(system, token, at, workspace="a", status=404)
    assert [i["id"] for i in (await call(system, token, "instances", workspace="a"))["items"]] == shops[0].instances
    assert len((await call(system, token, "flows", workspace=NAMES[1]))["items"]) == 1
    assert "?workspace=" in (await call(system, token, "flows", status=400))["error"]
    await call(system, token, "instances", workspace="", status=400)
    await call(system, token, "instances", after="x", status=400)
    await call(system, token, f"{at}/cancel", method="POST", status=403)
    letters = (await call(system, token, "dead-letters", kind="message"))["items"]
    assert [letter["workspace"] for letter in letters] == NAMES
    admin = await token_for_all(run, "manage_automation")
    assert (await call(system, admin, f"dead-letters/{letters[1]['id']}"))["data"]["wsId"] == NAMES[1]


async def test_a_token_for_a_workspace_named_like_a_wildcard_opens_no_other(system, run):
    token = (await run("token", "-w", "*")).out.strip()
    assert (await call(system, token, "instances"))["items"] == []
    await call(system, token, "instances", workspace="a", status=403)


async def test_every_dead_letter_is_logged_and_counted(system):
    lines = [json.loads(line) for line in system.logs().splitlines() if "dead_letter.added" in line]
    assert sorted((line["workspace"], line["kind"], line["type"]) for line in lines) == [
        (name, *kind) for name in NAMES for kind in (("job", "requestUrl"), ("message", None))
    ]
    assert all(line["reason"] for line in lines) and "hunter2" not in system.logs()
    counts = {}
    for url in system.bridge_urls:
        for family in text_string_to_metric_families((await system.http.get(f"{url}/metrics")).text):
            for sample in family.samples:
                if sample.name == "genjin_dead_letters_added_total":
                    counts[sample.labels["kind"]] = counts.get(sample.labels["kind"], 0) + sample.value
    assert counts == {"message": 2, "job": 0, "event": 0}, "jobs fail in the worker"


async def test_dead_letters_of_all_workspaces_are_listed_and_changed(system, run):
    letters = (await run("dead-letters", "list", "--all-workspaces", "--kind", "message", "--json")).json
    assert [letter["workspace"] for letter in letters] == NAMES
    _, body, _ = await system.genjin("dead-letters", "body", letters[1]["id"])
    assert json.loads(body)["data"]["wsId"] == NAMES[1]
    await run("dead-letters", "discard", letters[1]["id"])

    assert "--all" in (await run("dead-letters", "redrive", "--all-workspaces", "--yes", status=1)).err
    redriven = await run("dead-letters", "redrive", "--all-workspaces", "--all", "--yes", "--json", status=1)
    assert "3 dead letters in 2 workspaces" in redriven.err
    assert (redriven.json["matched"], redriven.json["changed"], len(redriven.json["refused"])) == (3, 2, 1)
    assert (await run("dead-letters", "list", "--all-workspaces", "--json")).json == letters[:1]
    for name in NAMES:
        assert (await run("audit", "-w", name, "--json")).json[0]["action"] == "redrive"


async def test_a_command_takes_the_workspace_from_an_id(shops, run):
    instance = shops[1].instances[0]
    assert (await run("show", instance, "--json")).json["id"] == instance
    assert "the workspace a has no instance" in (await run("show", instance, "-w", "a", status=1)).err
    assert "has no instance nobody" in (await run("show", "nobody", status=1)).err
    assert "it is running" in (await run("retry", instance, status=1)).err
    assert "not waiting for an approval" in (await run("approve", instance, "yes", status=1)).err
    await run("cancel", instance)
    assert (await run("audit", "-w", NAMES[1], "--json")).json[0]["detail"] == instance


async def test_publishing_everywhere_goes_on_past_a_workspace_that_refuses(system, run, tmp_path):
    await system.send("nobody.listens", {}, workspace="events-only")
    await system.enqueue({"type": "requestUri", "data": {"wsId": "a typo"}})
    await eventually(lambda: "a typo" in system.logs())
    (file := tmp_path / "nurture.yaml").write_text(WAITING.replace("1d", "2d"))
    await run("publish", file, "-w", "a")
    await run("rollback", "nurture", "-w", "a")

    ran = await run("publish", file, "--all-workspaces", "--json", status=1)
    assert [(each["workspace"], each["version"]) for each in ran.json] == [(NAMES[1], 2), ("events-only", 1)]
    assert "nothing was published in a:" in ran.err and "was rolled back" in ran.err
    assert (await run("publish", file, "--all-workspaces", "--force")).out.splitlines() == [
        "a: Published nurture version 2.",
        f"{NAMES[1]}: nurture is unchanged: version 2.",
        "events-only: nurture is unchanged: version 1.",
    ]


async def test_one_token_is_revoked_by_itself_or_by_its_id_and_the_others_go_on(system, run, monkeypatch):
    leaked, kept = [(await run("token", "-w", "shop", "--json")).json for _ in range(2)]
    tokens = {FIRST_RELEASE_TOKEN: 200, leaked["token"]: 200, kept["token"]: 200}

    async def check():
        for token, status in tokens.items():
            for bridge in (0, 1):
                await call(system, token, "flows", bridge=bridge, status=status)

    await check()
    await run("token", "--revoke", leaked["id"], "-w", "shop")
    tokens[leaked["token"]] = 401
    await check()
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{FIRST_RELEASE_TOKEN}\r\n"))
    await run("token", "--revoke", "-")
    tokens |= {FIRST_RELEASE_TOKEN: 401, f"{FIRST_RELEASE_TOKEN}=": 401}
    await check()
    assert [entry["action"] for entry in (await run("audit", "-w", "shop", "--json")).json] == ["revoke token"] * 2
    assert "neither a token nor" in (await run("token", "--revoke", kept["id"][:-1], status=1)).err


async def test_a_bridge_does_not_read_the_revoked_tokens_for_each_request(system, run):
    token, database = await token_for_all(run), system.services.get(Mongo).database
    await database.command("profile", 2)
    began = monotonic_ms()
    await asyncio.sleep(1)
    for _ in range(5):
        await asyncio.gather(*(call(system, token, "audit", workspace="a") for _ in range(10)))
    await database.command("profile", 0)
    reads = await database["system.profile"].count_documents({"ns": f"{database.name}.genjin_revoked_tokens"})
    assert 1 <= reads <= 1 + (monotonic_ms() - began) // SECOND
