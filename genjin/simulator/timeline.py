"""A simulation as lines that a person reads from top to bottom."""

from datetime import tzinfo
from operator import itemgetter

from genjin.durations import format_duration
from genjin.jsondata import JsonObject
from genjin.machine.trace import describe
from genjin.simulator.observer import Record
from genjin.simulator.tasks import Task, tasks
from genjin.times import from_ms


def timeline(record: Record, start: int, zone: tzinfo) -> list[JsonObject]:
    lines = sorted([*record.timeline, *(_line(task) for task in tasks(record) if task.batched)], key=itemgetter("at"))
    return [
        {
            "at": format_duration(line["at"] - start),
            "time": from_ms(line["at"], zone).strftime("%a %Y-%m-%d %H:%M:%S"),
            "instance": line["instance"],
            "step": line["step"],
            "kind": line["kind"],
            "text": describe(line, zone),
        }
        for line in lines
    ]


def _line(task: Task) -> JsonObject:
    count, what = len(task.recipients), "a new task in place of the cancelled one" if task.replaces else "one task"
    message = (
        f"{task.employee or 'the employee'} gets {what}, for {count} {'recipient' if count == 1 else 'recipients'}"
    )
    return {"at": task.at, "kind": "task", "instance": None, "step": None, "message": message}
