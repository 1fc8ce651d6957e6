"""What `publish`, `diff` and `dev` share."""

from collections.abc import Sequence
from pathlib import Path

from cli.flow_files import find_flow_files, read_flow_text
from cli.output import note, say
from engine.operations.versions import Published


def read_flows(paths: Sequence[Path]) -> dict[str, str]:
    return {str(file): read_flow_text(file) for file in find_flow_files(paths)}


def print_published(published: Sequence[Published]) -> None:
    for flow in published:
        name, version, where = flow.flow, flow.version, f"{flow.workspace}: " if flow.workspace else ""
        news = f"Published {name} version {version}." if flow.changed else f"{name} is unchanged: version {version}."
        say(where + news)
        for warning in flow.warnings:
            note(f"Warning: {where}{name}: {warning}")
