trigger: {on: offer.made, instanceKey: customerId, reenter: never}
batch: true
void:
  - on: deal.won
steps:
  - {id: remember, action: setCustomer, with: {attributes: {level: 2}}}
  - {id: offer, when: customer.attributes.level == 2, action: sendText, with: {text: 会员价}, await: confirmed, timeout: 1d}
