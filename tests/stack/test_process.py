import sys

import psutil
import pytest

from cli.stack.process import ChildProcess
from genjin.errors import GenjinError
from tests.stack.processes import alive
from tests.support.waiting import eventually


@pytest.fixture
def child(tmp_path):
    started = []

    def start(*command):
        process = ChildProcess("The child", command, log_file=tmp_path / "child.log")
        started.append(process)
        process.start()
        return process

    yield start
    for process in started:
        process.kill()


def wait_for_output(process, text):
    process.wait_until(lambda: text in process.log_file.read_text())


def test_stop_lets_the_process_finish(child):
    process = child("sh", "-c", "trap 'echo finished; exit' TERM; echo ready; sleep 600 & wait")
    wait_for_output(process, "ready")

    process.stop()

    assert "finished" in process.log_file.read_text()
    assert process.pid is None


async def test_stop_kills_a_process_that_ignores_it_and_its_children(child):
    process = child("sh", "-c", "trap '' TERM; sleep 600 & echo ready; wait")
    wait_for_output(process, "ready")
    shell = psutil.Process(process.pid)
    (sleeper,) = shell.children()

    process.stop(grace=100)

    await eventually(lambda: not alive([shell, sleeper]))


async def test_a_process_dies_with_its_killed_parent(child, tmp_path):
    program = (
        "import pathlib, sys, time; from cli.stack.process import ChildProcess\n"
        "sleeper = ChildProcess('sleep', ['sleep', '600'], log_file=pathlib.Path(sys.argv[1]))\n"
        "sleeper.start(); print('ready', flush=True); time.sleep(600)"
    )
    parent = child(sys.executable, "-c", program, tmp_path / "sleep.log")
    wait_for_output(parent, "ready")
    descendants = psutil.Process(parent.pid).children(recursive=True)
    assert "sleep" in [process.name() for process in descendants]

    psutil.Process(parent.pid).kill()

    await eventually(lambda: not alive(descendants))


def test_an_early_exit_quotes_the_log_of_this_run_only(child, tmp_path):
    (tmp_path / "child.log").write_text("an earlier run\n")
    process = child("sh", "-c", "echo no space left >&2; exit 1")

    with pytest.raises(GenjinError, match=r"The child exited while starting.*child\.log:\nno space left$"):
        process.wait_until(lambda: False)


def test_a_process_that_never_answers_is_reported(child):
    with pytest.raises(GenjinError, match="did not answer within 100ms"):
        child("sleep", "600").wait_until(lambda: False, timeout=100)


def test_a_missing_program_is_named(child, tmp_path):
    with pytest.raises(GenjinError, match=r"Cannot start The child.*nowhere"):
        child(tmp_path / "nowhere")
