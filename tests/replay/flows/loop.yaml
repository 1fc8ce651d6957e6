trigger: {on: loop.begun, instanceKey: customerId, reenter: never}
context: {turns: 0}
void: never
steps:
  - {id: wait, waitFor: [{on: loop.turned}, {on: loop.ended, next: end}], timeout: 1d}
  - {id: count, set: {turns: "${{ ctx.turns + 1 }}"}, next: wait}
