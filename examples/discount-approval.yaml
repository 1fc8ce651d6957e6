# Grant a small discount at once, and ask a manager about a large one.
title: 折扣审批
trigger:
  on: discount.requested
  instanceKey: orderId
  reenter: afterEnd
void:
  - on: order.cancelled
steps:
  - id: lookup
    action: requestUrl
    with: {connection: crm, url: "/orders/${{ trigger.orderId }}"}
    saveAs: order
    onError: unreachable
  - id: size
    switch:
      - {when: ctx.order.body.total < 1000, next: grant}
      - {next: ask}
  - id: ask
    action: askApproval
    with:
      to: manager
      title: "订单 ${{ trigger.orderId }}（${{ ctx.order.body.total }} 元）申请九折"
      options: [同意, 拒绝]
    timeout: 4h
    onTimeout: declined
    saveAs: answer
  - id: decide
    switch:
      - {when: ctx.answer.choice == '同意', next: grant}
      - {next: declined}
  - id: grant
    action: sendText
    with: {text: "订单 ${{ trigger.orderId }} 的九折已生效。", transactional: true}
    next: end
  - id: declined
    action: notifyEmployee
    with: {text: "订单 ${{ trigger.orderId }} 的折扣没有获批。"}
    next: end
  - id: unreachable
    action: notifyEmployee
    with: {text: "查不到订单 ${{ trigger.orderId }}（${{ ctx.error.code }}），请手动处理折扣。"}
