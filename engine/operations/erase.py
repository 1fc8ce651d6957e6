"""Erases a customer: cancels their instances, waits for those to withdraw what they sent, and removes their data."""

from contextlib import suppress

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError

from adapters.clock import monotonic_ms, now_ms, sleep
from adapters.mongo import transitions
from adapters.mongo.audit import Audit
from adapters.mongo.customers import Customers
from adapters.mongo.erasure import Erasure
from adapters.mongo.instances import Instances
from adapters.mongo.notices import WorkNotices
from adapters.mongo.opt_outs import OptOuts
from adapters.services import Services
from adapters.temporal import RPC_TIMEOUT, Temporal
from engine.results import Result
from genjin.customers.aliases import Alias
from genjin.durations import MINUTE, format_duration
from genjin.errors import Conflict, NotFound, Unavailable

_CHECK_EVERY = 200
_WORKFLOW_CLOSES_WITHIN = 10 * MINUTE


class Erased(Result):
    customer_id: str
    cancelled: int
    removed: dict[str, int]
    """How many documents were deleted or made anonymous in each collection, apart from the customer's record."""
    opted_out: bool
    """An opt-out still holds."""
    workflows: list[str]
    """The ids of the workflows whose histories Temporal may still have, with the customer's data in them."""
    temporal_retention: str | None
    """How long Temporal keeps a history after its workflow has ended. It is null if Temporal did not answer."""


async def erase_customer(
    services: Services, workspace: str, customer: str, *, by: str, patience: int = MINUTE
) -> Erased:
    """Raises `Conflict`, with nothing removed, if their instances have not finished withdrawing within `patience`."""
    customers, instances = services.get(Customers), services.get(Instances)
    aliases = {Alias(*alias) for alias in (await customers.get(workspace, customer)).aliases.items()}
    erasure = Erasure(services, workspace, customer, aliases)
    await erasure.search()
    if not (await customers.is_known(workspace, customer) or await erasure.has_any()):
        raise NotFound(f"the workspace {workspace} holds nothing about a customer with the id {customer[:100]!r}")
    # First, so that an interrupted erasure is on record too.
    await services.get(Audit).add(workspace, by, "erase", detail="a customer")

    cancelled, deadline = 0, monotonic_ms() + patience
    while not await erasure.is_at_rest() or await _has_a_workflow_still_closing(services, erasure):
        # Again each time, since an event that was still to be routed may have started another.
        cancel = transitions.stop("cancelled", f"cancelled by {by}: the customer is being erased", now_ms())
        if count := await instances.apply_to_each(await erasure.refs(), cancel):
            cancelled += count
            services.get(WorkNotices).announce("wakes.live")
        if monotonic_ms() > deadline:
            raise Conflict(
                "the customer's instances are cancelled, but nothing is removed yet, since an event is still to be "
                "routed or a task to be withdrawn. Check that a worker runs and that WeCom and Temporal answer, "
                "and erase again"
            )
        await sleep(_CHECK_EVERY)

    records = await instances.with_refs(await erasure.refs())
    removed = await erasure.remove()
    return Erased(
        customer_id=customer,
        cancelled=cancelled,
        removed=dict(removed),
        opted_out=await services.get(OptOuts).is_opted_out(workspace, customer),
        workflows=sorted({record.id for record in records.values()}),
        temporal_retention=await _temporal_retention(services),
    )


async def _has_a_workflow_still_closing(services: Services, erasure: Erasure) -> bool:
    """Temporal may run a workflow's last task again after its record has ended, and that writes its messages again."""
    records = (await services.get(Instances).with_refs(await erasure.refs())).values()
    try:
        for record in records:
            if (record.ended_at or 0) > now_ms() - _WORKFLOW_CLOSES_WITHIN:
                run = await services.get(Temporal).describe(record.id)
                if run and run.status == WorkflowExecutionStatus.RUNNING:
                    return True
    except Unavailable:
        return True
    return False


async def _temporal_retention(services: Services) -> str | None:
    with suppress(Unavailable, RPCError):
        client = await services.get(Temporal).client()
        request = DescribeNamespaceRequest(namespace=client.namespace)
        config = (await client.workflow_service.describe_namespace(request, timeout=RPC_TIMEOUT)).config
        return format_duration(config.workflow_execution_retention_ttl.ToMilliseconds())
    return None
