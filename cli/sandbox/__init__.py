"""A stand-in for one company's WeCom, which enforces the documented rules and records what each person got.

In Python, `Sandbox` is an ASGI app. Serve it on loopback, one per workspace:

    from cli.sandbox.app import Sandbox

    sandbox = Sandbox(callback_url="http://127.0.0.1:8080/wecom/default", state=None, auto_tap=True)
    sandbox.settings(url)                       # the [workspaces.X.wecom] table, given where the app is served
    await sandbox.add_customer("li", "c1")      # sends the encrypted callback, and gives the bridge's status
    await sandbox.remove_customer("li", "c1")
    sandbox.tap(customer="c1")                  # the employee sends the waiting tasks; `auto_tap` does so at once
    sandbox.received("c1")                      # [{to, via, text, attachments, from, at}], `at` in epoch ms
    sandbox.tasks("c1"), sandbox.calls("externalcontact/add_msg_template")
    sandbox.inject("externalcontact/add_msg_template", errcode=45009)       # or delay=2, or lose=True
    sandbox.before("externalcontact/cancel_groupmsg_send", lambda call: sandbox.tap(task=call["body"]["msgid"]))
    await sandbox.close()

`Sandbox(on_message=f)` calls `f` with each message as it is delivered. `cli.sandbox.controls` has every control.

As a process: `python -m cli.sandbox --port N [--state FILE] [--callback-url URL] [--auto-tap] [--corp-id ID]`.
Its settings table is `cli.sandbox.company.app_settings(url, corp_id)`, or `GET /sandbox/settings`.

Over HTTP each control is `POST /sandbox/NAME` with its arguments as a JSON object. Those that only read
(`settings`, `received`, `tasks`, `calls`, ...) also take GET with a query. The answer is the control's result as JSON.
"""
