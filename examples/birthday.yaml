# Greet each customer on their birthday. Your own system, or `genjin customers import`, supplies the attribute.
title: 生日祝福
trigger:
  schedule: {at: "09:30"}
  audience: anniversary(customer.attributes.birthday)
  maxAudience: 1000
  # A birthday that is corrected does not earn a second gift.
  reenter: 300d
void:
  - on: friend.removed
# The text has no name in it, so an employee greets all of the day's customers with one tap.
batch: true
steps:
  - id: greet
    action: sendText
    with: {text: "生日快乐！本月到店可领一份生日礼物。"}
    # A greeting that is not sent on the day is withdrawn.
    timeout: 14h
