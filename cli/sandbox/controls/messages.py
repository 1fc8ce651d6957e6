"""Employees send their tasks, and a test reads what arrived."""

from collections.abc import Iterable, Sequence

from cli.sandbox import tasks
from cli.sandbox.controls.base import BaseControls
from genjin.errors import InvalidInput, NotFound
from genjin.jsondata import JsonObject


class MessageControls(BaseControls):
    def tap(
        self,
        customer: str | None = None,
        employee: str | None = None,
        task: str | None = None,
        chosen_groups: Sequence[str] = (),
    ) -> int:
        """Send the waiting tasks that match all that is given, and say how many. Each goes to all of its recipients.

        `chosen_groups` plays a client older than 4.1.10, on which the owner chooses the groups of a task.
        """
        company, index = self.company, self.company.task_index
        if task and task not in company.table("tasks"):
            raise NotFound(f"there is no task {task}")
        candidates: Iterable[str] = index.waiting_for[employee.lower()] if employee else index.waiting
        if task or customer:
            candidates = [task] if task else company.table(f"tasks/{customer}").values()
        tapped = 0
        for msgid in list(candidates):
            # A task may be shared among employees, and then a tap for a customer is that of the one who has them.
            holder = company.table("tasks")[msgid]["holders"].get(customer) if customer else employee
            if (holder or not customer) and (not employee or employee.lower() == str(holder).lower()):
                tapped += tasks.tap(company, msgid, holder, chosen_groups)
        return tapped

    def own_mass_send(self, employee: str, customers: Sequence[str], text: str) -> str:
        """The employee makes and sends a mass message by hand. It counts towards the cap. Gives its id."""
        if not customers:
            raise InvalidInput("a mass message needs at least one customer")
        message = {"text": text, "attachments": []}
        msgid = tasks.add_task(self.company, message, dict.fromkeys(customers, employee), group=False, own=True)
        tasks.tap(self.company, msgid)
        return msgid

    def tasks(self, customer: str | None = None, employee: str | None = None) -> list[JsonObject]:
        """Oldest first. `status` is waiting, sent or cancelled, and `holders` maps each recipient to an employee."""
        known = self.company.table("tasks")
        of_employee = self.company.task_index.of_employee[employee.lower()] if employee else known
        msgids = self.company.table(f"tasks/{customer}").values() if customer else of_employee
        return [known[msgid] for msgid in msgids if msgid in of_employee]

    def received(self, to: str | None = None) -> list[JsonObject]:
        """What reached a customer, group, employee or robot, or everyone, in order."""
        return list(self.company.table(f"received/{to}" if to else "received").values())
