"""One version of a flow, drawn with its counts: cards placed over arrows, in an SVG.

It has no `style` attribute, which the console's content security policy forbids. Its styles are in `drawing.css`.
"""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

from rich.cells import cell_len

from console.graph.layout import Arrow, Box, Size, lay_out
from console.graph.markup import Html, bar, percent, tag
from engine.reports.funnel import Funnel, StepCounts
from genjin.language.definition import Flow
from genjin.language.graph import Edge, Node, graph_of

# In pixels, as drawing.css has them.
_CARD_WIDTH, _CARD_FRAME, _LINE, _CHIP_LINE = 240, 54, 17, 22
_LABEL_LETTER, _WIDEST_LABEL = 6.8, 220
_DETOURS = ("skip", "timeout", "error")


class Captions:
    """What a drawing says, in the words of the flow's file. The console has its own, for operators."""

    def sentence(self, text: str) -> str:
        return text

    def status(self, name: str) -> str:
        return name

    def title(self, node: Node) -> str:
        return node.step or ("started" if node.kind == "start" else "completed")

    def details(self, node: Node) -> list[str]:
        return [part for line in node.lines[1:] for part in re.split(" (?=when )", line, maxsplit=1) if part]

    def link(self, node: Node) -> str | None:
        return None


_AS_WRITTEN = Captions()


def drawing(flow: Flow, funnel: Funnel, captions: Captions = _AS_WRITTEN) -> Html:
    graph = graph_of(flow)
    nodes = {node.key: node for node in graph.nodes if node.kind != "void"}
    worded = [
        edge if edge.kind == "branch" else replace(edge, label=captions.sentence(edge.label)) for edge in graph.edges
    ]
    edges = [_with_count(edge, nodes, funnel) for edge in _merged(worded)]
    details = {key: captions.details(node) for key, node in nodes.items()}
    for loop in (edge for edge in edges if edge.source == edge.target):
        details[loop.source].append(f"↻ {loop.label or captions.sentence('again')}")
    edges = [edge for edge in edges if edge.source != edge.target]
    steps = {step.step: step for step in funnel.steps}
    cards = {key: _card(node, details[key], funnel, steps, captions) for key, node in nodes.items()}
    layout = lay_out(
        {key: size for key, (size, _) in cards.items()},
        [Arrow(edge.source, edge.target, _label_size(edge.label)) for edge in edges],
    )
    routes = list(zip(edges, layout.routes, strict=True))
    # Solid lines go on top, where several arrows share a path.
    routes.sort(key=lambda pair: pair[0].kind not in _DETOURS)
    arrows = [_arrow(edge, route, upwards=route[0] is layout.boxes[edge.target]) for edge, route in routes]
    width, height = round(layout.width), round(layout.height)
    return tag(
        "svg.drawing",
        *arrows,
        *(_placed(route[1], tag(f"span.label.{e.kind}", e.label, title=e.label)) for e, route in routes if e.label),
        *(_placed(layout.boxes[key], card) for key, (_, card) in cards.items()),
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
    )


def chips(counts: dict[str, int], captions: Captions = _AS_WRITTEN) -> list[Html]:
    present = {name: count for name, count in counts.items() if count}
    return [tag(f"span.chip.{name}", tag("b", f"{n:,}"), f" {captions.status(name)}") for name, n in present.items()]


def _merged(edges: list[Edge]) -> list[Edge]:
    """Cases that lead to the same step are one arrow, as they are one count."""
    labels = defaultdict(list)
    for edge in edges:
        labels[replace(edge, label="")].append(edge.label)
    return [replace(edge, label=" / ".join(filter(None, texts))) for edge, texts in labels.items()]


def _with_count(edge: Edge, nodes: dict[str, Node], funnel: Funnel) -> Edge:
    arms = [split.arms for split in funnel.splits if split.step == nodes[edge.source].step]
    for arm in arms[0] if arms and edge.kind == "case" else ():
        if arm.next == (nodes[edge.target].step or "end"):
            return replace(edge, label=f"{edge.label} → {arm.instances:,}")
    return edge


def _card(
    node: Node, details: list[str], funnel: Funnel, steps: dict[str, StepCounts], captions: Captions
) -> tuple[Size, Html]:
    whole = funnel.instances
    if node.kind == "join":
        return (110, 26), tag("div.join", captions.sentence(node.lines[0]))
    if node.kind == "start":
        count, here = whole, funnel.before_first_step
    elif node.step is None:
        count, here = funnel.statuses.get("completed", 0), {}
    else:
        step = steps[node.step]
        # Those who completed are in the last card.
        count, here = step.reached, {"running": step.now, **step.ended, "completed": 0}
    name, link, shown = captions.title(node), captions.link(node), chips(here, captions)
    chip_rows = [tag("div.chips", *shown[start : start + 2]) for start in range(0, len(shown), 2)]
    card = tag(
        f"{'a' if link else 'div'}.node.{node.kind}" + ("" if count else ".unreached"),
        tag("div.head", tag("b", name, title=name), tag("strong", f"{count:,}"), tag("small", percent(count, whole))),
        *(tag("div.detail", line, title=line) for line in details),
        bar(count, whole),
        *chip_rows,
        **({"href": link} if link else {}),
    )
    return (_CARD_WIDTH, _CARD_FRAME + _LINE * len(details) + _CHIP_LINE * len(chip_rows)), card


def _label_size(label: str) -> Size:
    return (min(cell_len(label) * _LABEL_LETTER + 16, _WIDEST_LABEL), 20) if label else (0, 0)


def _placed(box: Box, content: Html) -> Html:
    where = {"x": box.x - box.width / 2, "y": box.top, "width": box.width, "height": box.height}
    return tag("foreignObject", content, **{name: round(value) for name, value in where.items()})


def _arrow(edge: Edge, route: list[Box], *, upwards: bool) -> Html:
    """An arrow bends only between rows, so it never passes behind a card."""
    first, last = route[0], route[-1]
    leaves, arrives = _port(first, route[1], first.below), _port(last, route[-2], last.above)
    points = list(zip([leaves, *(box.x for box in route[1:-1]), arrives], route, strict=True))
    # A row with no label in it has no height, and one curve across it is smoother than two.
    points = [(x, box) for x, box in points if box.bottom > box.top]
    path = f"M{leaves:.0f} {first.top + first.height:.0f}"
    for (x, box), (next_x, lower) in pairwise(points):
        if round(x) != round(next_x):
            end = lower.top - (7 if lower is last else 0)
            middle = (box.bottom + end) / 2
            path += f"V{box.bottom:.0f}C{x:.0f} {middle:.0f} {next_x:.0f} {middle:.0f} {next_x:.0f} {end:.0f}"
    tip = (
        f"M{leaves:.0f} {first.top + first.height:.0f}l-4 8h8z" if upwards else f"M{arrives:.0f} {last.top:.0f}l-4-8h8z"
    )
    return tag(f"g.{edge.kind}", tag("path.line", d=f"{path}V{last.top:.0f}"), tag("path.tip", d=tip))


def _port(card: Box, neighbour: Box, neighbours: list[Box]) -> float:
    """Arrows meet a card side by side, in the order in which they come."""
    place = sum(other.x < neighbour.x for other in neighbours) - (len(neighbours) - 1) / 2
    return card.x + place * min(36, card.width * 0.7 / len(neighbours))
