"""The trace: one JSON line for each thing that an instance did, and how a person reads it."""

from datetime import tzinfo
from typing import Any

from genjin.jsondata import JsonObject, to_text
from genjin.machine.messages import REASONS
from genjin.times import from_ms

_LONGEST_VALUE = 1500
_MOST_FIELDS = 30


def brief(values: JsonObject) -> JsonObject:
    """A copy that is small enough for a trace line, whatever came in."""
    kept = {name[:200]: brief_value(value) for name, value in list(values.items())[:_MOST_FIELDS]}
    return kept | ({"…": f"{len(values) - _MOST_FIELDS} more"} if len(values) > _MOST_FIELDS else {})


def brief_value(value: Any) -> Any:
    if not isinstance(value, str | dict | list):
        return value
    text = value if isinstance(value, str) else to_text(value)
    return value if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"


def describe(line: JsonObject, zone: tzinfo) -> str:
    """One sentence, without the line's time and step."""

    def clock(name: str) -> str:
        return from_ms(line[name], zone).strftime("%Y-%m-%d %H:%M:%S")

    def fields(name: str, before: str = " ") -> str:
        value = line.get(name)
        if isinstance(value, dict):
            value = ", ".join(f"{field}={to_text(item)}" for field, item in value.items())
        return f"{before}({value})" if value else ""

    match line["kind"]:
        case "started":
            return f"started by {line['type']}{fields('data')}"
        case "entered":
            return "entered"
        case "condition":
            return f"{line['when']} is {to_text(line['result'])}{fields('values')}"
        case "event":
            return f"received {line['type']}{fields('data')}"
        case "matched":
            return f"{line['type']} ended the wait"
        case "set":
            return f"set{fields('values')}"
        case "split":
            return f"in the {line['share']} that goes to {line['next']}"
        case "waiting":
            return f"waiting for {line['for']}, until {clock('until')}"
        case "held":
            return f"held: {line['reason']}" + (f", until {clock('until')}" if line.get("until") else "")
        case "attempt":
            which = f"{line['action']}{fields('with')}" + (
                f", attempt {line['attempt']}" if line["attempt"] > 1 else ""
            )
            if error := line.get("error"):
                return f"{which}: {error['kind']} error {error['code']}: {error['message']}"
            return f"{which}: accepted{fields('result')}"
        case "confirmed":
            return f"{line['action']} confirmed{fields('result')}"
        case "withdrawn" | "skipped":
            return f"{line['action']} {line['kind']}" + (f": {REASONS[line['reason']]}" if "reason" in line else "")
        case "upgraded":
            return f"upgraded to version {line['version']} by {line['by']}"
        case "reworded":
            return f"{line['action']} reworded{fields('with')}"
        case "error":
            return f"{line['error']['kind']} error {line['error']['code']}: {line['error']['message']}"
        case "timeout":
            return f"timed out: {line['reason']}"
        case "ended":
            return f"{line['status']}: {line['reason']}"
        case _:
            return str(line.get("message", line["kind"]))
