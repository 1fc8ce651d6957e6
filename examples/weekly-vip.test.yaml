flows: [weekly-vip.yaml]
tests:
  - name: each employee gets one task every Friday
    runFor: 14d
    customers: &customers
      - {customerId: c1, employees: [li], tags: [VIP]}
      - {customerId: c2, employees: [li], tags: [VIP]}
      - {customerId: c3, employees: [li, wang], tags: [VIP]}
      - {customerId: c4, employees: [li]}
    expect:
      tasks:
        - {employeeId: li, customers: [c1, c2], at: 4d}
        - {employeeId: wang, customers: [c3], at: 4d}
        - {employeeId: li, customers: 2, at: 11d}
        - {employeeId: wang, customers: 1, at: 11d}

  - name: one who has opted out, or has removed their employee, is left out
    runFor: 7d
    customers: *customers
    events:
      - {at: 1d, type: customer.replied, data: {customerId: c1, text: TD}}
      - {at: 2d, type: friend.removed, data: {employeeId: li, customerId: c2}}
    expect:
      tasks: [{employeeId: wang, customers: [c3]}]

  - name: an opt-out takes the customer out of a task that is not sent yet
    runFor: 7d
    customers: *customers
    events:
      - {at: 4d1h, type: customer.optedOut, data: {customerId: c1}}
    results:
      offer: [{ok: {}, confirmAfter: 2h}]
    expect:
      withdrawn: [{instance: "default:weekly-vip:c1", at: 4d1h}]
      tasks:
        - {employeeId: li, customers: [c1, c2], at: 4d}
        - {employeeId: wang, customers: [c3], at: 4d}
        - {employeeId: li, customers: [c2], at: 4d1h}
