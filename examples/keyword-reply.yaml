# Answer a question about prices, at most once an hour, and hand the conversation to a person if the customer asks.
title: 关键词回复
trigger:
  on: customer.replied
  instanceKey: customerId
  when: event.text != null && event.text.matches('价格|多少钱|报价')
  reenter: 1h
void:
  - on: friend.removed
steps:
  - id: prices
    action: sendText
    with: {text: "基础版每月 99 元，专业版每月 299 元。回复“人工”可以找顾问。", transactional: true}
  - id: answer
    waitFor:
      - on: customer.replied
        when: event.text != null && event.text.contains('人工')
        set: {asked: "${{ event.text }}"}
    timeout: 30m
    onTimeout: end
  - id: handOver
    when: trigger.via == 'kf'
    action: handOver
  - id: callIn
    action: notifyRobot
    with: {text: "客户 ${{ trigger.customerId }} 问过价格，想找人工：${{ ctx.asked }}"}
