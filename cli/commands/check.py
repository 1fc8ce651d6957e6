"""Find every mistake in flow files, with no server.

Each is printed as FILE:LINE: cause: likely fix. The exit status is 1 if there is any.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cli.flow_files import find_flow_files, load_flow_files
from cli.options import Json
from cli.output import counted, note, print_json, say
from genjin.check import InvalidFlow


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
    if as_json:
        flows = [{"file": each.file, "flow": each.flow.name, "steps": len(each.flow.by_id)} for each in loaded]
        print_json({"ok": not problems, "flows": flows, "problems": [asdict(problem) for problem in problems]})
    else:
        for each in loaded:
            starts = f"on {', '.join(each.flow.trigger.on)}" if each.flow.trigger else "only when it is called"
            say(f"{each.file}: ok ({each.flow.name}, {counted(len(each.flow.by_id), 'step')}, starts {starts})")
        for problem in problems:
            say(str(problem))
    if problems:
        note(f"{counted(len(problems), 'problem')} in {counted(len({problem.file for problem in problems}), 'file')}")
        raise typer.Exit(1)
