# Offer a coupon to those who have not bought for 60 days, at most once in 90 days, and count who comes back.
title: 沉睡客户唤醒
trigger:
  schedule: {at: "10:30", days: workdays}
  audience: customer.last['order.paid'] != null && time(customer.last['order.paid']) < now - span('60d')
  maxAudience: 2000
  reenter: 90d
void:
  - on: [order.paid, friend.removed]
goal: {on: order.paid, within: 14d, value: event.amount}
sendWindow: {at: "10:30", days: workdays}
batch: true
steps:
  - id: coupon
    action: sendText
    with: {text: "好久不见！送你一张 30 元优惠券，两周内有效。"}
  - id: aWeekOn
    until: at(startedAt, 7, '10:30')
    late: 3d
    onTimeout: end
  - id: reminder
    action: sendText
    with: {text: "你的 30 元优惠券快到期了。"}
