# Find out which of two offers sells more. A tenth get neither, as a baseline. `genjin stats offer-test` compares them.
title: 优惠文案对比
trigger:
  on: lead.created
  instanceKey: customerId
  reenter: never
void:
  - on: [order.paid, friend.removed]
goal: {on: order.paid, within: 7d, value: event.amount}
sendWindow: {at: ["10:00", "15:00"], days: workdays}
batch: true
steps:
  - id: wording
    split:
      - {share: 45%, next: discount}
      - {share: 45%, next: gift}
      - {share: 10%, next: end}
  - id: discount
    action: sendText
    with: {text: "本周下单立减 20 元。"}
    next: end
  - id: gift
    action: sendText
    with: {text: "本周下单送一份试用装。"}
