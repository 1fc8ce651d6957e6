"""Which edits of the settings' files a running process takes, and which it refuses."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from adapters.services import Services
from adapters.settings import load_settings
from workers.reloading import SettingsReloader

HEAD = 'mongo_url = "mongodb://127.0.0.1"\namqp_url = "amqp://127.0.0.1"\nsecret_key = "sixteen characters"\n'


def settings_text(secret, names="ab"):
    table = """
[workspaces.{0}.connections.shop]
base_url = "https://shop.example.com"
headers = {{ X-Key = "{1}" }}

[workspaces.{0}.wecom]
corp_id = "ww{0}"
agent_id = 1
secret = "{1}"
token = "t"
aes_key = "{2}"

[workspaces.{0}.archive]
move_group_id = "g"
every = "2h"
"""
    return HEAD + "".join(table.format(name, secret, "k" * 43) for name in names)


class Process:
    def __init__(self, folder):
        self.services = Services(load_settings(folder))
        self.reloader = SettingsReloader(self.services)

    @property
    def secrets(self):
        workspaces = self.services.settings.workspaces
        return {name: each.wecom.secret.get_secret_value() for name, each in workspaces.items()}

    async def notice(self):
        """The one line that it logs last."""
        with capture_logs() as lines:
            for _ in range(3):
                await self.reloader.check()
        is_refused = lines[-1]["event"] == "settings.refused"
        assert REGISTRY.get_sample_value("genjin_settings_refused") == is_refused
        assert ("s3cret" not in str(lines), len(lines) == 1 or not is_refused) == (True, True)
        return lines[-1]


@pytest.fixture
def file(tmp_path):
    (file := tmp_path / "genjin.toml").write_text(settings_text("old"))
    return file


def move_into_place(file, text):
    file.with_suffix(".new").write_text(text)
    file.with_suffix(".new").replace(file)


@pytest.mark.parametrize("save", [Path.write_text, move_into_place])
async def test_an_edit_is_taken_once_the_file_has_stopped_changing(file, save):
    process = Process(file.parent)
    for secret in ("first", "s3cret"):
        save(file, settings_text(secret, "abc"))
        await process.reloader.check()
        assert process.secrets == {"a": "old", "b": "old"}
    assert (await process.notice())["first"] == ["a", "b", "c"]
    assert process.secrets == dict.fromkeys("abc", "s3cret")


async def test_a_kubernetes_volume_is_followed_with_its_key_file(tmp_path):
    def swap(version, text, key):
        (tmp_path / version).mkdir()
        (tmp_path / version / "genjin.toml").write_text(text)
        (tmp_path / version / "key.json").write_text(json.dumps({"client_email": "a", "private_key": key}))
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    def key():
        return process.services.settings.workspace("a").connections["g"].service_account.private_key.get_secret_value()

    google = f'[workspaces.a.connections.g]\nservice_account = "{tmp_path / "key.json"}"\n'
    swap("1", settings_text("old", "a") + google + settings_text("old", "b").removeprefix(HEAD), "first key")
    for name in ("genjin.toml", "key.json"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    process = Process(tmp_path)
    swap("2", settings_text("new", "a") + google, "second key")
    await process.notice()
    assert (process.secrets, key()) == ({"a": "new"}, "second key")

    (tmp_path / "key.json").write_text('{"client_email": "a", "private_key": "s3cret')
    assert ("service_account" in (await process.notice())["cause"], key()) == (True, "second key")
    (tmp_path / "key.json").write_text('{"client_email": "a", "private_key": "third key"}')
    await process.notice()
    assert key() == "third key"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (settings_text('s3cret"'), "line 7"),
        (settings_text("s3cret two"), "workspaces.a.wecom.secret"),
        (settings_text("new").replace("agent_id", "agentid"), "agentid"),
        (settings_text("new").removeprefix(HEAD), "mongo_url is not set"),
        ("a = " + "[" * 5000, "RecursionError"),
        ("", "missing or empty"),
        (None, "missing or empty"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_broken_edit_is_refused_once_and_the_old_settings_stay_until_it_is_mended(file, text, cause):
    process = Process(file.parent)
    file.unlink() if text is None else move_into_place(file, text)
    assert cause in (await process.notice())["cause"]
    assert process.secrets == {"a": "old", "b": "old"}
    file.write_text(settings_text("new"))
    await process.notice()
    assert process.secrets == {"a": "new", "b": "new"}


WHOLE = settings_text("new")
LINE_ENDS = [at + 1 for at, character in enumerate(WHOLE[:-1]) if character == "\n"]


@given(st.sampled_from(LINE_ENDS) | st.integers(0, len(WHOLE) - 2))
async def test_no_first_part_of_a_file_is_taken_for_the_whole(tmp_path_factory, length):
    (file := tmp_path_factory.mktemp("cut") / "genjin.toml").write_text(settings_text("old"))
    process = Process(file.parent)
    file.write_text(WHOLE[:length])
    assert (await process.notice())["event"] == "settings.refused"
    assert process.secrets == {"a": "old", "b": "old"}


@pytest.mark.parametrize(("kept", "ending"), [("b", ""), ("a", "# end\n"), ("a", "# end\r\n\r\n")])
async def test_a_workspace_can_be_removed_in_place(file, kept, ending):
    process = Process(file.parent)
    file.write_text(settings_text("old", kept) + ending)
    await process.notice()
    assert process.secrets == {kept: "old"}


async def test_a_key_that_needs_a_restart_is_named_and_the_workspaces_change_all_the_same(file):
    process = Process(file.parent)
    assert process.services.settings.crm.message_keys
    for extra, named in (('queue = "other"\ncrm.prefetch = 1\n', [["queue", "crm"]]), ("", [])):
        file.write_text(extra + settings_text("new"))
        with capture_logs() as lines:
            await process.reloader.check(), await process.reloader.check()
        assert [line["keys"] for line in lines if line["event"] == "settings.restart_needed"] == named
        assert REGISTRY.get_sample_value("genjin_settings_restart_needed") == len(named)
        assert (process.secrets["a"], process.services.settings.queue) == ("new", "automation")


async def test_the_event_loop_keeps_running_while_300_workspaces_load(file):
    process, beats = Process(file.parent), 0
    file.write_text(settings_text("new", [f"w{number}" for number in range(300)]) + "# end")
    await process.reloader.check()
    loading = asyncio.create_task(process.reloader.check())
    while not loading.done():
        await asyncio.sleep(0)
        beats += 1
    assert (len(process.secrets), beats > 5) == (300, True)


@pytest.mark.parametrize(
    "page", ["crm/crm.md", "crm/crm-documents.md", "crm/crm-migration.md", "reference/settings.md"]
)
def test_the_settings_that_the_docs_show_can_be_loaded(page, tmp_path):
    (key := tmp_path / "key.json").write_text('{"client_email": "a", "private_key": "b"}')
    examples = re.findall(
        r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text("utf-8"), re.DOTALL
    )
    assert examples
    for example in examples:
        (tmp_path / "genjin.toml").write_text(example.replace("/run/secrets/google-key.json", str(key)), "utf-8")
        load_settings(tmp_path)
