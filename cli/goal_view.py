"""A flow's goal in the terminal: one table for each version, with a row for each arm of a `split`."""

from collections.abc import Sequence

from cli.output import print_table, say
from engine.reports.goals import GoalFigures, VersionGoal


def print_goals(goals: Sequence[VersionGoal]) -> None:
    for goal in goals:
        say(f"\nGoal of version {goal.version}: {' or '.join(goal.on)} within {goal.within}")
        rows = [_row("all", goal), *(_row(f"{arm.step}: {arm.next}", arm) for arm in goal.arms)]
        print_table(("ARM", "ENTRIES", "CONVERSIONS", "RATE", "95% INTERVAL", "VALUE", "TOO YOUNG"), rows)
        if goal.too_young:
            say(f"Too young to judge: {goal.too_young}. They may still convert, so the rates can still rise.")
        if goal.without_value:
            say(f"Conversions whose event gave no number for the value: {goal.without_value}.")


def _row(name: str, figures: GoalFigures) -> tuple[str, ...]:
    rate = "" if figures.rate is None else f"{figures.rate:.1%}"
    interval = " to ".join(f"{bound:.1%}" for bound in figures.interval or ())
    value = "" if figures.value is None else f"{figures.value:,.2f}"
    return name, str(figures.entries), str(figures.conversions), rate, interval, value, str(figures.too_young)
