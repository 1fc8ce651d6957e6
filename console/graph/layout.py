"""Places a graph's boxes in rows from top to bottom, and routes its arrows between them.

Boxes take the even rows. An arrow has a point in each row that it crosses, and its label in the first of them.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from math import inf
from statistics import fmean, median

Size = tuple[float, float]

_SIDE_GAP = 26
_ROW_GAP = 22
_SWEEPS = 8


@dataclass(eq=False, slots=True)
class Box:
    row: int
    width: float = 0
    height: float = 0
    x: float = 0
    """The position of its middle."""
    top: float = 0
    bottom: float = 0
    """The bottom of its row, which may be taller than the box."""
    above: list[Box] = field(default_factory=list)
    below: list[Box] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Arrow:
    source: str
    target: str
    label: Size


@dataclass(frozen=True, slots=True)
class Layout:
    boxes: dict[str, Box]
    routes: list[list[Box]]
    """For each arrow, from its upper box to its lower one. The second item is its label."""
    width: float
    height: float


def lay_out(sizes: Mapping[str, Size], arrows: Sequence[Arrow]) -> Layout:
    """The first of `sizes` is the start. No arrow may lead from a box to itself."""
    ends = _downwards(list(sizes), arrows)
    uppers: dict[str, list[str]] = {key: [] for key in sizes}
    for upper, lower in ends:
        uppers[lower].append(upper)
    boxes: dict[str, Box] = {}
    for key in TopologicalSorter(uppers).static_order():
        boxes[key] = Box(max((boxes[upper].row + 2 for upper in uppers[key]), default=0), *sizes[key])
    # Long arrows to one box share a path. Otherwise a flow with an `onError` on every step would be mostly lines.
    shared: dict[tuple[str, str, int], Box] = {}
    routes = []
    for arrow, (upper, lower) in zip(arrows, ends, strict=True):
        crossed = range(boxes[upper].row + 2, boxes[lower].row)
        path = [shared.setdefault((lower, arrow.target, row), Box(row)) for row in crossed]
        routes.append([boxes[upper], Box(boxes[upper].row + 1, *arrow.label), *path, boxes[lower]])
    for first, second in dict.fromkeys(pair for route in routes for pair in pairwise(route)):
        first.below.append(second)
        second.above.append(first)
    rows = _in_rows([boxes[key] for key in sizes])
    _untangle(rows)
    _place_across(rows)
    _straighten(rows, routes)
    return Layout(boxes, routes, _frame(rows), _place_down(rows))


def _downwards(keys: list[str], arrows: Sequence[Arrow]) -> list[tuple[str, str]]:
    """Each arrow's ends, swapped where the arrow closes a loop."""
    targets = defaultdict(list)
    for arrow in arrows:
        targets[arrow.source].append(arrow.target)
    finished: dict[str, int] = {}
    seen = set()
    pending = [(key, False) for key in reversed(keys)]
    while pending:
        key, leaving = pending.pop()
        if leaving:
            finished[key] = len(finished)
        elif key not in seen:
            seen.add(key)
            pending += [(key, True), *((target, False) for target in reversed(targets[key]))]
    return [(a.source, a.target) if finished[a.source] > finished[a.target] else (a.target, a.source) for a in arrows]


def _in_rows(boxes: list[Box]) -> list[list[Box]]:
    rows: defaultdict[int, dict[Box, None]] = defaultdict(dict)
    pending = boxes[::-1]
    while pending:
        if (box := pending.pop()) not in rows[box.row]:
            rows[box.row][box] = None
            pending += box.below[::-1]
    return [list(rows[number]) for number in sorted(rows)]


def _sweep(rows: list[list[Box]], number: int) -> tuple[list[list[Box]], Callable[[Box], list[Box]]]:
    return (rows[::-1], lambda box: box.below) if number % 2 else (rows, lambda box: box.above)


def _untangle(rows: list[list[Box]]) -> None:
    """Order each row by where its neighbours are, and keep the order with the fewest crossings."""
    place = {box: index for row in rows for index, box in enumerate(row)}

    def crossings() -> int:
        lines = ([(place[box], place[lower]) for box in row for lower in box.below] for row in rows)
        return sum(a < c and b > d for row in lines for a, b in row for c, d in row)

    fewest, best = crossings(), dict(place)
    for number in range(_SWEEPS if fewest else 0):
        ordered, neighbours = _sweep(rows, number)
        for row in ordered:
            # Ties go one way and then the other, since either may be what keeps two lines crossed.
            if number % 4 > 1:
                row.reverse()
            row.sort(key=lambda box: fmean(place[other] for other in neighbours(box) or [box]))
            place |= {box: index for index, box in enumerate(row)}
        if (found := crossings()) < fewest:
            fewest, best = found, dict(place)
    for row in rows:
        row.sort(key=best.__getitem__)


def _place_across(rows: list[list[Box]]) -> None:
    for number in range(2 * _SWEEPS + 1):
        ordered, neighbours = _sweep(rows, number)
        for row in ordered:
            near = [(neighbours(box) if number < 4 else box.above + box.below) or [box] for box in row]
            _spread(row, [median(other.x for other in others) for others in near])


def _straighten(rows: list[list[Box]], routes: list[list[Box]]) -> None:
    """From the top down, put each box under its only parent and each arrow in one line, where there is room."""
    beside = [pair for row in rows for pair in pairwise(row)]
    left_of, right_of = {b: a for a, b in beside}, dict(beside)

    def align(boxes: list[Box], x: float) -> None:
        least = max((left_of[b].x + _apart(left_of[b], b) for b in boxes if b in left_of), default=-inf)
        most = min((right_of[b].x - _apart(right_of[b], b) for b in boxes if b in right_of), default=inf)
        for box in boxes if least <= most else ():
            box.x = min(max(x, least), most)

    for upper, *inner, lower in sorted(routes, key=lambda route: route[0].row):
        if len(upper.below) == 1:
            align(inner, upper.x)
        else:
            align(inner, lower.x if len(lower.above) == 1 else inner[-1].x)
        if len(lower.above) == 1:
            align([lower], inner[-1].x)


def _apart(first: Box, second: Box) -> float:
    return (first.width + second.width) / 2 + _SIDE_GAP


def _frame(rows: list[list[Box]]) -> float:
    """Move everything to the left edge, and return the width."""
    everything = [box for row in rows for box in row]
    left = min(box.x - box.width / 2 for box in everything) - _SIDE_GAP
    for box in everything:
        box.x -= left
    return max(box.x + box.width / 2 for box in everything) + _SIDE_GAP


def _spread(row: list[Box], wanted: list[float]) -> None:
    """Put each box as near to `wanted` as it can be. Boxes that would collide move as one block."""
    offsets = [0.0, *accumulate(_apart(a, b) for a, b in pairwise(row))]
    blocks: list[list[float]] = []
    for x, offset in zip(wanted, offsets, strict=True):
        blocks.append([x - offset])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    starts = [start for block in blocks for start in [fmean(block)] * len(block)]
    for box, start, offset in zip(row, starts, offsets, strict=True):
        box.x = start + offset


def _place_down(rows: list[list[Box]]) -> float:
    top = 0.0
    for row in rows:
        bottom = top + max(box.height for box in row)
        for box in row:
            box.top, box.bottom = top, bottom
        reach = max((abs(box.x - lower.x) for box in row for lower in box.below), default=0)
        top = bottom + _ROW_GAP + min(reach / 8, 2 * _ROW_GAP)
    return top
