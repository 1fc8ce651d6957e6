"""The gate for deploys: instances recorded by earlier code must replay on this code."""

import base64
import json
import re
import shutil

import pytest

from cli.main import run
from genjin import steps
from genjin.crm.messages import JOB_TYPES
from genjin.machine import payloads
from genjin.steps.delay import Delay
from tests.replay.stored import DOCUMENTS, HERE, HISTORIES

FILES = sorted(HISTORIES.glob("*.json"))
EVERY_STEP = HISTORIES / "flow-every-step.json"


@pytest.fixture
def replay(capsys):
    def replay(*arguments):
        return run(["replay", *map(str, arguments)]), *capsys.readouterr()

    return replay


def events(path):
    return json.loads(path.read_bytes())["events"]


def launches():
    started = [events(path)[0]["workflowExecutionStartedEventAttributes"] for path in FILES]
    return [json.loads(base64.b64decode(start["input"]["payloads"][0]["data"])) for start in started]


def test_every_stored_history_replays(replay):
    assert replay(HISTORIES) == (0, f"{len(FILES)} replayed, 0 failed.\n", "")


def test_they_hold_every_step_kind_and_job_type():
    flows = [launch["definition"]["flow"] for launch in launches()]
    keys = {key.lower() for flow in flows for step in flow["steps"] for key in step}
    kinds = {path.stem.replace("_", "") for path in (HERE / steps.__path__[0]).glob("[a-z]*.py")} - {"base"}
    assert kinds <= keys
    assert set(JOB_TYPES) <= {flow["flow"] for flow in flows}


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("flow-continued-before", "WORKFLOW_EXECUTION_CONTINUED_AS_NEW"),
        ("flow-slow-errand", "ACTIVITY_TASK_COMPLETED"),
        ("flow-cancel", "WORKFLOW_EXECUTION_CANCELED"),
        ("job-failed", "WORKFLOW_EXECUTION_FAILED"),
    ],
)
def test_they_hold_each_way_that_a_run_can_go(name, event):
    assert f"EVENT_TYPE_{event}" in [found["eventType"] for found in events(HISTORIES / f"{name}.json")]


def test_the_recordings_name_no_machine():
    for path in (*FILES, DOCUMENTS):
        text = path.read_text(encoding="utf-8")
        payloads = [base64.b64decode(data).decode(errors="ignore") for data in re.findall(r'"data":"(.*?)"', text)]
        assert not re.search(r"\d+@\w|/(home|tmp|Users|work)/|\.py\b", "\n".join([text, *payloads])), path.name


def skip_delays(monkeypatch, when):
    enter = Delay.enter
    monkeypatch.setattr(Delay, "enter", lambda step, m, thread: m.go(thread) if when(m) else enter(step, m, thread))


def test_a_change_in_what_a_step_does_fails_the_gate_and_names_the_history(replay, monkeypatch):
    skip_delays(monkeypatch, lambda machine: True)
    code, out, _ = replay(EVERY_STEP, HISTORIES / "job-requestUrl.json")
    failure, total = out.splitlines()
    assert (code, total) == (1, "1 replayed, 1 failed.")
    assert failure.startswith(f"FAILED {EVERY_STEP}: ")
    assert "Nondeterminism" in failure


def test_the_same_change_passes_behind_a_patch(replay, monkeypatch):
    skip_delays(monkeypatch, lambda machine: machine.patched("skip-delays"))
    assert replay(HISTORIES)[0] == 0


def test_renaming_an_activity_fails_the_gate(replay, monkeypatch):
    monkeypatch.setattr(payloads, "SAVE", "save")
    code, out, _ = replay(HISTORIES, "--json")
    assert (code, len(json.loads(out)["failed"])) == (1, len(FILES))


def test_code_that_raises_fails_the_gate_with_its_message(replay, monkeypatch):
    skip_delays(monkeypatch, lambda machine: {}["renamed"])
    code, out, _ = replay(EVERY_STEP)
    assert (code, out.splitlines()[0]) == (1, f"FAILED {EVERY_STEP}: 'renamed'")


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"events": []}', '{"events": [1]}', "Progress:\n  ID  Time"])
def test_a_file_that_is_no_history_fails_and_the_rest_are_still_replayed(replay, tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    shutil.copy(EVERY_STEP, tmp_path)
    code, out, _ = replay(tmp_path)
    assert (code, "a.json: not a history" in out, "1 replayed, 1 failed" in out) == (1, True, True)


def test_replaying_nothing_is_a_failure(replay, tmp_path):
    (tmp_path / "unbegun.json").write_text(json.dumps({"events": events(EVERY_STEP)[:2]}))
    code, _, err = replay(tmp_path)
    assert (code, "nothing was replayed" in err) == (1, True)
    assert replay()[0] == replay(tmp_path / "absent.json")[0] == 1
