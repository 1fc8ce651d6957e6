import json
import os
import socket
import subprocess
import sys

import pytest

from cli import output
from cli.dev.folder import DevFolder, write_private
from cli.main import command_files
from cli.project import project_settings
from cli.stack.locking import file_lock
from genjin.errors import Unavailable
from tests.cli.running import genjin

KEY = "0123456789abcdef0123456789abcdef"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("arguments", [["--help"], ["check"]])
def test_help_and_check_import_no_client_library(arguments):
    genjin("init")
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "cli", *arguments], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & {"temporalio", "pymongo", "fastapi", "httpx", "aio_pika"}


@pytest.mark.parametrize("name", command_files())
def test_every_command_is_listed_and_explains_itself(name):
    summary = next(line for line in genjin("--help").out.splitlines() if line.startswith(f"  {name} "))
    assert len(summary.split()) > 2
    assert f"genjin {name}" in genjin(name, "--help").out


def test_a_mistyped_command_gets_a_suggestion():
    assert "Did you mean 'token'?" in genjin("tokn", status=2).err


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        (b"", ["token"], "secret_key is not set"),
        (b"mongo_uri = 'x'", ["token"], "genjin.toml: mongo_uri"),
        ("# 设置".encode("gbk"), ["token"], "genjin.toml"),
        (b"", ["token", "--expires", "soon"], "not a duration"),
        (b"", ["send", "deal.won", "--data", "{customerId: 1}"], "--data is not valid JSON"),
        (b"", ["send", "deal.won", "--data", "@missing.json"], "missing.json: No such file"),
        (b"", ["send", "won"], "a name with a dot"),
        (b"", ["send", "genjin.cancel"], "raised by genjin alone"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_cause(tmp_path, settings, arguments, message):
    (tmp_path / "genjin.toml").write_bytes(settings)
    [line] = genjin(*arguments, status=1).err.splitlines()
    assert message in line


@pytest.fixture
def deaf_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_mongodb_being_down_is_said_without_its_password(monkeypatch, deaf_port):
    monkeypatch.setattr("adapters.mongo.connection._CONNECT_WITHIN", 50)
    monkeypatch.setenv("GENJIN_MONGO_URL", f"mongodb://user:hunter2@127.0.0.1:{deaf_port}")
    monkeypatch.setenv("GENJIN_SECRET_KEY", KEY)
    [line] = genjin("send", "deal.won", status=1).err.splitlines()
    assert "MongoDB does not answer" in line
    assert "hunter2" not in line


def test_a_reader_that_leaves_early_causes_no_complaint():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-m", "cli", "--version"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def test_text_from_users_cannot_steer_the_terminal(capsys):
    hostile = "[bold]客户[/]\x1b[2J\x9b1m\u202e\rnext\nrow"
    output.print_table(["TEXT", "STEP"], [[hostile, "wait"]])
    _, row = capsys.readouterr().out.splitlines()
    assert row == r"[bold]客户[/]\u001b[2J\u009b1m\u202e\u000dnext\nrow  wait"

    output.print_json({"text": hostile})
    printed = capsys.readouterr().out
    assert json.loads(printed) == {"text": hostile}
    assert printed.replace("\n", "").isprintable()


def test_columns_line_up_under_chinese_text(capsys):
    output.print_table(["TITLE", "N"], [["新客跟进", 1]])
    assert capsys.readouterr().out == "TITLE     N\n新客跟进  1\n"


def test_the_dev_stack_is_used_while_it_runs_and_variables_win(tmp_path, monkeypatch):
    (tmp_path / "genjin.toml").write_text("temporal_address = 'production:7233'\nqueue = 'from-file'")
    dev = DevFolder(tmp_path)
    dev.path.mkdir()
    write_private(dev.settings_file, json.dumps({"temporal_address": "127.0.0.1:1", "task_queue": "dev"}))
    monkeypatch.setenv("GENJIN_TASK_QUEUE", "from-variable")
    with file_lock(dev.path / "stack.lock", wait=False):
        settings = project_settings()
    assert settings.temporal_address == "127.0.0.1:1"
    assert (settings.queue, settings.task_queue) == ("from-file", "from-variable")

    with pytest.raises(Unavailable, match="was killed"):
        project_settings()
