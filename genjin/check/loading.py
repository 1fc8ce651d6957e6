"""From the text of flow files to flows, through every check."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import islice
from pathlib import PureWindowsPath

from genjin import limits
from genjin.check.arguments import check_actions
from genjin.check.calls import check_callers, check_calls, names_passed_to
from genjin.check.expressions import check_expressions
from genjin.check.jumps import check_jumps
from genjin.check.rules import check_rules
from genjin.check.secrets import check_secrets
from genjin.check.shape import check_blanks, check_storable, read_shape
from genjin.expressions.analysis import Analyser
from genjin.language.definition import Flow
from genjin.language.outline import Outline
from genjin.language.problems import InvalidFile, Problem
from genjin.language.yamlfile import Document, read_yaml

_MOST_FROM_ONE_CHECK = 500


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


def load_flows(texts: Mapping[str, str], *, others: Mapping[str, Flow]) -> list[LoadedFlow]:
    """Read files that may call each other, and that replace those of `others` with their names.

    A flow comes after the flows that it calls. Raises `InvalidFlow` with every problem of every file.
    """
    problems: list[Problem] = []
    read: list[tuple[Document, Outline]] = []
    loaded: dict[str, LoadedFlow] = {}
    files: dict[str, str] = {}
    known = {name: Outline(flow.to_json()) for name, flow in others.items()}
    for file, text in texts.items():
        try:
            document = read_document(text, file=file)
        except InvalidFile as error:
            problems += error.problems
            known.setdefault(_stem(file), Outline({}))
            continue
        flow, found = read_shape(document)
        problems += found
        outline = Outline(document.value)
        if files.setdefault(outline.name, file) != file:
            message = f"{files[outline.name]} also holds the flow {outline.name}"
            problems.append(document.problem(("flow",), message, "give one of them another name"))
        known[outline.name] = outline
        read.append((document, outline))
        if flow:
            loaded[flow.name] = LoadedFlow(file=file, text=text, flow=flow)
    unchanged = [outline for name, outline in known.items() if name not in files]
    analyser = Analyser()
    for document, outline in read:
        problems += _problems_in(document, outline, known, unchanged, analyser)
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


def _stem(file: str) -> str:
    # This kind of path takes either separator.
    path = PureWindowsPath(file)
    return path.stem if path.suffix.lower() in (".yaml", ".yml", ".json") else path.name


def _problems_in(
    document: Document, outline: Outline, known: Mapping[str, Outline], unchanged: list[Outline], analyser: Analyser
) -> Iterator[Problem]:
    for findings in (
        check_blanks(outline),
        check_storable(outline),
        check_jumps(outline, known),
        check_expressions(outline, names_passed_to(outline, known), analyser),
        check_actions(outline),
        check_secrets(outline),
        check_rules(outline),
        check_calls(outline, known),
        check_callers(outline, unchanged, known),
    ):
        yield from (document.problem(*finding) for finding in islice(findings, _MOST_FROM_ONE_CHECK))


def _callees_first(loaded: dict[str, LoadedFlow]) -> list[LoadedFlow]:
    calls = {name: [called for called in each.flow.calls() if called in loaded] for name, each in loaded.items()}
    return [loaded[name] for name in TopologicalSorter(calls).static_order()]
