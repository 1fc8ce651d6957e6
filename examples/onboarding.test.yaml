flows: [onboarding.yaml]
tests:
  - name: a silent customer gets the tip and the check-in
    events:
      - &added {at: 0s, type: friend.added, data: {employeeId: li, customerId: c1}}
    expect:
      actions: [{step: welcome, at: 0s}, {step: tip, at: 2d}, {step: checkIn, at: 7d}]
      instances: [{status: completed}]

  - name: the welcome greets by name, if WeCom gives one
    runFor: 1h
    customers: [{customerId: c1, name: 小明}]
    events:
      - *added
      - {at: 1m, type: friend.added, data: {employeeId: li, customerId: c2}}
    expect:
      actions:
        - {with: {text: 小明，你好！我是你的专属顾问，有问题随时找我。}}
        - {with: {text: 朋友，你好！我是你的专属顾问，有问题随时找我。}}

  - name: an earlier buyer is left out
    events:
      - {at: 0s, type: order.paid, time: -90d, data: {customerId: c1}}
      - *added
    expect:
      actions: []
      notStarted: [{reason: when}]

  - name: the newcomers of one day cost their employee one tap for the tip
    runFor: 3d
    events:
      - *added
      - {at: 2h, type: friend.added, data: {employeeId: li, customerId: c2}}
      - {at: 9h, type: friend.added, data: {employeeId: li, customerId: c3}}
    expect:
      tasks: [{employeeId: li, customers: [c1, c2, c3], at: 2d}]

  - name: a customer who opts out gets nothing more
    events:
      - *added
      - {at: 1d, type: customer.optedOut, data: {customerId: c1}}
    expect:
      actions: [{step: welcome}]
      instances: [{status: completed}]

  - name: a customer who replied gets no check-in
    events:
      - *added
      - {at: 3d, type: customer.replied, data: {customerId: c1}}
    expect:
      actions: [{step: welcome}, {step: tip}]

  - name: a tip that falls on a Saturday waits for Monday morning
    start: 2027-03-04 15:00
    events: [*added]
    expect:
      actions: [{step: welcome}, {step: tip, at: 3d18h}, {step: checkIn, at: 6d19h}]

  - name: a check-in that the employee does not send is withdrawn, and they are told
    events: [*added]
    results:
      checkIn: [{ok: {}, confirmAfter: never}]
    expect:
      actions: [{step: welcome}, {step: tip}, {step: checkIn, at: 7d}, {step: nudge, at: 8d}]
      withdrawn: [{step: checkIn, at: 8d}]

  - name: a won deal ends the week at once
    events:
      - *added
      - {at: 1d, type: deal.won, data: {customerId: c1}}
    expect:
      actions: [{step: welcome}]
      instances: [{status: voided, reason: deal.won, endedAt: 1d}]

  - name: after a long outage the stale tip is left out
    events:
      - *added
      - {at: 1d, outage: 3d}
    expect:
      actions: [{step: welcome}, {step: checkIn, at: 7d}]

  - name: a tip that WeCom refuses, because the customer is over its cap, does not cost them the check-in
    events: [*added]
    results:
      tip: [{error: permanent, code: "41048"}]
    expect:
      actions: [{step: welcome}, {step: tip, at: 2d}, {step: checkIn, at: 7d}]
