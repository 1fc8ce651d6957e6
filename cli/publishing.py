"""What `publish`, `diff` and `dev` share."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from adapters.services import Services
from cli.audience_view import describe_audience
from cli.flow_files import find_flow_files, read_flow_text
from cli.output import note, say
from cli.progress import progress_bars
from engine.operations.versions import Published
from engine.reports.audience import count_audience
from genjin.language.definition import Flow


def read_flows(paths: Sequence[Path]) -> dict[str, str]:
    return {str(file): read_flow_text(file) for file in find_flow_files(paths)}


def print_published(published: Sequence[Published]) -> None:
    for flow in published:
        name, version, where = flow.flow, flow.version, f"{flow.workspace}: " if flow.workspace else ""
        news = f"Published {name} version {version}." if flow.changed else f"{name} is unchanged: version {version}."
        say(where + news)
        for warning in flow.warnings:
            note(f"Warning: {where}{name}: {warning}")


async def print_audiences(services: Services, workspace: str, flows: Iterable[Flow], *, prefix: str = "") -> None:
    """Say how many customers each scheduled flow would start today."""
    for flow in (flow for flow in flows if flow.schedule):
        with progress_bars() as progress:
            counting = partial(progress, "Counting the audience")
            audience = await count_audience(services, workspace, flow, examples=0, progress=counting)
        for line in describe_audience(audience):
            say(prefix + line)
