# Called by group-join.yaml. It has no trigger, and keeps to its caller's send window.
title: 群友福利
context: {offer: null}
steps:
  - id: send
    action: sendText
    with: {text: "感谢入群，送你${{ ctx.offer }}。"}
