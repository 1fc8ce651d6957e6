trigger: {on: tour.begun, instanceKey: customerId, reenter: never}
context: {seen: 0}
listen:
  - on: tour.noted
    set: {seen: "${{ ctx.seen + 1 }}"}
void: never
steps:
  - {id: fetch, action: requestUrl, with: {connection: hook, url: /ok}, saveAs: reply}
  - {id: note, set: {tier: gold}}
  - {id: nap, delay: 900ms}
  - {id: due, until: "startedAt + span('3s')", late: 1d}
  - {id: answer, waitFor: [{on: tour.answered}], timeout: 1d}
  - {id: silence, waitFor: [{on: tour.never}], timeout: 200ms, onTimeout: pick}
  - id: pick
    switch: [{when: ctx.tier == 'gold', next: share}, {next: end}]
  - id: share
    split: [{share: 50%, next: both}, {share: 50%, next: both}]
  - id: both
    parallel:
      left: [{id: leftCall, action: requestUrl, with: {connection: hook, url: /ok}}]
      right: [{id: rightNap, delay: 100ms}]
  - id: race
    join: any
    parallel:
      quick: [{id: quickNap, delay: 100ms}]
      slow: [{id: slowNap, delay: 1d}]
  - {id: thank, call: thank, with: {name: 张三}}
