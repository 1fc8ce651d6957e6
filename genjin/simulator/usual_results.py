"""What each action returns in a simulation."""

from genjin.actions.catalog import traits
from genjin.jsondata import JsonObject


def usual_result(action: str, arguments: JsonObject) -> JsonObject:
    """What an action is taken to return when nobody says otherwise."""
    if traits(action).question:
        return {"choice": str(arguments["options"][0]), "by": arguments.get("to", arguments.get("employeeId"))}
    if traits(action).http_call:
        return {"status": 200, "headers": {}, "body": {}}
    return {"sent": True} if traits(action).welcome else {}
