"""One instance, for a person to read."""

from cli.output import print_fields, print_table, say
from genjin.jsondata import JsonObject


def clock(time: str | None) -> str | None:
    """An RFC 3339 time, to the second, in the zone that it was given in."""
    return time and time[:19].replace("T", " ")


def print_instance(shown: JsonObject) -> None:
    entered = f", entered {clock(shown['stepEnteredAt'])}" if shown["stepEnteredAt"] else ""
    waits = [wait["for"] + (f", until {clock(wait['until'])}" if wait["until"] else "") for wait in shown["waiting"]]
    print_fields(
        {
            "Instance": shown["id"] + (f" (entry {shown['entry']})" if shown["entry"] > 1 else ""),
            "Flow": shown["flow"] + (f", version {shown['version']}" if shown["version"] else ""),
            "Status": shown["status"] + (f": {shown['reason']}" if shown["reason"] else ""),
            "Step": shown["step"] and shown["step"] + entered,
            "Waiting for": "; ".join(waits) or None,
            "Next timer": clock(shown["nextTimerAt"]),
            "Started": f"{clock(shown['startedAt'])} {shown['startedAt'][-6:]}",
            "Context": shown["ctx"] or None,
        },
        indent="  ",
    )
    if shown["trace"]:
        say()
        rows = [(clock(line["at"]), line["step"] or "", line["text"]) for line in shown["trace"]]
        print_table(("TIME", "STEP", "WHAT HAPPENED"), rows, indent="  ")
