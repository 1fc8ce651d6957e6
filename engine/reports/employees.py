"""What became of each employee's messages, and how long the employee takes to send a task."""

from collections import Counter, defaultdict

from pydantic import Field

from adapters.mongo.catalog import Catalog
from adapters.mongo.filters import MessageFilter, StatsFilter
from adapters.mongo.message_search import EmployeeGroup, MessageSearch
from adapters.services import Services
from engine.reports.funnel import in_order
from engine.reports.instances import flow_with_instances
from engine.reports.stats import Period, period_of
from engine.results import Result
from genjin.errors import InvalidInput
from genjin.machine.messages import MESSAGE_STATUSES


class EmployeeCounts(Result):
    employee_id: str | None = Field(description="Null for messages that no employee sends.")
    total: int
    messages: dict[str, int] = Field(description="By status.")
    median_time_to_send_ms: int | None = Field(
        description="From `dueAt` to `sentAt`, over the tasks that the employee sent. Null if there are none."
    )


class EmployeeStats(Period):
    flow: str | None = Field(description="Null for all flows.")
    employees: list[EmployeeCounts]


async def employee_stats(
    services: Services, workspace: str, flow: str | None, wanted: StatsFilter, *, employee: str | None = None
) -> EmployeeStats:
    """In order of id. The period chooses messages by when they fell due."""
    if flow is not None:
        flow_with_instances(await services.get(Catalog).of(workspace), workspace, flow)
    elif wanted.version:
        raise InvalidInput("a version belongs to one flow: name the flow too")
    period = period_of(services, workspace, wanted)
    groups: defaultdict[str, list[EmployeeGroup]] = defaultdict(list)
    messages = MessageFilter(flow=flow, employee=employee, **wanted.given())
    for group in await services.get(MessageSearch).by_employee(workspace, messages):
        groups[group.employee or ""].append(group)
    return EmployeeStats(**dict(period), flow=flow, employees=[_counts(groups[name]) for name in sorted(groups)])


def _counts(groups: list[EmployeeGroup]) -> EmployeeCounts:
    statuses = Counter[str]({group.status: group.count for group in groups})
    median = next((group.median_time_to_send for group in groups if group.status == "delivered"), None)
    return EmployeeCounts(
        employee_id=min((group.employee_id for group in groups if group.employee_id), default=None),
        total=statuses.total(),
        messages=in_order(statuses, MESSAGE_STATUSES),
        median_time_to_send_ms=None if median is None else round(median),
    )
