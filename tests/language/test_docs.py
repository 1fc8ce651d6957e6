"""The flows, commands and expressions in the authors' docs do what the docs say."""

import re
import shlex
from pathlib import Path

from cli.main import run
from genjin.check import load_flows
from genjin.check.arguments import flow_contracts
from genjin.expressions import Scope, render
from genjin.steps.parallel import KINDS

DOCS = Path(__file__).parents[2] / "docs" / "authors"
REFERENCE = (DOCS / "flows.md").read_text("utf-8")
TUTORIAL = (DOCS / "tutorial.md").read_text("utf-8")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def named(block):
    return block.partition("\n")[0].removeprefix("# ")


def test_the_tutorial_runs_as_far_as_it_needs_no_server(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for language, block in blocks(TUTORIAL.partition("## Run it")[0]):
        if language == "yaml":
            Path(named(block)).write_text(block, "utf-8")
        for program, *arguments in map(shlex.split, block.splitlines() if language == "sh" else ()):
            if program == "cd":
                monkeypatch.chdir(arguments[0])
            else:
                assert run(arguments) == 0, capsys.readouterr()
    flow = Path("flows/unpaid.yaml")
    sound = flow.read_text("utf-8")
    flow.write_text(sound.replace("2h", "14h"), "utf-8")
    assert run(["test", "flows"]) == 1
    flow.write_text(sound.replace(", match: [customerId]", ""), "utf-8")
    capsys.readouterr()
    assert run(["check", "flows"]) == 1
    assert ("text", capsys.readouterr().out) in blocks(TUTORIAL)


def test_the_references_flows_are_valid():
    texts = {named(block): block for language, block in blocks(REFERENCE) if language == "yaml"}
    assert {each.flow.name for each in load_flows(texts, others={})} == {"new-customer", "thank"}


def test_the_references_expressions_give_what_it_says():
    monday = 1_803_866_400_000
    scope = Scope(ctx={}, trigger={}, started_at=monday, now=monday, zone="Asia/Shanghai")
    rows = dict(re.findall(r"^\| `(.*\(.*\))` \| `(.*)` \|$", REFERENCE, re.MULTILINE))
    assert rows
    assert {source: render(" ${{ " + source + " }}", scope).strip() for source in rows} == rows
    assert render("${{ '${{' }}", scope) == "${{"


def test_the_reference_names_every_kind_of_step_and_every_action():
    assert [name for name in (*KINDS, *flow_contracts()) if f"`{name}" not in REFERENCE] == []
