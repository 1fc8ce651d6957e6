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
  - id: 文案测试
    split: [{share: 45%, next: 立减}, {share: 45%, next: 赠品}, {share: 10%, next: end}]
  - id: 立减
    action: sendText
    with: {text: "好久不见！本周下单立减 20 元。"}
    await: confirmed
    timeout: 12s    # in real life, 1d
    onTimeout: 等待下单
    next: 等待下单
  - id: 赠品
    action: sendText
    with: {text: "好久不见！本周下单送试用装。"}
    await: confirmed
    timeout: 12s
    onTimeout: 等待下单
  - id: 等待下单
    delay: 3d
  - id: 最后提醒
    action: sendText
    with: {text: "优惠明天到期，需要帮你留一份吗？"}
