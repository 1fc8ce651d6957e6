"""What one campaign message costs in CPU, from its enrolment until genjin knows that it was delivered."""

import asyncio
import json
import time

from benchmarks.company import Company
from benchmarks.compared import Sample, reach, scaled
from benchmarks.cpu import Meter, own_ms
from benchmarks.load import require
from benchmarks.programs import RELEASED

CUSTOMERS = 1000
TAPPED_AFTER_S = 100

_TEXT = "本周会员价已更新"
_IDLE_S = 5
_PATIENCE_S = 600


async def campaign(company: Company, scale: float, one_at_a_time: asyncio.Lock) -> Sample:
    """Most of it is waiting, so several run side by side. Only one at a time makes its tasks."""
    genjin, sandbox = company.genjin, company.sandbox
    customers = company.add_customers(scaled(CUSTOMERS, scale))
    flow = {
        "trigger": {"on": "campaign.joined", "instanceKey": ["employeeId", "customerId"], "reenter": "afterEnd"},
        "void": [{"on": "friend.removed"}],
        "steps": [{"id": "offer", "action": "sendText", "with": {"text": _TEXT}}],
    }
    # The released commit has no batches.
    batches = {} if genjin.name == RELEASED else {"batch": True}
    await genjin.post("/v1/flows", json={"files": {"offer.yaml": json.dumps(flow | batches)}})

    async def in_tasks() -> int:
        return sum(len(task["holders"]) for task in sandbox.tasks())

    tapping = asyncio.create_task(company.tap_tasks(TAPPED_AFTER_S * min(1, scale)))
    try:
        async with one_at_a_time:
            await genjin.settle()
            meter, began = Meter(genjin.pids), time.time()
            await genjin.enroll("offer", customers)
            await reach(in_tasks, len(customers), "customers in tasks", poll=1)
        done = {"flow": "offer", "status": "completed", "open": None}
        await reach(
            lambda: genjin.instances.count_documents(done), len(customers), "ended", poll=2, patience=_PATIENCE_S
        )
    finally:
        tapping.cancel()
    await genjin.settle()
    cpu, seconds, idle = meter.ms_each(len(customers)), time.time() - began, Meter(genjin.pids)
    await asyncio.sleep(_IDLE_S)
    idle_ms = own_ms(idle.ms_each(len(customers))) * seconds / _IDLE_S
    require(company.messages(_TEXT) == dict.fromkeys(customers, 1), "not every customer got the message once")
    note = (
        f"{len(customers):,} messages{', with `batch: true`,' if batches else ''} made {len(sandbox.tasks()):,} tasks "
        f"and {company.wecom_calls:,} WeCom calls in {seconds:.0f} s; "
        f"idle processes would have used {idle_ms:.0f} ms a message in that time"
    )
    return Sample(events=len(customers), value=own_ms(cpu), cpu_ms=cpu, note=note)
