"""An audience's count in words."""

from collections.abc import Iterator

from cli.output import counted
from engine.reports.audience import Audience
from engine.results import to_the_second


def describe_audience(audience: Audience) -> Iterator[str]:
    yield (
        f"{audience.flow}: the audience has {audience.matched} of {counted(audience.considered, 'contact')}, "
        f"as of {to_the_second(audience.as_of)}. maxAudience is {audience.max_audience}."
    )
    if audience.over_limit:
        yield "That is too many, so a run would start nobody and become a dead letter."
    if audience.opted_out:
        yield f"Opted out among them: {audience.opted_out}. They get only transactional messages."
    if audience.errors:
        yield f"The condition cannot be evaluated for {counted(audience.errors, 'customer')}, who would not start."
    if audience.next_run:
        yield f"The next run is at {to_the_second(audience.next_run)}."
    else:
        yield "Its one run is in the past, so it will not run from now on."
    if audience.imported_at is None:
        yield "Customers have never been imported, so those from before genjin are missing: run `genjin sync`."
