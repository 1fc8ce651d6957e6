"""A simulation as lines that a person reads from top to bottom."""

from datetime import tzinfo

from genjin.durations import format_duration
from genjin.jsondata import JsonObject
from genjin.machine.trace import describe
from genjin.simulator.observer import Record
from genjin.times import from_ms


def timeline(record: Record, start: int, zone: tzinfo) -> list[JsonObject]:
    return [
        {
            "at": format_duration(line["at"] - start),
            "time": from_ms(line["at"], zone).strftime("%a %Y-%m-%d %H:%M:%S"),
            "instance": line["instance"],
            "step": line["step"],
            "kind": line["kind"],
            "text": describe(line, zone),
        }
        for line in record.timeline
    ]
