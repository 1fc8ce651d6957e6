# Remind a customer of an unpaid order, twice, and then hand it to their advisor.
title: 订单催付
trigger:
  on: order.created
  instanceKey: orderId
  reenter: never
exclusive: {group: nurture, priority: 10}
context: {reminders: 0}
void:
  - on: [order.paid, order.cancelled]
  - on: friend.removed
    match: [employeeId, customerId]
# Each text names its own order, so there is nothing to batch.
sendWindow: {hours: "08:00-22:00"}
steps:
  - id: grace
    delay: 30m
  - id: remind
    action: sendText
    with: {text: "订单 ${{ trigger.orderId }}（${{ trigger.amount }} 元）还没付款，库存为你保留中。"}
    late: 1d
  - id: count
    set: {reminders: "${{ ctx.reminders + 1 }}"}
  - id: wait
    delay: 1d
  - id: again
    switch:
      - {when: ctx.reminders < 2, next: remind}
      - {next: handOver}
  - id: handOver
    action: notifyEmployee
    with: {text: "订单 ${{ trigger.orderId }} 提醒两次仍未付款，请跟进。"}
