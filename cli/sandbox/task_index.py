"""Finds mass-send tasks without reading them all. It is rebuilt from the state file on a restart."""

from collections import defaultdict

from genjin.jsondata import JsonObject


class TaskIndex:
    """Employees are in lower case. A dict with no values is a set that keeps its order."""

    def __init__(self) -> None:
        self.shares: dict[str, dict[str, list[str]]] = {}
        """For each task, the recipients of each employee who has it."""
        self.of_employee: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self.waiting_for: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self.waiting: dict[str, None] = {}

    def update(self, task: JsonObject) -> None:
        msgid, shares = task["msgid"], defaultdict(list)
        for recipient, employee in task["holders"].items():
            shares[employee.lower()].append(recipient)
        self.shares[msgid] = dict(shares)
        _include(self.waiting, msgid, task["status"] == "waiting")
        for employee, recipients in shares.items():
            self.of_employee[employee][msgid] = None
            unsent = task["status"] == "waiting" and recipients[0] not in task["results"]
            _include(self.waiting_for[employee], msgid, unsent)


def _include(msgids: dict[str, None], msgid: str, included: bool) -> None:
    if included:
        msgids[msgid] = None
    else:
        msgids.pop(msgid, None)
