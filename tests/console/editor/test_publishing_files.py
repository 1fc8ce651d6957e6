"""What `genjin publish` and `genjin diff` do about console versions and audiences."""

import asyncio
import secrets
import shlex
from urllib.parse import urlsplit

import pytest

from adapters.mongo.customers import Customers
from adapters.mongo.indexes import make_indexes
from adapters.services import Services
from adapters.settings import Settings
from engine.operations.versions import publish, rollback
from genjin.errors import Conflict
from tests.cli.running import genjin

FLOW = """\
trigger: {on: lead.created, instanceKey: customerId, reenter: afterEnd}
void: never
steps:
  - {id: wait, delay: %s}
"""
WEEKLY = """\
trigger: {schedule: {at: "10:00"}, audience: "customer.id != 'c1'", maxAudience: %s, reenter: afterEnd}
batch: true
void: never
steps:
  - {id: wait, delay: 1d}
"""


@pytest.fixture
async def services(mongo_url, tmp_path, monkeypatch):
    url = urlsplit(mongo_url)._replace(path=f"/editor{secrets.token_hex(4)}").geturl()
    settings = {"mongo_url": url, "secret_key": secrets.token_hex(32)}
    monkeypatch.chdir(tmp_path)
    (tmp_path / "genjin.toml").write_text("".join(f'{key} = "{value}"\n' for key, value in settings.items()))
    async with Services(Settings(**settings)) as services:
        await make_indexes(services)
        yield services


def run(*arguments, status=0):
    return asyncio.to_thread(genjin, *arguments, status=status)


async def from_console(services, text, seen):
    return await publish(
        services, "default", {"my flow.yaml": text}, by="console:li", seen_in_console={"my flow": seen}
    )


async def test_a_file_replaces_a_console_version_only_by_force_and_is_told_how_to_fetch_it(services, tmp_path):
    (file := tmp_path / "my flow.yaml").write_text(FLOW % "1d")
    await run("publish", file)
    await from_console(services, FLOW % "2d", seen=1)

    refusal = (await run("publish", file, status=1)).err
    assert "version 2 of my flow was made in the console by console:li" in refusal
    fetched = (await run(*shlex.split(refusal.split("`")[1])[1:])).out
    assert fetched == FLOW % "2d"
    file.write_text(fetched)
    assert "unchanged" in (await run("publish", file)).out

    file.write_text(FLOW % "3d")
    assert "version 3" in (await run("publish", file, "--force")).out
    file.write_text(FLOW % "4d")
    assert "version 4" in (await run("publish", file)).out
    await rollback(services, "default", "my flow", 2, by="console:li")
    file.write_text(FLOW % "5d")
    assert "made in the console" in (await run("publish", file, status=1)).err


async def test_the_console_replaces_only_the_version_that_the_person_saw(services):
    await from_console(services, FLOW % "1d", seen=None)
    with pytest.raises(Conflict, match="version 1 of my flow went live meanwhile"):
        await from_console(services, FLOW % "2d", seen=None)
    assert (await from_console(services, FLOW % "2d", seen=1))[0].version == 2


async def test_publish_and_diff_count_the_audience_of_a_scheduled_flow(services, tmp_path):
    for customer in ("c1", "c2", "c3"):
        await services.get(Customers).change(
            "default", customer, lambda record: record.add_contact("li", at=1, stored=1)
        )
    (file := tmp_path / "weekly.yaml").write_text(WEEKLY % 5)
    assert "the audience has 2 of 3 contacts" in (await run("publish", file)).out
    file.write_text(WEEKLY % 1)
    assert "That is too many" in (await run("diff", file)).out
    assert (await run("publish", file, "--json")).json[0]["version"] == 2
    assert "maxAudience is 1" in (await run("diff", "weekly")).out
