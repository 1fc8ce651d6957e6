"""What each action returns in a simulation."""

from genjin.jsondata import JsonObject
from genjin.steps.action import ASK_APPROVAL, HTTP_ACTIONS


def usual_result(action: str, arguments: JsonObject) -> JsonObject:
    """What an action is taken to return when nobody says otherwise."""
    if action == ASK_APPROVAL:
        return {"choice": str(arguments["options"][0]), "by": arguments.get("to", arguments.get("employeeId"))}
    if action in HTTP_ACTIONS:
        return {"status": 200, "headers": {}, "body": {}}
    return {"sent": True} if action == "sendWelcome" else {}
