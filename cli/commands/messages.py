"""List the messages to customers, with what became of each.

They are in the order in which they fell due, and --since and --until bound that time.
"""

from functools import partial

from adapters.mongo.filters import MessageFilter
from adapters.services import Services
from cli.filters import Filters, with_filters
from cli.listing import Limit, print_listing
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.project import run_with_services
from engine.reports.messages import list_messages

_COLUMNS = ("due_at", "customer_id", "employee_id", "flow", "step", "status", "reason", "explanation", "text")


@with_filters
def command(
    filters: Filters[MessageFilter],
    limit: Limit = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    async def show(services: Services) -> None:
        read_page = partial(list_messages, services, workspace, filters.read(services.settings, workspace))
        await print_listing(read_page, _COLUMNS, limit=limit, as_json=as_json)

    run_with_services(show)
