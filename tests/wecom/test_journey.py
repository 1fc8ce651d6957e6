"""From an encrypted callback to what the customer gets."""

import asyncio

from tests.support.waiting import eventually

FLOW = """
trigger:
  on: friend.added
  instanceKey: [employeeId, customerId]
  when: event.state == 'journey'
  reenter: afterEnd
void:
  - on: friend.removed
steps:
  - {id: welcome, action: sendWelcome, with: {text: 你好}}
  - {id: wait, delay: 1s}
  - {id: followUp, action: sendText, with: {text: 还有什么想了解的吗？}, await: confirmed, timeout: 1d}
"""


async def test_a_customer_is_welcomed_and_followed_up_unless_they_leave(system, sandbox):
    await system.publish({"journey.yaml": FLOW})
    await asyncio.gather(*(sandbox.add_customer("li", name, state="journey") for name in ("stays", "leaves")))
    await eventually(lambda: sandbox.tasks("stays") and sandbox.tasks("leaves"))

    sandbox.tap("stays")
    assert await sandbox.remove_customer("li", "leaves") == 200

    left = await system.ended("default:journey:li:leaves")
    assert (left["status"], left["reason"]) == ("voided", "friend.removed")
    assert [task["status"] for task in sandbox.tasks("leaves")] == ["cancelled"]
    assert [message["text"] for message in sandbox.received("leaves")] == ["你好"]

    stayed = await system.ended("default:journey:li:stays")
    assert stayed["status"] == "completed"
    assert "confirmed" in [line["kind"] for line in stayed["trace"]]
    assert [(message["via"], message["text"]) for message in sandbox.received("stays")] == [
        ("welcome", "你好"),
        ("task", "还有什么想了解的吗？"),
    ]
