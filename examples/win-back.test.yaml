flows: [win-back.yaml]
tests:
  - name: only a buyer who has been away for 60 days gets the coupon
    start: 2027-03-01 10:30
    runFor: 14d
    customers: &customers
      - {customerId: away, employees: [li]}
      - {customerId: recent, employees: [li]}
      - {customerId: neverBought, employees: [li]}
    events:
      - &boughtLongAgo {at: 0s, type: order.paid, time: -70d, data: {customerId: away}}
      - {at: 0s, type: order.paid, time: -10d, data: {customerId: recent}}
    expect:
      tasks: [{employeeId: li, customers: [away], at: 0s}, {employeeId: li, customers: [away], at: 7d}]

  - name: a purchase means no reminder
    start: 2027-03-01 10:30
    runFor: 14d
    customers: *customers
    events:
      - *boughtLongAgo
      - {at: 2d, type: order.paid, data: {customerId: away, amount: 199}}
    expect:
      actions: [{step: coupon}]
      instances: [{status: voided, reason: order.paid}]

  - name: one who stays away is asked again after 90 days
    start: 2027-03-01 10:30
    runFor: 95d
    customers: *customers
    events: [*boughtLongAgo]
    expect:
      actions: [{step: coupon, at: 0s}, {step: reminder}, {step: coupon, at: 91d}]
