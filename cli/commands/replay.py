"""Replay Temporal histories against this code, before you deploy it.

It performs no action and changes nothing. It fails if any history does, or if there was none to replay.
For example: genjin replay --query "ExecutionStatus = 'Running'"
"""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

import typer
from temporalio.client import WorkflowHistory

from adapters.services import Services
from cli.options import Json
from cli.output import one_line, print_json, say
from cli.project import project_settings
from engine.reports.replay import find_histories, has_run, make_replayer, read_history, replay_failure
from genjin.errors import InvalidInput, NotFound
from genjin.jsondata import JsonObject


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Files from `temporal workflow show -o json`, or folders of them."),
    ] = None,
    query: Annotated[str | None, typer.Option(help="Fetch the histories that this Temporal search finds.")] = None,
    as_json: Json = False,
) -> None:
    if not paths and query is None:
        raise InvalidInput("name history files, or give --query, such as \"ExecutionStatus = 'Running'\"")
    report = asyncio.run(_replay(_histories(paths or [], query), quietly=as_json))
    if as_json:
        print_json(report)
    elif report["passed"] or report["failed"]:
        skipped = f", {report['skipped']} skipped as not yet begun" if report["skipped"] else ""
        say(f"{report['passed']} replayed, {len(report['failed'])} failed{skipped}.")
    if report["failed"]:
        raise typer.Exit(1)
    if not report["passed"]:
        raise NotFound("nothing was replayed: found no history that a worker has begun")


async def _histories(paths: list[Path], query: str | None) -> AsyncIterator[tuple[str, WorkflowHistory | str]]:
    """Each by name, or in its place why it cannot be read."""
    for file in _files(paths):
        try:
            yield str(file), read_history(file)
        except InvalidInput as error:
            yield str(file), str(error)
        except OSError as error:
            yield str(file), str(error.strerror)
    if query is not None:
        async with Services(project_settings()) as services:
            async for history in find_histories(services, query):
                yield f"{history.workflow_id} (run {history.run_id})", history


def _files(paths: list[Path]) -> list[Path]:
    return [file for path in paths for file in (sorted(path.rglob("*.json")) if path.is_dir() else [path])]


async def _replay(histories: AsyncIterator[tuple[str, WorkflowHistory | str]], *, quietly: bool) -> JsonObject:
    report: JsonObject = {"passed": 0, "skipped": 0, "failed": []}
    with make_replayer() as replayer:
        async for name, history in histories:
            if not isinstance(history, str) and not has_run(history):
                report["skipped"] += 1
            elif cause := history if isinstance(history, str) else await replay_failure(replayer, history):
                report["failed"].append({"history": name, "cause": cause})
                if not quietly:
                    say(one_line(f"FAILED {name}: {cause}"))
            else:
                report["passed"] += 1
    return report
