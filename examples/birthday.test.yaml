flows: [birthday.yaml]
tests:
  - name: those who share a birthday and an employee share a task
    start: 2027-03-01 09:30
    runFor: 30d
    customers:
      - {customerId: c1, employees: [li], attributes: {birthday: 1990-03-03}}
      - {customerId: c2, employees: [li], attributes: {birthday: 1985-03-03}}
      - {customerId: c3, employees: [wang], attributes: {birthday: 1992-03-05}}
      - {customerId: c4, employees: [li]}
    expect:
      tasks:
        - {employeeId: li, customers: [c1, c2], at: 2d}
        - {employeeId: wang, customers: [c3], at: 4d}

  - name: one born on 29 February is greeted every year
    start: 2027-02-28 09:30
    customers: [{customerId: c1, employees: [li], attributes: {birthday: 1996-02-29}}]
    expect:
      actions: [{step: greet, at: 0s}, {step: greet, at: 366d}]

  - name: a birthday that is no date starts nothing, and is reported
    start: 2027-03-01 09:30
    runFor: 1h
    customers: [{customerId: c1, employees: [li], attributes: {birthday: 保密}}]
    expect:
      notStarted: [{reason: error}]
