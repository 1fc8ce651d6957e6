"""A flow as nodes and edges, and as a Mermaid chart."""

import re
from dataclasses import dataclass, field
from typing import Literal

from genjin.jsondata import JsonObject
from genjin.language.definition import Flow
from genjin.language.outline import Exit, ExitKind, Outline, OutlineStep, as_names
from genjin.steps.base import END

_LONGEST_LINE = 60
_SHAPES = {"start": "([{}])", "end": "([{}])", "void": ">{}]", "switch": "{{{}}}", "split": "{{{}}}", "call": "[[{}]]"}
_SHAPES |= dict.fromkeys(("delay", "until", "waitFor"), "({})") | dict.fromkeys(("parallel", "join"), "{{{{{}}}}}")
# Inside quotes Mermaid still reads HTML, entities, Markdown, formulas, icons and directives.
_MEANINGFUL = re.compile(r'["#&<>`$%\\:|*_]')


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    key: str
    """It is unique, and has only ASCII letters and digits, whatever the step is called."""
    kind: str
    """A step's kind, or `start`, `end`, `join` or `void`."""
    lines: tuple[str, ...]
    """Plain text, which whoever draws it must escape."""
    step: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Edge:
    source: str
    target: str
    kind: ExitKind | Literal["branch"] = "next"
    label: str = ""


@dataclass(slots=True)
class Graph:
    nodes: list[Node] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)

    def add(self, kind: str, *lines: str, step: str | None = None) -> str:
        self.nodes.append(Node(key=f"n{len(self.nodes)}", kind=kind, lines=lines, step=step))
        return self.nodes[-1].key


def graph_of(flow: Flow) -> Graph:
    graph, outline = Graph(), Outline(flow.to_json())
    start = graph.add("start", flow.title or flow.name, *_describe_trigger(flow))
    end = graph.add("end", END)
    graph.edges.insert(0, Edge(source=start, target=_add_steps(graph, outline.main, end)))
    if flow.void_rules:
        graph.add("void", "voided at any step", *(describe_rule(rule.model_dump()) for rule in flow.void_rules))
    return graph


def _describe_trigger(flow: Flow) -> list[str]:
    if flow.trigger is None:
        return ["called by another flow"]
    if flow.trigger.schedule is None:
        return [describe_rule(flow.trigger.model_dump())]
    return [flow.trigger.schedule.describe(), f"for {flow.trigger.audience or 'every contact'}"]


def mermaid(flow: Flow) -> str:
    graph = graph_of(flow)
    lines = ["flowchart TD"]
    lines += [f"  {node.key}{_SHAPES.get(node.kind, '[{}]').format(_quoted(*node.lines))}" for node in graph.nodes]
    for edge in graph.edges:
        arrow = "-.->" if edge.kind in ("skip", "timeout", "error") else "-->"
        lines.append(f"  {edge.source} {arrow}{f'|{_quoted(edge.label)}|' if edge.label else ''} {edge.target}")
    return "\n".join(lines)


def describe_rule(rule: JsonObject) -> str:
    parts = [f"on {', '.join(as_names(rule['on']))}"] if rule.get("on") else []
    parts += [f"matching {', '.join(as_names(rule['match']))}"] if rule.get("match") else []
    return " ".join([*parts, f"when {rule['when']}"] if rule.get("when") else parts)


def describe_step(step: OutlineStep) -> str:
    assert step.kind
    given = step.data[step.kind]
    match step.kind:
        case "action":
            return f"{given}, confirmed" if step.data.get("await") == "confirmed" else str(given)
        case "delay" | "until" | "call":
            return f"{step.kind} {given}"
        case "set" | "parallel":
            return f"{step.kind} {', '.join(given)}"
    return step.kind


def _add_steps(graph: Graph, steps: list[OutlineStep], end: str) -> str:
    """Add the steps' nodes and edges, and return the first step's key."""
    keys = {END: end}
    for step in steps:
        condition = [f"when {step.data['when']}"] if step.data.get("when") else []
        keys[step.id] = graph.add(str(step.kind), step.id, describe_step(step), *condition, step=step.id)
    for step in steps:
        done = graph.add("join", f"join {step.data.get('join', 'all')}") if step.branches else keys[step.id]
        for name, branch in step.branches.items():
            graph.edges.append(
                Edge(source=keys[step.id], target=_add_steps(graph, branch, done), kind="branch", label=name)
            )
        exits = step.exits()
        plain = {way.target for way in exits if way.kind == "next"} if not step.branches else set()
        for way in exits:
            if way.kind != "skip" or way.target not in plain:
                source = done if way.kind == "next" else keys[step.id]
                graph.edges.append(Edge(source=source, target=keys[way.target], kind=way.kind, label=_label(step, way)))
    return keys[steps[0].id]


def _label(step: OutlineStep, way: Exit) -> str:
    match way.kind:
        case "case":
            return str(way.case.get("share") or describe_rule(way.case) or "otherwise")
        case "next":
            return "otherwise" if step.kind == "switch" else ""
        case "timeout":
            return f"timeout {step.data.get('timeout') or ''}".strip()
    return "skipped" if way.kind == "skip" else way.kind


def _quoted(*lines: str) -> str:
    return (
        '"' + "<br>".join(_MEANINGFUL.sub(lambda found: f"#{ord(found[0])};", _clipped(line)) for line in lines) + '"'
    )


def _clipped(line: str) -> str:
    text = "".join(letter for letter in " ".join(line.split()) if letter.isprintable()) or "-"
    return text if len(text) <= _LONGEST_LINE else f"{text[: _LONGEST_LINE - 1]}…"
