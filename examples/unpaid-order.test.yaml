flows: [unpaid-order.yaml, onboarding.yaml]
tests:
  - name: two reminders, then the advisor
    events:
      - &created {at: 0s, type: order.created, data: {orderId: 7, amount: 99.0, employeeId: li, customerId: c1}}
    expect:
      actions:
        - {step: remind, at: 30m, with: {text: "订单 7（99 元）还没付款，库存为你保留中。"}}
        - {step: remind, at: 1d30m}
        - {step: handOver, at: 2d30m}

  - name: a quick payment means no reminder
    events:
      - *created
      - {at: 5m, type: order.paid, data: {orderId: 7}}
    expect:
      actions: []
      instances: [{status: voided, reason: order.paid}]

  - name: a payment withdraws the reminder that the advisor has not sent
    events:
      - *created
      - {at: 1h, type: order.paid, data: {orderId: 7}}
    results:
      remind: [{ok: {}, confirmAfter: 2h}]
    expect:
      withdrawn: [{step: remind, at: 1h}]

  - name: an order at midnight is not chased until morning
    start: 2027-03-01 23:30
    runFor: 1d
    events: [*created]
    expect:
      actions: [{step: remind, at: 8h30m}]

  - name: an order takes over from onboarding
    events:
      - {at: 0s, type: friend.added, data: {employeeId: li, customerId: c1}}
      - {<<: *created, at: 1h}
    expect:
      instances:
        - {flow: onboarding, status: superseded, endedAt: 1h}
        - {flow: unpaid-order, status: completed}
