flows: [keyword-reply.yaml]
tests:
  - name: a question about prices is answered at once
    events:
      - &asks {at: 0s, type: customer.replied, source: kf, data: {customerId: c1, via: kf, openKfId: wk1, text: 这个多少钱？}}
    expect:
      actions: [{step: prices, at: 0s}]
      instances: [{status: completed, endedAt: 30m}]

  - name: other messages, and pictures, start nothing
    events:
      - {at: 0s, type: customer.replied, source: kf, data: {customerId: c1, text: 你好}}
      - {at: 1m, type: customer.replied, source: kf, data: {customerId: c1}}
    expect:
      actions: []
      notStarted: [{reason: when}, {reason: when}]

  - name: asking again within the hour is not answered again
    events:
      - *asks
      - {<<: *asks, at: 10m}
      - {<<: *asks, at: 40m}
      - {<<: *asks, at: 1h}
    expect:
      actions: [{step: prices, at: 0s}, {step: prices, at: 1h}]
      notStarted: [{reason: running}, {reason: reenter}]

  - name: asking for a person queues the conversation, and tells the team
    events:
      - *asks
      - {at: 2m, type: customer.replied, source: kf, data: {customerId: c1, text: 转人工}}
    expect:
      actions:
        - {step: prices}
        - {step: handOver, at: 2m}
        - {step: callIn, at: 2m, with: {text: 客户 c1 问过价格，想找人工：转人工}}
