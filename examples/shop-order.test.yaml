flows: [shop-order.yaml]
tests:
  - name: the phone number finds the customer, however it is written, and their latest employee
    workspace: &shop {aliases: [phone]}
    customers: &customers
      - {customerId: c1, name: 小明, employees: [li, wang], aliases: {phone: "13800000001"}}
      - {customerId: c2, employees: [wang], aliases: {phone: "13800000002"}}
    events:
      - &ordered {at: 0s, type: shop.ordered, data: {orderId: 7, phone: +86 138-0000-0001}}
      - {at: 2h, type: shop.ordered, data: {orderId: 8, phone: "13800000002"}}
    expect:
      tasks: [{employeeId: wang, customers: [c1, c2], at: 5h}]

  - name: a payment before the next sending time means no reminder
    workspace: *shop
    customers: *customers
    events:
      - *ordered
      - {at: 1h, type: order.paid, data: {orderId: 7, phone: "13800000001"}}
    expect:
      actions: []
      instances: [{status: voided, reason: order.paid}]

  - name: a number that no customer has starts nothing
    workspace: *shop
    customers: *customers
    events:
      - {at: 0s, type: shop.ordered, data: {orderId: 9, phone: "13900000000"}}
    expect:
      notStarted: [{reason: when}]

  - name: for a customer who has opted out, the employee is told instead
    workspace: *shop
    customers: *customers
    events:
      - {at: 0s, type: customer.optedOut, data: {phone: "13800000001"}}
      - *ordered
    expect:
      actions:
        - {step: tellEmployee, with: {employeeId: wang, text: 小明的订单 7 还没付款。对方已退订，没有发提醒。}}
