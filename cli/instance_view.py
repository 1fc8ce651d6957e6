"""One instance, for a person to read."""

from collections.abc import Sequence

from cli.output import print_fields, print_table, say
from engine.reports.instances import InstanceDetail
from engine.reports.messages import ListedMessage
from engine.results import to_the_second


def print_instance(shown: InstanceDetail) -> None:
    entered = f", entered {to_the_second(shown.step_entered_at)}" if shown.step_entered_at else ""
    waits = [wait.what + (f", until {to_the_second(wait.until)}" if wait.until else "") for wait in shown.waiting]
    print_fields(
        {
            "Instance": shown.id + (f" (entry {shown.entry})" if shown.entry > 1 else ""),
            "Flow": shown.flow + (f", version {shown.version}" if shown.version else ""),
            "Status": shown.status + (f": {shown.reason}" if shown.reason else ""),
            "Step": shown.step and shown.step + entered,
            "Waiting for": "; ".join(waits) or None,
            "Next timer": to_the_second(shown.next_timer_at),
            "Started": f"{to_the_second(shown.started_at)} {shown.started_at[-6:]}",
            "Context": shown.ctx or None,
        },
        indent="  ",
    )
    if shown.trace:
        say()
        rows = [(to_the_second(line.at), line.step or "", line.text) for line in shown.trace]
        print_table(("TIME", "STEP", "WHAT HAPPENED"), rows, indent="  ")
    print_messages(shown.messages, indent="  ")


def print_messages(messages: Sequence[ListedMessage], *, with_flow: bool = False, indent: str = "") -> None:
    rows = [
        (
            to_the_second(message.due_at),
            to_the_second(message.sent_at),
            f"{message.flow} {message.step}" if with_flow else message.step,
            message.employee_id,
            f"{message.status}: {message.explanation}",
            message.text,
        )
        for message in messages
    ]
    if rows:
        say()
        print_table(("DUE", "SENT", "STEP", "EMPLOYEE", "STATUS", "MESSAGE"), rows, indent=indent)
