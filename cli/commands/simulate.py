"""Print one timeline of a flow, on a virtual clock, with no server.

Given a flow, one made-up customer enters it. Given a test file, one of its tests is played.

For example: genjin simulate flows/new-customer.yaml --event '1d customer.replied {"text": "hi"}'
"""

from pathlib import Path
from typing import Annotated

import typer

from cli.flow_files import called_neighbours, find_flow_files, read_flow_text
from cli.flow_tests import is_test_file, print_timeline, read_text
from cli.options import Json
from cli.output import note, print_json
from genjin.check import load_flows
from genjin.durations import parse_duration
from genjin.errors import InvalidInput, NotFound
from genjin.jsondata import parse_json
from genjin.language.problems import listed
from genjin.simulator.sample import sample_test
from genjin.simulator.suite import Case, read_cases
from genjin.simulator.timeline import timeline
from genjin.simulator.verdict import observed


def command(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH...", help="Flow files, or one test file. Default: flows.")
    ] = None,
    name: Annotated[str, typer.Option("--test", "-k", help="Part of the test's name. Default: the first.")] = "",
    data: Annotated[str | None, typer.Option(metavar="JSON", help="The trigger's data.")] = None,
    events: Annotated[
        list[str] | None, typer.Option("--event", metavar="'AT TYPE [JSON]'", help="A later event. Repeatable.")
    ] = None,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="Default: 2027-03-01 10:00, a Monday.")] = None,
    run_for: Annotated[str | None, typer.Option(metavar="DURATION", help="Default: 400d.")] = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="Default: Asia/Shanghai.")] = None,
    as_json: Json = False,
) -> None:
    given = {"start": start, "runFor": run_for, "workspace": timezone and {"timezone": timezone}}
    settings: dict[str, object] = {key: value for key, value in given.items() if value}
    if paths and any(map(is_test_file, paths)):
        if len(paths) > 1 or settings or data or events:
            raise InvalidInput("a test file says everything itself: name it alone, with --test to choose a test")
        case = _written_case(paths[0], name)
    elif name:
        raise InvalidInput("--test chooses a test of a *.test.yaml file: name that file")
    else:
        case = _sample_case(paths or [], parse_json(data or "{}", "--data"), events or [], settings)
    record, test = case.play(), case.test
    lines = timeline(record, test.starts_at, test.zone)
    if as_json:
        print_json({"name": test.name, "timeline": lines, **observed(record, test.starts_at)})
        return
    print_timeline(lines)
    for entry in record.entries:
        if entry.live:
            note(f"{entry.id} is still at {entry.machine.state.step} after {test.run_for}.")
    made_up = data is None and not (paths and is_test_file(paths[0]))
    if made_up and (record.refusals or any(entry.machine.state.status == "failed" for entry in record.entries)):
        note("The trigger had only made-up ids, and actions gave sample results. Add --data, or write a test.")


def _written_case(file: Path, name: str) -> Case:
    cases = read_cases(str(file), read_text, need_expectations=False)
    chosen = [case for case in cases if name.lower() in case.test.name.lower()]
    if not chosen:
        raise NotFound(f"no test has {name!r} in its name. There are: {listed(case.test.name for case in cases)}")
    case = next((case for case in chosen if case.test.name == name), chosen[0])
    note(case.test.name + (f" (one of {len(chosen)}: choose another with --test)" if len(chosen) > 1 else ""))
    return case


def _sample_case(paths: list[Path], data: object, events: list[str], settings: dict[str, object]) -> Case:
    files = find_flow_files(paths)
    texts = {str(file): read_flow_text(file) for file in files}
    loaded = load_flows(texts | called_neighbours(texts), others={})
    entered = min((each for each in loaded if each.flow.trigger), key=lambda e: files.index(Path(e.file)), default=None)
    if entered is None:
        raise InvalidInput(f"{loaded[0].flow.name} has no trigger: simulate a flow that calls it")
    test = sample_test(entered.flow, data, events, **settings)
    if max(parse_duration(item.at) for item in test.events) > parse_duration(test.run_for):
        raise InvalidInput(f"an event comes after the end at {test.run_for}: give a longer --run-for")
    return Case(test=test, file=entered.file, line=1, flows=[each.flow for each in loaded])
