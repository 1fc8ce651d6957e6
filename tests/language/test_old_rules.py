"""A history that genjin 0.1 recorded, in which each of three conditions was true and today would not be.

They order two numbers that are text, read a field of text, and take a birthday in milliseconds for seconds.
"""

from pathlib import Path

from cli.main import run
from genjin.expressions import evaluate
from genjin.expressions.evaluation import Evaluation

HISTORY = str(Path(__file__).with_name("old-rules.history.json"))


def test_it_replays():
    assert run(["replay", HISTORY]) == 0


def test_it_would_not_replay_under_todays_rules(monkeypatch, capsys):
    monkeypatch.setattr(evaluate, "evaluate_replayably", lambda scope, evaluate: evaluate(Evaluation(scope)))
    assert run(["replay", HISTORY]) == 1
    assert "Nondeterminism" in capsys.readouterr().out
