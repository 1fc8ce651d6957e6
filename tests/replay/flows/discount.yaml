trigger: {on: discount.wanted, instanceKey: customerId, reenter: never}
void: never
steps:
  - {id: ask, action: askApproval, with: {to: boss, title: 折扣, options: [同意, 拒绝]}, timeout: 1d, saveAs: answer}
