"""Flows that the tests of the language share."""

import pytest

from genjin.check import InvalidFlow, load_flow

HEAD = "trigger: {on: friend.added, instanceKey: [employeeId, customerId], reenter: never}\nvoid: never\n"

EVERY_KIND = """\
title: 每种步骤
trigger: {on: order.placed, instanceKey: orderId, when: event.total > 0, reenter: 30d, rollout: 20%}
exclusive: {group: sales, priority: 1}
context: {paid: false, tries: 0, due: "${{ at(startedAt, 1, '10:00') }}"}
listen:
  - {on: order.moved, set: {due: "${{ event.due }}"}}
void:
  - {on: friend.removed, match: customerId}
  - when: ctx.tries > 5
sendWindow: {hours: "09:00-20:00", days: [mon, tue]}
steps:
  - id: 查询
    action: requestUrl
    with: {connection: crm, url: "/orders/${{ trigger.orderId }}", method: "${{ ctx.paid ? 'GET' : 'POST' }}"}
    saveAs: order
    onError: end
  - {id: morning, until: ctx.due, late: 2h}
  - id: size
    switch: [{when: ctx.order.body.total < 10, next: end}]
  - id: arm
    split: [{share: 50%, next: both}, {share: 50%, next: pay}]
  - id: both
    join: any
    parallel:
      customer:
        - id: tell
          action: sendText
          with: {text: hello, attachments: [{image: "https://example.com/a.png"}]}
          await: confirmed
          timeout: 1d
      employee:
        - {id: pause, delay: 1h}
        - {id: mark, action: tag, with: {add: vip}}
  - id: pay
    waitFor: [{on: order.paid, set: {paid: true}, next: thanks}]
    timeout: 1d
    onTimeout: count
  - {id: count, set: {tries: "${{ ctx.tries + 1 }}"}, next: pay}
  - {id: thanks, when: ctx.paid, call: thank, with: {name: "${{ trigger.name }}"}}
"""

THANK = """\
context: {name: 朋友}
steps:
  - {id: say, action: sendText, with: {text: "谢谢，${{ ctx.name }}"}}
"""


def steps(*lines, head=HEAD):
    """A flow whose first step is on line 4."""
    return head + "steps:\n" + "".join(f"  - {line}\n" for line in lines)


def load(text, **others):
    called = {name: load_flow(other, file=name, others={}) for name, other in ({"thank": THANK} | others).items()}
    return load_flow(text, file="f.yaml", others=called)


def problems(text, **others):
    with pytest.raises(InvalidFlow) as raised:
        load(text, **others)
    return [str(problem).removeprefix("f.yaml:") for problem in raised.value.problems]
