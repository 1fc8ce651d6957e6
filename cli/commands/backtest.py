"""Replay recorded events through a draft and the live version, and show who would get something different.

Nothing is sent, and nothing is stored. The exit status is 1 if the run is inconclusive: it found no difference, but
could not try what the draft changes.
"""

from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import typer

from cli.filters import moment
from cli.flow_files import find_flow_files, read_flow_text
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import counted, one_line, print_json, print_table, say
from cli.progress import progress_bars
from cli.project import project_settings, run_with_services
from engine.reports.backtest import backtest
from genjin.actions.contract import FROM_TRIGGER
from genjin.durations import parse_duration
from genjin.jsondata import JsonObject
from genjin.language.problems import listed
from genjin.simulator.backtest import CHANGES


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="The draft, and drafts of flows it calls.")],
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A time, or a duration such as 30d. Default: the whole inbox.")
    ] = None,
    run_for: Annotated[str, typer.Option(metavar="DURATION", help="How long to go on after the last event.")] = "30d",
    results: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What actions return, written as a test's `results`.")
    ] = None,
    examples: Annotated[int, typer.Option(min=0, max=1000, help="How many to show of each kind of change.")] = 3,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    texts = {str(file): read_flow_text(file) for file in find_flow_files(paths)}
    results_file = (str(results), read_flow_text(results)) if results else None
    settings, horizon = project_settings(), parse_duration(run_for)
    first = moment(since, settings, workspace)
    with progress_bars() as progress:
        report = run_with_services(
            lambda services: backtest(
                services,
                workspace,
                texts,
                since=first,
                run_for=horizon,
                results_file=results_file,
                examples=examples,
                progress=progress,
            ),
            settings,
        )
    if as_json:
        print_json(report)
    else:
        _print(report)
    if report["inconclusive"]:
        raise typer.Exit(1)


def _print(report: JsonObject) -> None:
    for draft in report["drafts"]:
        against = f"live version {draft['liveVersion']}" if draft["liveVersion"] else "nothing, as it is not published"
        say(f"{draft['flow']}: the draft against {against}")
    if not report["flows"]:
        say("No flow with a trigger calls it, so nobody would notice.")
        return
    if not report["from"]:
        say(f"The inbox holds no event that concerns {', '.join(report['flows'])}, so there is nothing to compare.")
        if report["inconclusive"]:
            say("The run is inconclusive.")
        return
    period = f"from {_clock(report['from'])} to {_clock(report['to'])}"
    say(f"Replayed {counted(report['events'], 'event')} {period} through {', '.join(report['flows'])}.\n")
    _print_totals(report["live"], report["draft"])
    for side in ("live", "draft"):
        for error in report[side]["errors"]:
            say(f"Failed in {side} ({error['count']}): {one_line(error['error'])}")
    changes = {kind: change for kind, change in report["changes"].items() if change["instances"]}
    untried = one_line(listed(report["untried"]))
    if report["inconclusive"]:
        cause = f"no instance tried the change to {untried}" if untried else "every instance failed"
        say(f"\nThe run is inconclusive: {cause}.")
        say("If that depends on what an action returns, give the result with --results.")
    elif not changes:
        say("\nNobody would get anything different.")
    for kind, change in changes.items():
        whose = f" ({counted(change['customers'], 'customer')})" if change["customers"] else ""
        say(f"\n{counted(change['instances'], 'instance')}{whose} {CHANGES[kind]}")
        for example in change["examples"]:
            _print_example(example)
    if changes and untried:
        say(f"\nNot tried by any instance, so there may be more differences: {untried}")
    say("\nAssumed:")
    for assumption in report["assumptions"]:
        say(f"  - {one_line(assumption)}")


def _print_totals(live: JsonObject, draft: JsonObject) -> None:
    rows = [(name, live[name], draft[name]) for name in ("entries", "messages")]
    for group, label in (("statuses", "{}"), ("notStarted", "not started: {}")):
        names = sorted(live[group] | draft[group])
        rows += [(label.format(name), live[group].get(name, 0), draft[group].get(name, 0)) for name in names]
    print_table(("", "LIVE", "DRAFT", ""), [(*row, f"{row[2] - row[1]:+}" if row[1] != row[2] else "") for row in rows])


def _print_example(example: JsonObject) -> None:
    say(f"  {one_line(example['instance'])}")
    rows: list[tuple[object, ...]] = [
        (label, _clock(action["at"]), action["step"], action["action"], _content(action["with"]))
        for old, new in zip_longest(example["live"], example["draft"])
        for label, action in ([("both", old)] if old == new else [("live", old), ("draft", new)])
        if action
    ]
    print_table((), rows or [("no action",)], indent="    ")


def _content(arguments: JsonObject) -> object:
    own = {name: value for name, value in arguments.items() if name not in FROM_TRIGGER}
    return own["text"] if list(own) == ["text"] else own


def _clock(moment: str) -> str:
    return moment[:19].replace("T", " ")
