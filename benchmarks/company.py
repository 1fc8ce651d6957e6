"""A company in the WeCom sandbox, whose employees tap their tasks."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.contenders import Genjin, running_genjin
from benchmarks.load import new_keys
from benchmarks.programs import Program
from cli.sandbox.app import Sandbox
from cli.stack.servers import Stack
from tests.support.serving import serve

EMPLOYEES = [f"advisor{number}" for number in range(40)]


@dataclass
class Company:
    genjin: Genjin
    sandbox: Sandbox

    def add_customers(self, count: int, *, tags: tuple[str, ...] = ()) -> dict[str, str]:
        """Customers whom the employees have already. Gives each one's employee."""
        keys, employee_of = new_keys(count), {}
        for number, employee in enumerate(EMPLOYEES):
            self.sandbox.add_employee(employee)
            self.sandbox.add_customers(employee, own := keys[number :: len(EMPLOYEES)], tags)
            employee_of |= dict.fromkeys(own, employee)
        return {key: employee_of[key] for key in keys}

    async def tap_tasks(self, after_s: float) -> None:
        """Until it is cancelled, each task is sent when it is that old."""
        company = self.sandbox.company
        while True:
            for msgid in list(company.task_index.waiting):
                if company.now() - company.table("tasks")[msgid]["at"] < after_s * 1000:
                    break
                self.sandbox.tap(task=msgid)
            await asyncio.sleep(0.2)

    def messages(self, text: str) -> Counter[str]:
        """How many times each customer got the text."""
        return Counter(message["to"] for message in self.sandbox.received() if message["text"] == text)

    @property
    def wecom_calls(self) -> int:
        return sum(self.sandbox.call_counts().values())


@asynccontextmanager
async def running_company(program: Program, stack: Stack, folder: Path) -> AsyncIterator[Company]:
    sandbox = Sandbox()
    try:
        async with serve(sandbox) as url, running_genjin(program, stack, folder, wecom_url=url) as genjin:
            sandbox.configure(callback_url=f"{genjin.system.bridge_url}/wecom/default")
            yield Company(genjin, sandbox)
    finally:
        await sandbox.close()
