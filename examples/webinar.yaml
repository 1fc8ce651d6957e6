# Remind a customer an hour before a webinar, wherever it is moved to, and send the replay next morning if they miss it.
title: 直播提醒
trigger:
  on: webinar.registered
  instanceKey: [webinarId, customerId]
  reenter: never
context:
  startsAt: "${{ trigger.startsAt }}"
listen:
  # The event names only the webinar, so it reaches everyone who registered.
  - on: webinar.moved
    set: {startsAt: "${{ event.startsAt }}"}
void:
  - on: [webinar.cancelled, friend.removed]
batch: true
steps:
  - id: hourBefore
    until: time(ctx.startsAt) - span('1h')
    late: 45m
    onTimeout: attendance
  - id: remind
    action: sendText
    with:
      text: "直播 ${{ strftime(ctx.startsAt, '%m月%d日 %H:%M') }} 开始，别忘了来。"
      transactional: true
    timeout: 1h
    onError: attendance
  - id: attendance
    waitFor:
      - {on: webinar.attended, next: end}
      - {on: webinar.moved, next: hourBefore}
    timeout: 3h
    onTimeout: nextMorning
  # A company may allow each customer only one mass message a day, and the reminder was today's.
  - id: nextMorning
    until: at(ctx.startsAt, 1, '10:00')
    late: 2d
  - id: replay
    action: sendText
    with: {text: "错过了也没关系，回放在这里：https://example.com/replay"}
