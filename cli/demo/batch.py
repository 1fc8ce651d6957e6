"""Part C: one task serves five customers, and one of them buys before it is sent."""

from cli.demo.stage import Stage, expect, wait_for
from cli.output import print_table, say
from genjin.crm.messages import DEFAULT_WORKSPACE
from genjin.identity import instance_id

_FLOW, _EMPLOYEE = "member-offer", "zhou"
_MEMBERS = ("wu", "xu", "yang", "yu", "zheng")
_BUYER = "yang"


async def play_batch(stage: Stage) -> None:
    """The sandbox must not send tasks by itself meanwhile."""

    async def wait_for_a_task(recipients: list[str]) -> None:
        async def is_the_only_one() -> bool:
            tasks = await stage.wecom("tasks", employee=_EMPLOYEE)
            return [sorted(task["holders"]) for task in tasks if task["status"] == "waiting"] == [recipients]

        await wait_for(f"one task for {', '.join(recipients)}", is_the_only_one)

    say(f"\nC. A list of {_EMPLOYEE}'s customers is enrolled in a flow with `batch: true`.\n")
    await stage.wecom("add_employee", employee=_EMPLOYEE, name="周敏")
    await stage.wecom("add_customers", employee=_EMPLOYEE, customers=_MEMBERS)
    await stage.enrol(_FLOW, [(_EMPLOYEE, customer) for customer in _MEMBERS])
    await wait_for_a_task(list(_MEMBERS))
    say(f"  One task for {len(_MEMBERS)} customers waits for {_EMPLOYEE} to send it.")
    await stage.post_event("deal.won", {"customerId": _BUYER})
    say(f"  {_BUYER} buys first, so genjin cancels that task.")
    await wait_for_a_task(others := [customer for customer in _MEMBERS if customer != _BUYER])
    say(f"  A new task for the other {len(others)} takes its place, and {_EMPLOYEE} taps once.\n")
    expect("the number of taps", await stage.wecom("tap", employee=_EMPLOYEE), 1)
    rows = []
    for customer in _MEMBERS:
        ended = await stage.until(instance_id(DEFAULT_WORKSPACE, _FLOW, _EMPLOYEE, customer))
        received = [message["text"] for message in await stage.wecom("received", to=customer)]
        outcome = ("voided", 0) if customer == _BUYER else ("completed", 1)
        expect(f"{customer}'s status and number of messages", (ended.status, len(received)), outcome)
        rows.append((customer, ended.status, ended.reason, " | ".join(received)))
    print_table(("CUSTOMER", "STATUS", "REASON", "RECEIVED"), rows, indent="  ")
