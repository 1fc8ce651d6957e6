"""The commands that need no server, on the project that `init` makes and on ones of 50 and 500 steps."""

import json
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.stopwatch import Stopwatch

_TESTS = 20


def long_flow(steps: int, wording: str = "你好") -> str:
    """Every step has expressions of its own, so that none is compiled once for all."""
    kinds: list[dict[str, Any]] = [
        {
            "action": "sendText",
            "when": "ctx.score != -NUMBER",
            "with": {"text": wording + " ${{ ctx.score + NUMBER }}"},
        },
        {"set": {"score": "${{ ctx.score + NUMBER }}"}},
        {
            "waitFor": [{"on": "customer.replied", "when": "event.rating == NUMBER"}],
            "timeout": "1h",
            "onTimeout": "stepNEXT",
        },
        {"action": "requestUrl", "with": {"connection": "crm", "url": "/NUMBER/${{ trigger.customerId }}"}},
        {"delay": "10m"},
    ]
    lines = [json.dumps({"id": "stepNUMBER"} | kinds[n % len(kinds)], ensure_ascii=False) for n in range(steps)]
    return (
        "trigger: {on: campaign.joined, instanceKey: [employeeId, customerId], reenter: afterEnd}\n"
        "context: {score: 0}\nvoid: [{on: deal.won}]\nsteps:\n"
    ) + "".join(f"  - {line.replace('NUMBER', str(n)).replace('NEXT', str(n + 1))}\n" for n, line in enumerate(lines))


def _tests_of_the_whole_flow() -> str:
    joined = {"at": "0s", "type": "campaign.joined", "data": {"employeeId": "li", "customerId": "c1"}}
    test = {"events": [joined], "expect": {"instances": [{"status": "completed"}]}}
    return json.dumps({"flows": ["long.yaml"], "tests": [{"name": f"run {n}"} | test for n in range(_TESTS)]})


def _time_project(watch: Stopwatch, folder: Path, size: str) -> None:
    watch.size = size
    watch.offline(folder, "check", expected=": ok")
    watch.offline(folder, "graph", expected="flowchart")
    watch.offline(folder, "simulate", expected="completed")
    watch.offline(folder, "test", expected="passed")


def main(sizes: tuple[int, ...] = (50, 500)) -> None:
    watch = Stopwatch()
    with tempfile.TemporaryDirectory() as made:
        watch.size = "new project"
        watch.offline(Path(made), "--help", expected="Commands")
        watch.offline(Path(made), "init", expected="created", times=1)
        _time_project(watch, Path(made), watch.size)
    for steps in sizes:
        with tempfile.TemporaryDirectory() as made:
            (flows := Path(made) / "flows").mkdir()
            (flows / "long.yaml").write_text(long_flow(steps), encoding="utf-8")
            (flows / "long.test.yaml").write_text(_tests_of_the_whole_flow(), encoding="utf-8")
            _time_project(watch, Path(made), f"{steps} steps, {_TESTS} tests")
    watch.print()
