"""Tell one customer's story: what came in, what each flow did or did not do, and why."""

from typing import Annotated

import typer

from cli.instance_view import print_messages
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import one_line, print_json, print_table, say
from cli.project import run_with_services
from engine.reports.instances import Position
from engine.reports.why import DEFAULT_LIMIT, HIGHEST_LIMIT, Story, why
from engine.results import to_the_second


def command(
    customer: Annotated[
        str, typer.Argument(metavar="CUSTOMER", help="Their customerId, an alias, or their whole name.")
    ],
    limit: Annotated[
        int,
        typer.Option(min=1, max=HIGHEST_LIMIT, metavar="N", help="The latest this many of each kind of item."),
    ] = DEFAULT_LIMIT,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    story = run_with_services(lambda services: why(services, workspace, customer, limit=limit))
    if as_json:
        print_json(story)
    elif story.found:
        _print(story)
    else:
        say(f"Nothing was received for the customer {customer!r} in the workspace {workspace}, and no flow ever ran.")
        say("Events that are past the inbox's retention are not known any more.")
        say("The id must equal an event's customerId, letter case included. For WeCom, that is the external_userid.")
        say("An alias or a whole name works too. `genjin customers list --name` finds a part of a name.")


def _print(story: Story) -> None:
    timeline, instances = story.timeline, story.instances
    who = one_line(story.customer_id + (f", {story.name}" if story.name else ""))
    say(f"Customer {who}" + (f" (times are UTC{timeline[-1].at[-6:]})" if timeline else ""))
    if story.opted_out:
        say("They have opted out, and get only transactional messages.")
    if story.omitted:
        say(f"Earlier {', '.join(story.omitted)} are left out: raise --limit, or use `genjin show ID`.")
    names = _names(instances)
    if timeline:
        say()
        rows = [
            (to_the_second(i.at), names.get(i.instance or "", i.flow or ""), i.step or "", i.text) for i in timeline
        ]
        print_table(("TIME", "FLOW", "STEP", "WHAT HAPPENED"), rows)
    print_messages(story.messages, with_flow=True)
    if instances:
        say()
        print_table(("INSTANCE", "NOW"), [(instance.id, _now(instance)) for instance in instances])
    else:
        say("\nNo flow has started for this customer.")


def _names(instances: list[Position]) -> dict[str, str]:
    """A flow's name, and its key as well when the customer is in it under several."""
    flows = {instance.id: instance.flow for instance in instances}
    names = list(flows.values())
    return {key: flow if names.count(flow) == 1 else key.partition(":")[2] for key, flow in flows.items()}


def _now(instance: Position) -> str:
    where = f" at {instance.step}" if instance.step else ""
    if instance.status != "running":
        return f"{instance.status}{where}, {to_the_second(instance.ended_at)}: {instance.reason}"
    waits = [
        f"at {wait.step}, waiting for {wait.what}" + (f" until {to_the_second(wait.until)}" if wait.until else "")
        for wait in instance.waiting
    ]
    return "; ".join(waits) or (f"running{where}" if where else "waiting for a worker to start it")
