"""Small flows whose every message is a call to the test's webhook."""

import json


def ping(step, **more):
    """A step that calls /FLOW/CUSTOMER/STEP."""
    url = "/${{ trigger.flow }}/${{ trigger.customerId }}/" + step
    return {"id": step, "action": "requestUrl", "with": {"connection": "hook", "url": url}, **more}


async def publish(system, name, *steps, reenter="afterEnd", **more):
    flow = {
        "trigger": {"on": f"{name}.go", "instanceKey": "customerId", "reenter": reenter},
        "void": [{"on": f"{name}.stop"}],
        "steps": steps,
    }
    return await system.publish({f"{name}.yaml": json.dumps(flow | more)})


def go(name, customer="c1", **fields):
    return {"type": f"{name}.go", "data": {"flow": name, "customerId": customer}, **fields}


def stop(name, customer="c1", **fields):
    return {"type": f"{name}.stop", "data": {"customerId": customer}, **fields}


def pinged(hook, name, customer="c1"):
    return [call.path.rpartition("/")[2] for call in hook.calls if call.path.startswith(f"/{name}/{customer}/")]
