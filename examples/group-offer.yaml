# Called by group-join.yaml. It has no trigger, and keeps to its caller's send window.
title: 群友福利
context: {offer: null}
steps:
  - id: send
    action: sendText
    with: {text: "感谢入群，送你${{ ctx.offer }}。"}
    # A task reaches only a member who is also some employee's contact.
    onError: askTeam
    next: end
  - id: askTeam
    action: notifyRobot
    with: {text: "无法私聊客户 ${{ trigger.customerId }}，请在群 ${{ trigger.groupId }} 里送出${{ ctx.offer }}。"}
