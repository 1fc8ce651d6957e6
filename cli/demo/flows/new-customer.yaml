title: 新客跟进
trigger:
  on: friend.added
  instanceKey: [employeeId, customerId]
  reenter: afterEnd
context: {replied: false}
listen:
  - on: customer.replied
    set: {replied: true}
void:
  - on: [friend.removed, customer.transferred, deal.won]
steps:
  - id: welcome
    action: sendWelcome
    with: {text: "你好，我是你的顾问"}
  - id: wait
    delay: 6s    # in real life, 3d
  - id: followUp
    when: ctx.replied == false
    action: sendText
    with: {text: "还有什么想了解的吗？"}
