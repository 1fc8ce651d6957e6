# Tell the team of a new group member, and try two offers on those who are still there after a day.
title: 入群跟进
trigger:
  on: group.joined
  instanceKey: [groupId, customerId]
  reenter: 30d
void:
  - on: [group.left, group.dismissed]
# Members join at any hour, and their offers go out together twice a day.
sendWindow: {at: ["10:00", "16:00"]}
batch: true
steps:
  - id: arrive
    parallel:
      team:
        - id: announce
          action: notifyRobot
          with: {text: "客户 ${{ trigger.customerId }} 加入了群 ${{ trigger.groupId }}"}
          onError: end
      customer:
        - id: settle
          delay: 1d
  - id: experiment
    split:
      - {share: 50%, next: coupon}
      - {share: 50%, next: trial}
  - id: coupon
    call: group-offer
    with: {offer: 一张 20 元优惠券}
    next: end
  - id: trial
    call: group-offer
    with: {offer: 14 天免费试用}
