flows: [new-customer.yaml]
tests:
  - name: a silent customer is followed up on day three
    events:
      - {at: 0s, type: friend.added, data: {employeeId: li, customerId: c1}}
    expect:
      actions: [{step: welcome, at: 0s}, {step: followUp, at: 3d}]
      instances: [{status: completed}]

  - name: a customer who replied is left alone
    events:
      - {at: 0s, type: friend.added, data: {employeeId: li, customerId: c1}}
      - {at: 1d, type: customer.replied, data: {customerId: c1}}
    expect:
      actions: [{step: welcome}]
      instances: [{status: completed, ctx: {replied: true}}]

  - name: a won deal stops the flow at once
    events:
      - {at: 0s, type: friend.added, data: {employeeId: li, customerId: c1}}
      - {at: 2d, type: deal.won, data: {customerId: c1}}
    expect:
      actions: [{step: welcome}]
      instances: [{status: voided, endedAt: 2d}]

  - name: the customers of one morning cost their employee one tap
    start: 2027-03-01T11:00:00+08:00
    events:
      - {at: 0s, type: friend.added, data: {employeeId: li, customerId: c1}}
      - {at: 1h, type: friend.added, data: {employeeId: li, customerId: c2}}
    expect:
      tasks: [{employeeId: li, customers: [c1, c2], at: 3d4h}]
