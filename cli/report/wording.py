"""The phrases that the HTML page and the terminal's text of `stats` share."""

from engine.reports.funnel import ArmCounts
from engine.reports.stats import Period


def describe_period(period: Period, verb: str = "started") -> str:
    def to_the_minute(time: str) -> str:
        return time[:16].replace("T", " ")

    limits = (("from", period.since), ("before", period.until))
    bounds = " and ".join(f"{word} {to_the_minute(time)}" for word, time in limits if time)
    return (
        f"{f'{verb} {bounds}' if bounds else 'all time'}, as of {to_the_minute(period.as_of)} (UTC{period.as_of[-6:]})"
    )


def outcomes(arm: ArmCounts) -> list[tuple[str, str, int]]:
    """Each status with its wording and count. Voids are counted by rule, since one may be a sale and another a loss."""
    plain = [(status, status, count) for status, count in arm.statuses.items() if status != "voided"]
    return plain + [("voided", f"voided by {rule}", count) for rule, count in arm.voided_by.items()]
