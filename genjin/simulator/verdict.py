"""Compares what a test expects with what happened."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from genjin.durations import format_duration, parse_duration
from genjin.jsondata import JsonObject
from genjin.simulator.observer import Record
from genjin.simulator.tasks import tasks
from genjin.simulator.testfile import FlowTest

_TIMES = ("at", "endedAt")
_LONGEST_GAP = 50


@dataclass(frozen=True, slots=True)
class Pair:
    """An expected item and an actual one. One of them is None if the other has no counterpart."""

    expected: JsonObject | None
    actual: JsonObject | None

    @property
    def agrees(self) -> bool:
        return self.expected is not None and self.actual is not None and not self.differences

    @property
    def differences(self) -> list[str]:
        expected, actual = self.expected or {}, self.actual or {}
        return [name for name, value in expected.items() if not _field_agrees(name, value, actual.get(name))]


def observed(record: Record, start: int) -> dict[str, list[JsonObject]]:
    """What happened, in the shape of a test's `expect`."""

    def offset(moment: int | None) -> str | None:
        return None if moment is None else format_duration(moment - start)

    states = [(entry, entry.machine.state) for entry in record.entries]
    return {
        "actions": [
            {"step": a.step, "at": offset(a.at), "action": a.action, "with": a.arguments, "instance": a.instance}
            for a in record.attempts
        ],
        "withdrawn": [item | {"at": offset(item["at"])} for item in record.withdrawals],
        "tasks": [{"employeeId": t.employee, "customers": t.recipients, "at": offset(t.at)} for t in tasks(record)],
        "notStarted": [item | {"at": offset(item["at"])} for item in record.refusals],
        "instances": [
            {
                "id": entry.id,
                "flow": entry.definition.flow.name,
                "version": entry.definition.flow.version,
                "status": state.status,
                "step": state.step,
                "reason": state.reason,
                "endedAt": offset(state.ended_at),
                "ctx": state.ctx,
            }
            for entry, state in states
        ],
    }


def failures(test: FlowTest, record: Record) -> dict[str, list[Pair]]:
    """Each list that is not as expected, with all its items."""
    actual = observed(record, test.starts_at)
    aligned = {name: list(_align(expected, actual[name])) for name, expected in test.expect.given().items()}
    return {name: pairs for name, pairs in aligned.items() if not all(pair.agrees for pair in pairs)}


def _align(expected: list[JsonObject], actual: list[JsonObject]) -> Iterator[Pair]:
    """Pair the items, so that one extra or missing item does not make every later one seem wrong."""
    left = right = 0
    while left < len(expected) or right < len(actual):
        pair = Pair(expected[left] if left < len(expected) else None, actual[right] if right < len(actual) else None)
        surplus = (len(actual) - right) - (len(expected) - left)
        ahead = range(1, min(abs(surplus), _LONGEST_GAP) + 1) if not pair.agrees else ()
        if surplus > 0 and any(Pair(pair.expected, actual[right + gap]).agrees for gap in ahead if pair.expected):
            pair = Pair(None, pair.actual)
        elif surplus < 0 and any(Pair(expected[left + gap], pair.actual).agrees for gap in ahead if pair.actual):
            pair = Pair(pair.expected, None)
        left, right = left + (pair.expected is not None), right + (pair.actual is not None)
        yield pair


def _field_agrees(name: str, expected: Any, actual: Any) -> bool:
    if name in _TIMES and expected is not None:
        return bool(format_duration(parse_duration(expected)) == actual)
    if name == "customers" and expected is not None and actual is not None:
        return len(actual) == expected if isinstance(expected, int) else sorted(actual) == sorted(expected)
    if name == "step" and expected is not None and actual is not None:
        return bool(actual == expected or actual.partition("/")[2] == expected)
    return _contains(actual, expected)


def _contains(actual: Any, expected: Any) -> bool:
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(_contains(actual.get(name), item) for name, item in expected.items())
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(map(_contains, actual, expected, strict=True))
        )
    return bool(actual == expected) and isinstance(actual, bool) == isinstance(expected, bool)
