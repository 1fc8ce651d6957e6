"""What the page and the terminal both say."""

from genjin.jsondata import JsonObject

REFUSALS = {
    "key": "the event lacked a field of the instance's key",
    "when": "the trigger's condition was false",
    "error": "the trigger's condition could not be evaluated",
    "running": "already in the flow",
    "reenter": "had been in the flow, and may not enter again",
    "rollout": "outside the rollout",
    "exclusive": "in another flow of the same group",
    "paused": "the flow was paused",
}


def describe_period(stats: JsonObject) -> str:
    def clock(name: str) -> str:
        return str(stats[name])[:16].replace("T", " ")

    bounds = [f"{word} {clock(name)}" for name, word in (("since", "from"), ("until", "before")) if stats[name]]
    period = f"started {' and '.join(bounds)}" if bounds else "all time"
    return f"{period}, as of {clock('asOf')} (UTC{stats['asOf'][-6:]})"


def outcomes(arm: JsonObject) -> list[tuple[str, str, int]]:
    """A status, its wording and its count. Voids go by rule, since one may be a deal won and another a friend lost."""
    plain = [(status, status, count) for status, count in arm["statuses"].items() if status != "voided"]
    return plain + [("voided", f"voided by {rule}", count) for rule, count in arm["voidedBy"].items()]
