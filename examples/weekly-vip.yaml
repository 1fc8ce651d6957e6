# Every Friday, tell the customers who have the tag VIP about the week's prices.
title: 会员周报
trigger:
  schedule: {at: "10:00", days: [fri]}
  audience: "'VIP' in customer.tags"
  maxAudience: 5000
  reenter: afterEnd
void:
  - on: friend.removed
batch: true
steps:
  - id: offer
    action: sendText
    with: {text: "本周会员价已更新：https://example.com/vip"}
