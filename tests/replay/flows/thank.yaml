context: {name: 朋友}
steps:
  - {id: say, action: requestUrl, with: {connection: hook, url: /ok, params: {name: "${{ ctx.name }}"}}}
