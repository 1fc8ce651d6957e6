"""The numbers of `genjin stats`, as text for a terminal."""

from cli.output import note, one_line, print_table, say
from cli.report.wording import describe_period, outcomes
from console.graph.markup import percent
from engine.reports.employees import EmployeeStats
from engine.reports.funnel import ArmCounts, Funnel
from engine.reports.stats import Stats
from engine.wording import REFUSALS
from genjin.durations import SECOND, format_duration
from genjin.machine.messages import MESSAGE_STATUSES
from genjin.machine.state import STATUSES


def print_stats(stats: Stats) -> None:
    say(f"{stats.flow}{' ' + one_line(stats.title) if stats.title else ''}: {describe_period(stats)}")
    for funnel in stats.versions:
        live = " (live)" if funnel.version == stats.live_version else ""
        say(f"\nVersion {funnel.version}{live}: {_listed({'started': funnel.instances} | funnel.statuses)}")
        if funnel.instances:
            _print_funnel(funnel)
        _print_messages(funnel)
        _print_failures(funnel)
    if stats.refused:
        say("\nTriggers that started nothing:")
        print_table((), [(count, reason, REFUSALS[reason]) for reason, count in stats.refused.items()], indent="  ")


def print_employees(stats: EmployeeStats) -> None:
    say(f"Messages of {stats.flow or 'all flows'}: {describe_period(stats, 'due')}")
    if not stats.employees:
        note("None found.")
        return
    rows = [
        (
            each.employee_id,
            each.total,
            *map(each.messages.get, MESSAGE_STATUSES),
            None if (median := each.median_time_to_send_ms) is None else format_duration(median // SECOND * SECOND),
        )
        for each in stats.employees
    ]
    print_table(("EMPLOYEE", "TOTAL", *map(str.upper, MESSAGE_STATUSES), "MEDIAN TIME TO SEND"), rows, indent="  ")


def _print_funnel(funnel: Funnel) -> None:
    ends = [status for status in STATUSES if status != "running" and status in funnel.statuses]
    whole, before = funnel.instances, funnel.before_first_step
    steps = [("(start)", whole, before.get("running", 0), before)] if before else []
    steps += [(step.step, step.reached, step.now, step.ended) for step in funnel.steps]
    rows = [
        (name, reached, percent(reached, whole), now or None, *map(ended.get, ends))
        for name, reached, now, ended in steps
    ]
    print_table(("STEP", "REACHED", "OF ALL", "NOW", *map(str.upper, ends)), rows, indent="  ")
    if funnel.voided_by:
        say(f"  Voided by: {one_line(_listed(funnel.voided_by))}")
    for split in funnel.splits:
        say(f"\n  Split {one_line(split.step)}:")
        arms = [(arm.next, arm.share, arm.instances, _outcome(arm)) for arm in split.arms]
        print_table(("GOES TO", "SHARE", "INSTANCES", "OUTCOME"), arms, indent="  ")


def _print_messages(funnel: Funnel) -> None:
    rows = [(s.step, m.status, m.count, m.reason, m.explanation) for s in funnel.steps for m in s.message_reasons]
    if rows:
        say("\n  Messages:")
        print_table(("STEP", "STATUS", "COUNT", "REASON", "EXPLANATION"), rows, indent="  ")


def _print_failures(funnel: Funnel) -> None:
    if rows := [(each.step, each.status, each.count, each.reason) for each in funnel.failures]:
        say("\n  Failed and expired instances:")
        print_table(("STEP", "STATUS", "COUNT", "REASON"), rows, indent="  ")


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def _outcome(arm: ArmCounts) -> str:
    return ", ".join(f"{count} {text} ({percent(count, arm.instances)})" for _, text, count in outcomes(arm))
