"""Run flow tests on a virtual clock, with no server.

The exit status is 0 only if at least one test ran and all passed.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cli.flow_tests import find_test_files, print_timeline, read_text
from cli.options import Json
from cli.output import counted, one_line, print_json, print_table, say
from genjin.errors import NotFound
from genjin.jsondata import JsonObject
from genjin.language.problems import InvalidFile, Problem
from genjin.simulator.suite import Case, read_cases
from genjin.simulator.timeline import timeline
from genjin.simulator.verdict import Pair, failures

_MOST_ROWS = 30
_MOST_LINES = 80
_ALWAYS_SHOWN = {
    "actions": ("step", "at"),
    "withdrawn": ("step", "at"),
    "tasks": ("employeeId", "at"),
    "notStarted": ("flow", "reason"),
    "instances": ("id", "status"),
}


def command(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH...", help="Test files and folders. Default: this folder.")
    ] = None,
    name: Annotated[str, typer.Option("--test", "-k", help="Run only the tests whose name contains this.")] = "",
    as_json: Json = False,
) -> None:
    results: list[JsonObject] = []
    problems: list[Problem] = []
    for file in find_test_files(paths or [Path()]):
        try:
            cases = read_cases(str(file), read_text)
        except InvalidFile as error:
            problems += error.problems
        else:
            results += [_run(case, quietly=as_json) for case in cases if name.lower() in case.test.name.lower()]
    if not results and not problems:
        raise NotFound(f"no test has {name!r} in its name")
    problems = list(dict.fromkeys(problems))
    failed = sum(not result["passed"] for result in results)
    if as_json:
        totals = {"ok": not failed and not problems, "passed": len(results) - failed, "failed": failed}
        print_json(totals | {"tests": results, "problems": [asdict(problem) for problem in problems]})
    else:
        for problem in problems:
            say(str(problem))
        unread = f", {counted(len(problems), 'problem')} in files" if problems else ""
        say(f"{len(results) - failed} passed, {failed} failed{unread}")
    if failed or problems:
        raise typer.Exit(1)


def _run(case: Case, *, quietly: bool) -> JsonObject:
    test = case.test
    result: JsonObject = {"file": case.file, "line": case.line, "name": test.name, "passed": False}
    heading = f"{case.file}:{case.line}: {one_line(test.name)}"
    try:
        record = case.play()
    except InvalidFile as error:
        if not quietly:
            say(f"FAIL  {heading}\n  {error}")
        return result | {"error": str(error)}
    wrong = failures(test, record)
    if not wrong:
        if not quietly:
            say(f"ok    {heading}")
        return result | {"passed": True}
    lines = timeline(record, test.starts_at, test.zone)
    if not quietly:
        say(f"FAIL  {heading}")
        for list_name, pairs in wrong.items():
            _print_pairs(list_name, pairs)
        say("\n  What happened:")
        print_timeline(lines, most=_MOST_LINES, indent="    ")
        say()
    rows = {name: [asdict(pair) | {"agrees": pair.agrees} for pair in pairs] for name, pairs in wrong.items()}
    return result | {"failures": rows, "timeline": lines}


def _print_pairs(name: str, pairs: list[Pair]) -> None:
    first = max(0, next(number for number, pair in enumerate(pairs) if not pair.agrees) - _MOST_ROWS // 2)
    shown = pairs[first : first + _MOST_ROWS]
    part = f" (rows {first + 1} to {first + len(shown)} of {len(pairs):,})" if len(shown) < len(pairs) else ""
    say(f"\n  {name}{part}:")
    print_table(("", "EXPECTED", "ACTUAL"), [_row(pair, _ALWAYS_SHOWN[name]) for pair in shown], indent="  ")


def _row(pair: Pair, always: tuple[str, ...]) -> tuple[str, str, str]:
    expected, actual = pair.expected or {}, pair.actual or {}
    names = [*dict.fromkeys([*always, *expected])]
    return (
        "" if pair.agrees else "!",
        "(nothing)" if pair.expected is None else _fields(expected, names) or "(anything)",
        "(nothing)" if pair.actual is None else _fields(actual, names),
    )


def _fields(row: JsonObject, names: list[str]) -> str:
    return ", ".join(f"{name}: {one_line(row[name])}" for name in names if name in row)
