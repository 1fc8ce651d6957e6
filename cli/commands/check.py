"""Find every mistake in flow files, with no server.

Each is printed as FILE:LINE: cause: likely fix. The exit status is 1 if there is any. A note, such as on a batched
text that differs by customer, is no mistake.
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from cli.flow_files import find_flow_files, load_flow_files
from cli.options import Json
from cli.output import counted, note, print_json, say
from genjin.check import InvalidFlow
from genjin.check.batches import notes_on_batches
from genjin.language.definition import Flow


def command(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH...", help="Flow files and folders. Default: flows.")
    ] = None,
    as_json: Json = False,
) -> None:
    try:
        loaded, problems = load_flow_files(find_flow_files(paths or [])), []
    except InvalidFlow as error:
        loaded, problems = [], error.problems
    notes = notes_on_batches(loaded)
    if as_json:
        flows = [{"file": each.file, "flow": each.flow.name, "steps": len(each.flow.by_id)} for each in loaded]
        found = {"problems": [asdict(each) for each in problems], "notes": [asdict(each) for each in notes]}
        print_json({"ok": not problems, "flows": flows, **found})
    else:
        for each in loaded:
            starts = _how_it_starts(each.flow)
            say(f"{each.file}: ok ({each.flow.name}, {counted(len(each.flow.by_id), 'step')}, starts {starts})")
        for problem in problems:
            say(str(problem))
        for remark in notes:
            say(str(replace(remark, message=f"note: {remark.message}")))
    if problems:
        note(f"{counted(len(problems), 'problem')} in {counted(len({problem.file for problem in problems}), 'file')}")
        raise typer.Exit(1)


def _how_it_starts(flow: Flow) -> str:
    if flow.schedule:
        return flow.schedule.describe()
    return f"on {', '.join(flow.trigger.on)}" if flow.trigger else "only when it is called"
