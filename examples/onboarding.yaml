# A week with a new customer: a welcome by name, a tip on day two, and on day seven a check-in for the silent.
title: 新客首周
trigger:
  on: friend.added
  instanceKey: [employeeId, customerId]
  # Someone who has bought before is no newcomer, even to a new employee.
  when: event.transferred != true && customer.last['order.paid'] == null
  reenter: afterEnd
exclusive: {group: nurture, priority: 1}
context: {replied: false}
listen:
  - on: customer.replied
    set: {replied: true}
void:
  - on: [friend.removed, customer.transferred, employee.left, deal.won]
sendWindow: {hours: "09:00-20:00", days: workdays}
batch: true
steps:
  - id: welcome
    action: sendWelcome
    with: {text: "${{ default(customer.name, '朋友') }}，你好！我是你的专属顾问，有问题随时找我。"}
  - id: dayTwo
    until: at(startedAt, 2, '10:00')
    late: 1d
    onTimeout: daySeven
  - id: tip
    action: sendText
    with: {text: "这份入门指南五分钟就能看完：https://example.com/guide"}
    onError: daySeven
  - id: daySeven
    until: at(startedAt, 7, '10:00')
    late: 7d
  - id: checkIn
    when: ctx.replied == false
    action: sendText
    with: {text: "用了一周，感觉怎么样？"}
    await: confirmed
    timeout: 1d
    onTimeout: nudge
    next: end
  - id: nudge
    action: notifyEmployee
    with: {text: "客户 ${{ default(customer.name, customer.id) }} 的首周回访还没发，任务已撤回。"}
