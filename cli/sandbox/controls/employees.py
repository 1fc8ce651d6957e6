"""Employees join, leave, and answer cards."""

from adapters.clock import now_ms
from cli.sandbox.controls.base import BaseControls
from genjin.durations import SECOND
from genjin.jsondata import JsonObject


class EmployeeControls(BaseControls):
    def add_employee(self, employee: str, name: str | None = None) -> None:
        """Also brings back one who has left, or is outside the app's visible range."""
        self.company.hire(employee)
        if self.company.table("out_of_range").get(employee.lower()):
            self.company.put("out_of_range", employee.lower(), False)
        if name:
            self.company.put("employee_names", employee.lower(), name)

    async def remove_employee(self, employee: str, times: int = 1) -> int:
        """The employee leaves the company. Only the address-book tool is told that; the app gets `unsubscribe`."""
        self.company.put("employees", employee.lower(), False)
        now = {"CreateTime": now_ms() // SECOND}
        status = await self.event(now | {"Event": "unsubscribe", "FromUserName": employee}, times)
        if not self.company.rules.address_book:
            return status
        return await self.event(
            now | {"Event": "change_contact", "ChangeType": "delete_user", "UserID": employee}, times
        )

    async def hide_employee(self, employee: str, times: int = 1) -> int:
        """An admin takes the employee out of the app's visible range. To the app it looks like leaving."""
        self.company.put("out_of_range", employee.lower(), True)
        return await self.event({"Event": "unsubscribe", "FromUserName": employee}, times)

    async def click(self, employee: str, task_id: str, choice: str) -> int:
        clicked = {"EventKey": choice, "TaskId": task_id, "CardType": "button_interaction"}
        return await self.event({"Event": "template_card_event", "FromUserName": employee, **clicked})

    def cards(self) -> dict[str, JsonObject]:
        """By task id. `closedAs` is the text that has replaced a card's buttons."""
        return self.company.table("cards")
