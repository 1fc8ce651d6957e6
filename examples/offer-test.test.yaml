flows: [offer-test.yaml]
tests:
  - name: each customer always falls into the same arm, and each wording is one task
    start: 2027-03-01 09:00
    customers: &customers
      - {customerId: c1, employees: [li]}
      - {customerId: c2, employees: [li]}
      - {customerId: c3, employees: [li]}
      - {customerId: c24, employees: [li]}
    events:
      - &lead {at: 0s, type: lead.created, data: {customerId: c1}}
      - {at: 5m, type: lead.created, data: {customerId: c2}}
      - {at: 10m, type: lead.created, data: {customerId: c3}}
      - {at: 15m, type: lead.created, data: {customerId: c24}}
    expect:
      tasks: [{employeeId: li, customers: [c1, c3], at: 1h}, {employeeId: li, customers: [c2], at: 1h}]
      instances: [{step: gift}, {step: discount}, {step: gift}, {step: wording, status: completed}]

  - name: one who buys before the offer goes out does not get it
    start: 2027-03-01 09:00
    customers: *customers
    events:
      - *lead
      - {at: 30m, type: order.paid, data: {customerId: c1, amount: 199}}
    expect:
      actions: []
      instances: [{status: voided}]
