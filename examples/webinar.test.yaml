flows: [webinar.yaml]
tests:
  - name: one who attends is reminded, and that is all
    events:
      - &registered
        at: 0s
        type: webinar.registered
        data: {webinarId: w1, employeeId: li, customerId: c1, startsAt: 2027-03-03 20:00}
      - {at: 2d10h5m, type: webinar.attended, data: {webinarId: w1, customerId: c1}}
    expect:
      actions: [{step: remind, at: 2d9h, with: {text: "直播 03月03日 20:00 开始，别忘了来。"}}]
      instances: [{status: completed}]

  - name: one move shifts the reminder of everyone who registered
    events:
      - *registered
      - {at: 0s, type: webinar.registered, data: {webinarId: w1, employeeId: li, customerId: c2, startsAt: 2027-03-03 20:00}}
      - {at: 1d, type: webinar.moved, data: {webinarId: w1, startsAt: 2027年3月5日 19:00}}
    expect:
      actions:
        - {step: remind, at: 4d8h, with: {customerId: c1, text: "直播 03月05日 19:00 开始，别忘了来。"}}
        - {step: remind, at: 4d8h, with: {customerId: c2}}
        - {step: replay, at: 5d}
        - {step: replay, at: 5d}
      tasks: [{employeeId: li, customers: 2, at: 4d8h}, {employeeId: li, customers: 2, at: 5d}]

  - name: a move after the reminder brings a new reminder
    runFor: 3d10h
    events:
      - *registered
      - {at: 2d9h30m, type: webinar.moved, data: {webinarId: w1, startsAt: 2027-03-04 20:00}}
    expect:
      actions: [{step: remind, at: 2d9h}, {step: remind, at: 3d9h}]

  - name: one who registers at the last minute gets no reminder
    start: 2027-03-03 19:55
    events: [*registered]
    expect:
      actions: [{step: replay, at: 14h5m}]

  - name: a cancelled webinar sends nothing
    events:
      - *registered
      - {at: 1d, type: webinar.cancelled, data: {webinarId: w1}}
    expect:
      actions: []
      instances: [{status: voided}]
