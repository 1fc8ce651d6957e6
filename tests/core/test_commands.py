"""`genjin test` and `genjin simulate`, as a person runs them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from cli.main import run
from tests.core.playing import flow, tell

ROOT = Path(__file__).parents[2]
FLOW = flow(f"{tell('first')}\n{{id: wait, delay: 1d}}\n{tell('second', '你好 ${{ trigger.customerId }}')}")
TEST = """\
flows: [f.yaml]
tests:
  - name: two messages
    events:
      - {at: 0s, type: a.started, data: {employeeId: li, customerId: c1}}
    expect:
      actions: [{step: first}, {step: second, at: 24h, with: {text: 你好 c1}}]
"""


@pytest.fixture
def genjin(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.yaml").write_text(FLOW, encoding="utf-8")

    def command(*arguments, test=TEST):
        if test:
            (tmp_path / "f.test.yaml").write_text(test, encoding="utf-8")
        status = run(arguments)
        return status, "".join(capsys.readouterr())

    return command


def test_the_examples_and_scenarios_pass_with_no_server_library_loaded():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cli", "test", "examples", "tests/core/scenarios", "--json"],
        cwd=ROOT,
        capture_output=True,
        encoding="utf-8",
    )
    report = json.loads(done.stdout)
    assert (done.returncode, report["failed"], report["problems"]) == (0, 0, [])
    tested = {Path(test["file"]).name for test in report["tests"]}
    assert tested >= {file.name for file in (ROOT / "examples").glob("*.test.yaml")}
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "genjin.machine.interpreter" in imported
    assert not imported & {"temporalio", "pymongo", "fastapi", "httpx"}


@pytest.mark.parametrize("path", [(), ("f.yaml",), ("f.test.yaml", ".")])
def test_tests_are_found_in_a_folder_or_beside_their_flow_and_run_once(genjin, path):
    assert genjin("test", *path) == (0, "ok    f.test.yaml:3: two messages\n1 passed, 0 failed\n")


def test_a_file_saved_on_windows_gives_the_same(genjin):
    assert genjin("test", test="\ufeff" + TEST.replace("\n", "\r\n").replace("f.yaml", r".\f.yaml"))[0] == 0


def test_running_no_test_is_a_failure(genjin):
    assert genjin("test", test=None) == (1, "Error: there is no test for .: a test file's name ends in .test.yaml\n")
    assert genjin("test", "-k", "nothing") == (1, "Error: no test has 'nothing' in its name\n")


def test_a_failure_shows_expected_beside_actual_and_the_timeline(genjin):
    status, output = genjin("test", test=TEST.replace("{step: first}, ", "") + "      instances: []")
    rows = [" ".join(line.split()) for line in output.splitlines()]
    assert status == 1
    assert "! (nothing) step: first, at: 0s" in rows
    assert 'step: second, at: 24h, with: {"text": "你好 c1"} step: second, at: 1d, with:' in "".join(rows)
    assert "! (nothing) id: default:f:li:c1, status: completed" in rows
    assert "1d Tue 2027-03-02 10:00:00 second entered" in rows


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("24h", "23h"),
        ("你好 c1", "你好"),
        ("{step: first}", "{step: first, action: sendText}"),
        ("{step: first}", "{step: first, instance: other}"),
        ("{step: first}", "{step: first}, {step: first}"),
        ("    expect:", "    expect:\n      withdrawn: [{step: first}]"),
        ("    expect:", "    expect:\n      notStarted: [{reason: key}]"),
        ("    expect:", "    expect:\n      instances: [{endedAt: null}]"),
        ("    expect:", "    expect:\n      instances: [{ctx: {n: 1}}]"),
        ("    expect:", "    expect:\n      instances: [{version: 2}]"),
    ],
)
def test_every_field_given_is_compared(genjin, right, wrong):
    status, output = genjin("test", "--json", test=TEST.replace(right, wrong))
    [test] = json.loads(output)["tests"]
    assert (status, test["passed"], len(test["failures"])) == (1, False, 1)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("actions:", "action:", "f.test.yaml:7: action is not a known key here: did you mean actions?"),
        ("at: 24h", "when: 24h", "f.test.yaml:7: when is not a known key here"),
        (
            "    expect:",
            "    results: {frist: [{ok: {}}]}\n    expect:",
            ":6: there is no step frist: did you mean first?",
        ),
        ("    expect:", "    results: {wait: [{ok: {}}]}\n    expect:", ":6: wait is not an action"),
        ("    expect:", "    results: {first: [{error: fatal}]}\n    expect:", ":6: error should be retryable"),
        ("    expect:", "    results: {first: [{confirmAfter: 5}]}\n    expect:", ":6: confirmAfter: '5' is not a dur"),
        ("    expect:", "    workspace: {timezone: Mars}\n    expect:", ":6: timezone: 'Mars' is not a time zone"),
        ("f.yaml", "g.yaml", "f.test.yaml:1: g.yaml cannot be read"),
        ("at: 0s", "at: 500d", ":5: 500d is after the test's end"),
        ("a.started", "started", ":5: an event's type is a name with a dot"),
        ("type: a.started", "outage: 1d", ":5: `data` belongs to an event"),
        ("      actions", "      {}\n#", ":3: this test expects nothing"),
    ],
)
def test_a_mistake_in_a_test_file_is_named_with_its_line(genjin, right, wrong, message):
    status, output = genjin("test", test=TEST.replace(right, wrong))
    assert status == 1
    assert message in output


def test_simulate_sends_a_made_up_customer_through_a_flow(genjin):
    status, output = genjin("simulate", "f.yaml", "--data", '{"customerId": "ann"}')
    assert status == 0
    assert 'notifyRobot (text="你好 ann"): accepted' in output


@pytest.mark.parametrize(
    ("action", "fields"),
    [
        ("getCustomer", "name type gender avatar unionId employees[0] tags remark mobiles addWay addedAt"),
        ("sendText, with: {text: hi}, await: confirmed, timeout: 1d", "via messageId employeeId sentAt"),
        ("notifyEmployee, with: {text: hi}", "sent[0] failed"),
        ("transferCustomer, with: {to: wang}", "employeeId"),
        ("emit, with: {type: b.started}", "id"),
        ("createObject, with: {model: requisition}", "id"),
        ("addParticipant, with: {model: requisition, objectId: o1, employeeIds: [li]}", "added[0]"),
    ],
)
def test_a_built_in_action_gives_a_sample_with_its_real_fields(genjin, action, fields):
    text = " ".join("${{ ctx.r." + name + " }}" for name in fields.split())
    Path("g.yaml").write_text(flow(f"{{id: a, saveAs: r, action: {action}}}\n{tell('say', text)}"), encoding="utf-8")
    [instance] = json.loads(genjin("simulate", "g.yaml", "--json")[1])["instances"]
    assert instance["status"] == "completed", instance["reason"]


def test_simulate_takes_later_events(genjin):
    report = json.loads(genjin("simulate", "f.yaml", "--event", "2h a.stopped", "--json")[1])
    assert [(each["status"], each["endedAt"]) for each in report["instances"]] == [("voided", "2h")]


def test_simulate_plays_one_test_of_a_file(genjin):
    assert "你好 c1" in genjin("simulate", "f.test.yaml", "-k", "two")[1]
    assert genjin("simulate", "f.test.yaml", "-k", "three") == (
        1,
        "Error: no test has 'three' in its name. There are: two messages\n",
    )


def test_the_test_file_in_the_docs_passes(genjin):
    page = (ROOT / "docs" / "authors" / "testing-flows.md").read_text(encoding="utf-8")
    Path("unpaid-order.yaml").write_bytes((ROOT / "examples" / "unpaid-order.yaml").read_bytes())
    status, output = genjin("test", test=page.split("```yaml\n")[1].split("```")[0])
    assert (status, output.splitlines()[-1]) == (0, "1 passed, 0 failed")
