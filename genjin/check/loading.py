"""Reads the text of flow files, and gives flows that have passed every check."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import PureWindowsPath

from genjin import limits
from genjin.check.checks import Checks
from genjin.check.shape import read_shape
from genjin.language.definition import Flow
from genjin.language.outline import Outline
from genjin.language.problems import InvalidFile, Problem
from genjin.language.yamlfile import Document, read_yaml


class InvalidFlow(InvalidFile):
    pass


@dataclass(frozen=True, slots=True, kw_only=True)
class LoadedFlow:
    file: str
    text: str
    flow: Flow


def load_flow(text: str, *, file: str, others: Mapping[str, Flow]) -> Flow:
    """`others` are the flows that it may call, by name. Raises `InvalidFlow` with every problem."""
    return load_flows({file: text}, others=others)[0].flow


def load_flows(
    texts: Mapping[str, str], *, others: Mapping[str, Flow], was_published: bool = False
) -> list[LoadedFlow]:
    """Read files that may call each other, and that replace those of `others` with their names.

    A flow comes after the flows that it calls. Raises `InvalidFlow` with every problem of every file.
    `was_published` is for a rollback: the texts are then checked only for how they fit with the other flows.
    """
    problems: list[Problem] = []
    read: list[tuple[Document, Outline]] = []
    loaded: dict[str, LoadedFlow] = {}
    files: dict[str, str] = {}
    given: dict[str, Outline] = {}
    for file, text in texts.items():
        try:
            document = read_document(text, file=file)
        except InvalidFile as error:
            problems += error.problems
            if _stem(file) not in others:
                given.setdefault(_stem(file), Outline({}))
            continue
        flow, found = read_shape(document)
        problems += found
        outline = Outline(document.value)
        if files.setdefault(outline.name, file) != file:
            message = f"{files[outline.name]} also holds the flow {outline.name}"
            problems.append(document.problem(("flow",), message, "give one of them another name"))
        given[outline.name] = outline
        read.append((document, outline))
        if flow:
            loaded[flow.name] = LoadedFlow(file=file, text=text, flow=flow)
    checks = Checks({name: Outline(flow.to_json()) for name, flow in others.items()}, given)
    unchanged = {name for name in loaded.keys() & others.keys() if _is_same(loaded[name].flow, others[name])}
    for document, outline in read:
        if outline.name in unchanged:
            findings = checks.of_unchanged(outline)
        else:
            findings = checks.of_earlier_version(outline) if was_published else checks.of_changed(outline)
        problems += (document.problem(*finding) for finding in findings)
    if problems:
        raise InvalidFlow(problems)
    return _callees_first(loaded)


def read_document(text: str, *, file: str) -> Document:
    """The file's values, with the flow's default name filled in."""
    document = read_yaml(text, file=file)
    if not isinstance(document.value, dict):
        raise InvalidFlow([document.explained((), "this is not a flow", "write a map with trigger, void and steps")])
    document.value = {"flow": _stem(file)} | document.value
    if len(Outline(document.value).steps) > limits.FLOW_STEPS:
        message = f"the flow is over the limit of {limits.FLOW_STEPS} steps"
        raise InvalidFlow([document.problem(("steps",), message, "move some to a flow that this one calls")])
    return document


def _is_same(flow: Flow, other: Flow) -> bool:
    return flow.fingerprint() == other.fingerprint()


def _stem(file: str) -> str:
    # A Windows path accepts both / and \ as separators.
    path = PureWindowsPath(file)
    return path.stem if path.suffix.lower() in (".yaml", ".yml", ".json") else path.name


def _callees_first(loaded: dict[str, LoadedFlow]) -> list[LoadedFlow]:
    calls = {name: [called for called in each.flow.calls() if called in loaded] for name, each in loaded.items()}
    return [loaded[name] for name in TopologicalSorter(calls).static_order()]
