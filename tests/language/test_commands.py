import json
import subprocess
import sys
from pathlib import Path

import pytest

from adapters.settings import load_settings
from cli.main import run
from tests.language.samples import EVERY_KIND, THANK, steps


@pytest.fixture
def genjin(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def genjin(*arguments):
        status = run(arguments)
        return status, "".join(capsys.readouterr())

    return genjin


def test_init_makes_a_project_whose_flow_and_settings_are_valid(genjin):
    assert genjin("init", "shop")[0] == 0
    assert genjin("check", "shop")[0] == 0
    assert load_settings(Path("shop")).workspace("default").timezone == "Asia/Shanghai"
    assert "sendText" in Path("shop/flow.schema.json").read_text("utf-8")
    assert ".genjin/" in Path("shop/.gitignore").read_text()


def test_init_overwrites_nothing(genjin):
    for name in ("genjin.toml", ".gitignore"):
        Path(name).write_text("# mine")
    status, output = genjin("init")
    assert (status, Path("genjin.toml").read_text(), Path(".gitignore").read_text()) == (0, "# mine", "# mine")
    assert "Add .genjin and genjin.toml to .gitignore" in output


def test_check_reports_every_file_of_a_folder_but_not_its_tests(genjin):
    Path("a.yaml").write_text(steps("{id: a, delay: 3}"))
    Path("b.yml").write_bytes("title: 你好".encode("gbk"))
    Path("c.yaml").write_text("#" * 300_000)
    Path("a.test.yaml").write_text("tests: []")
    status, output = genjin("check", ".")
    assert status == 1
    assert [line.partition(": ")[0] for line in output.splitlines()] == [
        "a.yaml:4",
        "b.yml:1",
        "c.yaml:1",
        "3 problems in 3 files",
    ]


def test_check_prints_json(genjin, capsys):
    Path("a.yaml").write_text(steps("{id: a, delay: 1d, nxt: end}"))
    assert run(["check", "a.yaml", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["problems"] == [
        {
            "file": "a.yaml",
            "line": 4,
            "message": "nxt is not a known key here",
            "fix": "did you mean next?",
            "place": ["steps", 0, "nxt"],
        }
    ]


def test_a_called_flow_is_found_beside_its_caller(genjin):
    Path("order.yaml").write_text(EVERY_KIND, "utf-8")
    Path("other.yaml").write_text("flow: thank\n" + THANK, "utf-8")
    Path("draft.yaml").write_text("steps: [")
    assert genjin("check", "order.yaml") == (0, "order.yaml: ok (order, 11 steps, starts on order.placed)\n")
    assert genjin("graph", "order.yaml")[1].startswith("flowchart TD\n")
    assert genjin("graph", "order.yaml", "other.yaml")[1].count("```mermaid") == 2


@pytest.mark.parametrize(("path", "expected"), [("absent.yaml", "does not exist"), (".", "there is no flow")])
def test_checking_nothing_is_a_failure(genjin, path, expected):
    status, output = genjin("check", path)
    assert status == 1
    assert expected in output


def test_the_authoring_commands_load_no_servers_client(tmp_path):
    script = (
        "import sys; from cli.main import run; assert [run([name]) for name in ('init', 'check', 'graph')] == [0] * 3;"
        "sys.exit(' '.join({'temporalio', 'pymongo', 'fastapi', 'httpx'} & set(sys.modules)) or None)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
