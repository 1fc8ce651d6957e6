title: 老客唤回
trigger:
  on: member.lapsed
  instanceKey: [employeeId, customerId]
  reenter: afterEnd
batch: true
goal: {on: order.paid, within: 7d, value: event.amount}
void:
  - on: [friend.removed, order.paid]
steps:
  - id: wording
    split: [{share: 45%, next: discount}, {share: 45%, next: gift}, {share: 10%, next: end}]
  - id: discount
    action: sendText
    with: {text: "好久不见！本周下单立减 20 元。"}
    await: confirmed
    timeout: 12s    # in real life, 1d
    onTimeout: wait
    next: wait
  - id: gift
    action: sendText
    with: {text: "好久不见！本周下单送试用装。"}
    await: confirmed
    timeout: 12s
    onTimeout: wait
  - id: wait
    delay: 3d
  - id: lastCall
    action: sendText
    with: {text: "优惠明天到期，需要帮你留一份吗？"}
