trigger: {on: order.placed, instanceKey: customerId, reenter: never}
void:
  - on: order.cancelled
steps:
  - {id: fetch, action: requestUrl, with: {connection: hook, url: /order}, saveAs: order}
  - {id: wait, waitFor: [{on: order.paid}], timeout: 3650d}
  - {id: thank, call: thank, with: {name: "${{ ctx.order.body.name }}"}}
