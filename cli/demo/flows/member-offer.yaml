title: 会员日通知
trigger:
  on: member.listed
  instanceKey: [employeeId, customerId]
  reenter: afterEnd
batch: true    # one task, and so one tap, for all of an employee's customers
void:
  - on: [friend.removed, deal.won]
steps:
  - id: offer
    action: sendText
    with: {text: "本周五会员日，全场九折。"}
    await: confirmed
    timeout: 1d
