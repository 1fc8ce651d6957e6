trigger: {on: call.wanted, instanceKey: path, reenter: never}
void: never
steps:
  - id: request
    action: requestUrl
    with: {connection: hook, url: "/${{ trigger.path }}"}
    retry: {attempts: 3, delay: 100ms}
