# Remind a buyer of an unpaid order. The shop knows only their phone number, so the workspace needs aliases = ["phone"].
title: 商城订单催付
trigger:
  on: shop.ordered
  instanceKey: orderId
  # genjin adds the customerId if some customer has the event's phone number.
  when: size(customer.employees) > 0
  reenter: never
void:
  - on: [order.paid, order.cancelled]
sendWindow: {at: ["10:00", "15:00", "20:00"]}
batch: true
steps:
  - id: grace
    delay: 30m
  # The event names no employee, so the task goes to the one who added the customer last.
  - id: remind
    action: sendText
    with: {text: "你有一笔订单还没付款，库存为你保留中：https://example.com/orders"}
    await: confirmed
    timeout: 4h
    onTimeout: end
    saveAs: reminder
  - id: tellEmployee
    when: ctx.reminder.reason == 'optedOut'
    action: notifyEmployee
    with: {text: "${{ default(customer.name, '一位客户') }}的订单 ${{ trigger.orderId }} 还没付款。对方已退订，没有发提醒。"}
