# yaml-language-server: $schema=../flow.schema.json
title: 新客三日跟进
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
# Follow-ups wait for the next of these times, so that an employee sends them all with one tap.
batch: true
sendWindow: {at: ["10:00", "15:00"], days: workdays}
steps:
  - id: welcome
    action: sendWelcome
    with: {text: "你好，我是你的顾问"}
  - id: wait
    delay: 3d
  - id: followUp
    when: ctx.replied == false
    action: sendText
    with: {text: "还有什么想了解的吗？"}
