flows: [discount-approval.yaml]
tests:
  - name: a small order needs no approval
    events:
      - &requested {at: 0s, type: discount.requested, data: {orderId: 7, employeeId: li, customerId: c1}}
    results:
      lookup: [{ok: {status: 200, body: {total: 300}}}]
    expect:
      actions: [{step: lookup, with: {url: /orders/7}}, {step: grant}]

  - name: a large order is granted once the manager agrees
    events: [*requested]
    results:
      lookup: &large [{ok: {status: 200, body: {total: 5000}}}]
      ask: [{ok: {choice: 同意, by: manager}, confirmAfter: 1h}]
    expect:
      actions: [{step: lookup}, {step: ask, with: {title: 订单 7（5000 元）申请九折}}, {step: grant, at: 1h}]

  - name: a refusal reaches the advisor, not the customer
    events: [*requested]
    results:
      lookup: *large
      ask: [{ok: {choice: 拒绝, by: manager}, confirmAfter: 10m}]
    expect:
      actions: [{step: lookup}, {step: ask}, {step: declined, at: 10m}]

  - name: silence is a refusal, and the card is disabled
    events: [*requested]
    results:
      lookup: *large
      ask: [{confirmAfter: never}]
    expect:
      actions: [{step: lookup}, {step: ask}, {step: declined, at: 4h}]
      withdrawn: [{step: ask, at: 4h}]

  - name: a CRM that stays down is tried five times
    events: [*requested]
    results:
      lookup: [{error: retryable, code: http_503}]
    expect:
      actions:
        - {step: lookup, at: 0s}
        - {step: lookup, at: 3s}
        - {step: lookup, at: 9s}
        - {step: lookup, at: 21s}
        - {step: lookup, at: 45s}
        - {step: unreachable, with: {text: 查不到订单 7（http_503），请手动处理折扣。}}
