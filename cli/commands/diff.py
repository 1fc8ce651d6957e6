"""Compare a file with the live version, or two versions of a flow.

`genjin diff FILE` shows what publishing it would change. `genjin diff FLOW [FROM [TO]]` compares versions: TO
defaults to the live one, and FROM to the one that it replaced. For a scheduled flow, it also counts today's audience.
"""

from pathlib import Path
from typing import Annotated

import typer

from adapters.mongo.catalog import Catalog
from adapters.services import Services
from cli.filters import LARGEST_NUMBER
from cli.flow_files import is_flow_file
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import counted, one_line, print_json, say
from cli.project import run_with_services
from cli.publishing import print_audiences, read_flows
from engine.reports.audience import load_drafts
from engine.reports.flows import Diff, diff_drafts, diff_versions


def command(
    subject: Annotated[str, typer.Argument(metavar="FILE|FLOW", help="A flow file, a folder, or a flow's name.")],
    old: Annotated[int | None, typer.Argument(metavar="[FROM]", min=1, max=LARGEST_NUMBER)] = None,
    new: Annotated[int | None, typer.Argument(metavar="[TO]", min=1, max=LARGEST_NUMBER)] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    is_file = old is None and (Path(subject).exists() or is_flow_file(Path(subject)))
    texts = read_flows([Path(subject)]) if is_file else None

    async def compare(services: Services) -> None:
        if texts is None:
            differences = [await diff_versions(services, workspace, subject, old, new)]
        else:
            differences = await diff_drafts(services, workspace, texts)
        if as_json:
            print_json(differences)
            return
        for difference in differences:
            _print(difference)
        if texts is None:
            flows = [await services.get(Catalog).flow(workspace, subject, differences[0].new or 0)]
        else:
            flows = await load_drafts(services, workspace, texts)
        await print_audiences(services, workspace, flows)

    run_with_services(compare)


def _print(difference: Diff) -> None:
    new = f"version {difference.new}" if difference.new else "the file"
    if difference.old is None:
        say(f"{difference.flow}: not published yet, so there is nothing to compare it with")
        return
    say(f"{difference.flow}: version {difference.old} -> {new}")
    for line in [change.text for change in difference.changes] or ["no change"]:
        say(f"  {one_line(line)}")
    remaining = [f"{counted(each.running, 'instance')} on version {each.version}" for each in difference.versions]
    say(f"Still running, and not affected by a publish: {', '.join(remaining) or 'none'}")
