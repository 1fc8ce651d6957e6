"""Part A: four customers enter one flow, and each leaves it in another way."""

import asyncio

from cli.demo.project import FLOW
from cli.demo.stage import Stage, expect
from cli.instance_view import print_instance
from cli.output import print_table, say
from engine.reports.instances import InstanceDetail
from genjin.crm.messages import DEFAULT_WORKSPACE
from genjin.identity import instance_id

_EMPLOYEE = "li"
_NAMES = {"chen": "陈晨", "wang": "王一诺", "zhao": "赵明", "sun": "孙悦"}
# How each should end, and how many messages they should have by then.
_PLOT = {"chen": ("completed", 2), "wang": ("completed", 1), "zhao": ("voided", 1), "sun": ("voided", 1)}


async def play_customers(stage: Stage) -> None:
    say("\nA. Four customers add the employee li on WeCom. The flow welcomes each, waits 6 s, and follows up.\n")
    await stage.wecom("add_employee", employee=_EMPLOYEE, name="李娜")
    ended = dict(zip(_PLOT, await asyncio.gather(*(_play(stage, customer) for customer in _PLOT)), strict=True))
    received = {customer: await stage.wecom("received", to=customer) for customer in _PLOT}
    rows = [
        (customer, shown.status, shown.reason, " | ".join(message["text"] for message in received[customer]))
        for customer, shown in ended.items()
    ]
    say()
    print_table(("CUSTOMER", "STATUS", "REASON", "RECEIVED"), rows, indent="  ")
    for customer in ("chen", "zhao"):
        say(f"\n$ genjin show {ended[customer].id}")
        print_instance(ended[customer])
    for customer, (status, messages) in _PLOT.items():
        expect(f"{customer}'s status", ended[customer].status, status)
        expect(f"the number of messages to {customer}", len(received[customer]), messages)


async def _play(stage: Stage, customer: str) -> InstanceDetail:
    pair = {"employee": _EMPLOYEE, "customer": customer}
    instance = instance_id(DEFAULT_WORKSPACE, FLOW, _EMPLOYEE, customer)
    await stage.callback("add_customer", **pair, name=_NAMES[customer], times=2 if customer == "chen" else 1)
    welcomed = await stage.until(instance, lambda shown: shown.step == "wait")
    expect(f"{customer}'s status after the welcome", (welcomed.status, welcomed.reason), ("running", None))
    match customer:
        case "chen":
            say("  chen stays silent. WeCom delivered chen's callback twice.")
        case "wang":
            await stage.callback("first_reply", **pair)
            say("  wang replies.")
        case "zhao":
            await stage.callback("remove_customer", **pair)
            say("  zhao removes li.")
        case "sun":
            await stage.post_event("deal.won", {"customerId": customer})
            say("  sun buys: the shop posts deal.won to /v1/events.")
    return await stage.until(instance)
