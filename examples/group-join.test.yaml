flows: [group-join.yaml, group-offer.yaml]
tests:
  - name: each member always gets the same one of the two offers
    events:
      - &joined {at: 0s, type: group.joined, data: {groupId: g1, customerId: c1}}
      - {at: 1h, type: group.joined, data: {groupId: g1, customerId: c2}}
    expect:
      actions:
        - {step: announce, at: 0s}
        - {step: announce, at: 1h}
        - {step: group-offer/send, at: 1d, with: {customerId: c1, text: 感谢入群，送你一张 20 元优惠券。}}
        - {step: group-offer/send, at: 1d6h, with: {customerId: c2, text: 感谢入群，送你14 天免费试用。}}

  - name: leaving and joining again earns nothing
    events:
      - *joined
      - {at: 1h, type: group.left, data: {groupId: g1, customerId: c1}}
      - {<<: *joined, at: 2h}
    expect:
      actions: [{step: announce}]
      notStarted: [{reason: reenter}]

  - name: a dismissed group ends it for every member
    events:
      - *joined
      - {at: 0s, type: group.joined, data: {groupId: g1, customerId: c2}}
      - {at: 1h, type: group.dismissed, data: {groupId: g1}}
    expect:
      instances: [{status: voided}, {status: voided}]

  - name: a broken robot does not cost the customer their offer
    start: 2027-03-01 22:00
    events: [*joined]
    results:
      announce: [{error: permanent}]
    expect:
      actions: [{step: announce}, {step: send, at: 1d12h}]

  - name: a member who is nobody's contact cannot get a task, so the team is asked to make the offer in the group
    events: [*joined]
    results:
      group-offer/send: [{error: permanent, code: "41048"}]
    expect:
      actions: [{step: announce}, {step: send}, {step: group-offer/askTeam}]
      instances: [{status: completed}]
