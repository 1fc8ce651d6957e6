title: 新客三日跟进
trigger: {on: friend.added, instanceKey: [employeeId, customerId], reenter: afterEnd}
void:
  - on: friend.removed
steps:
  - {id: welcome, action: sendWelcome, with: {text: 你好}}
  - {id: wait, delay: 200ms}
  - {id: followUp, action: sendText, with: {text: 还有什么想了解的吗？}, await: confirmed, timeout: 1d}
