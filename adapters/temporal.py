"""The Temporal client, from Temporal's standard variables."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import stamina
from temporalio.api.common.v1 import WorkflowExecution as ExecutionId
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest, DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription, WorkflowHistoryEventFilterType
from temporalio.common import SearchAttributeKey
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from adapters.converter import DATA_CONVERTER
from adapters.lanes import LANES, Lane
from adapters.services import Service, Services
from genjin.errors import Conflict, Unavailable
from genjin.machine.payloads import FLOW_WORKFLOW, JOB_WORKFLOW, WAKE_SIGNAL

RPC_TIMEOUT = timedelta(seconds=5)
OUR_WORKFLOWS = f"WorkflowType IN ('{FLOW_WORKFLOW}', '{JOB_WORKFLOW}')"


@dataclass(frozen=True, slots=True, kw_only=True)
class Namespace:
    name: str
    id: str
    starts_eagerly: bool
    reports_problems: bool


def unavailable(error: Exception) -> Unavailable:
    return Unavailable(f"Temporal does not answer: {str(error)[:200]}")


@contextmanager
def _calling(*, ignore: tuple[RPCStatusCode, ...] = ()) -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        # A missing namespace has the same code as a missing workflow.
        if error.status not in ignore or (error.status == RPCStatusCode.NOT_FOUND and _is_about_namespace(error)):
            raise unavailable(error) from None


def _is_about_namespace(error: RPCError) -> bool:
    return error.message.lower().startswith("namespace")


class Temporal(Service):
    def __init__(self, services: Services) -> None:
        self._address = services.settings.temporal_address
        self._namespace = services.settings.temporal_namespace
        self._task_queue_prefix = services.settings.task_queue
        self._client: Client | None = None
        self._connecting = asyncio.Lock()

    def task_queue(self, lane: Lane) -> str:
        return f"{self._task_queue_prefix}-{lane}"

    async def client(self) -> Client:
        if self._client is None:
            async with self._connecting:
                self._client = self._client or await self._connect()
        return self._client

    async def _connect(self) -> Client:
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = self._address or config.get("target_host") or "localhost:7233"
        config["namespace"] = self._namespace or config.get("namespace") or "default"
        try:
            return await Client.connect(**config, data_converter=DATA_CONVERTER)
        except RuntimeError as error:
            raise unavailable(error) from None

    async def namespace(self) -> Namespace:
        """Also the check of Temporal's health: a key that is scoped to one namespace may not call `CheckHealth`."""
        client = await self.client()
        with _calling():
            request = DescribeNamespaceRequest(namespace=client.namespace)
            info = (await client.workflow_service.describe_namespace(request, timeout=RPC_TIMEOUT)).namespace_info
        return Namespace(
            name=info.name,
            id=info.id,
            starts_eagerly=info.capabilities.eager_workflow_start,
            reports_problems=info.capabilities.reported_problems_search_attribute,
        )

    async def wake(self, workflow_id: str, why: str) -> bool:
        """Tell an instance to read its inbox. False if no run is open."""
        handle = (await self.client()).get_workflow_handle(workflow_id)
        with _calling(ignore=(RPCStatusCode.NOT_FOUND,)):
            await handle.signal(WAKE_SIGNAL, why, rpc_timeout=RPC_TIMEOUT)
            return True
        return False

    async def describe(self, workflow_id: str) -> WorkflowExecutionDescription | None:
        """The latest run, if Temporal has one."""
        with _calling(ignore=(RPCStatusCode.NOT_FOUND,)):
            return await (await self.client()).get_workflow_handle(workflow_id).describe(rpc_timeout=RPC_TIMEOUT)
        return None

    async def runs(self, query: str, *, limit: int | None = None) -> AsyncIterator[WorkflowExecution]:
        """This deployment's instances and jobs. Temporal's search lags a little behind its state."""
        client = await self.client()
        with _calling():
            async for run in client.list_workflows(self._among_ours(query), limit=limit, rpc_timeout=RPC_TIMEOUT):
                yield run

    async def count(self, query: str) -> int:
        """How many `runs` would give."""
        with _calling():
            return (await (await self.client()).count_workflows(self._among_ours(query), rpc_timeout=RPC_TIMEOUT)).count

    def _among_ours(self, query: str) -> str:
        queues = ", ".join(f"'{self.task_queue(lane)}'" for lane in LANES)
        return f"{OUR_WORKFLOWS} AND TaskQueue IN ({queues}) AND ({query})"

    async def termination(self, run: WorkflowExecution) -> tuple[str, str]:
        """Who terminated the run, and the reason that they gave."""
        handle = (await self.client()).get_workflow_handle(run.id, run_id=run.run_id)
        only_the_last = WorkflowHistoryEventFilterType.CLOSE_EVENT
        with _calling():
            last = await anext(handle.fetch_history_events(event_filter_type=only_the_last, rpc_timeout=RPC_TIMEOUT))
        details = last.workflow_execution_terminated_event_attributes
        return details.identity, details.reason

    async def delete(self, run: WorkflowExecution) -> None:
        client = await self.client()
        which = ExecutionId(workflow_id=run.id, run_id=run.run_id)
        with _calling(ignore=(RPCStatusCode.NOT_FOUND, RPCStatusCode.PERMISSION_DENIED)):
            request = DeleteWorkflowExecutionRequest(namespace=client.namespace, workflow_execution=which)
            await client.workflow_service.delete_workflow_execution(request, timeout=RPC_TIMEOUT)

    async def missing_search_attributes(self, keys: Sequence[SearchAttributeKey[Any]]) -> list[SearchAttributeKey[Any]]:
        """Raises `Conflict` if one has the wrong type, since every start would then fail."""
        client = await self.client()
        # A hosted namespace keeps the operator API to its admins, who add the attributes by hand.
        with _calling(ignore=(RPCStatusCode.PERMISSION_DENIED,)):
            request = ListSearchAttributesRequest(namespace=client.namespace)
            known = (await client.operator_service.list_search_attributes(request)).custom_attributes
            for key in keys:
                if key.name in known and known[key.name] != int(key.indexed_value_type):
                    kind = key.indexed_value_type.name.title().replace("_", "")
                    raise Conflict(f"the search attribute {key.name} has the wrong type: make it again as {kind}")
            return [key for key in keys if key.name not in known]
        return []

    async def register_search_attributes(self, keys: Sequence[SearchAttributeKey[Any]]) -> None:
        client = await self.client()
        if missing := await self.missing_search_attributes(keys):
            with _calling(ignore=(RPCStatusCode.ALREADY_EXISTS, RPCStatusCode.PERMISSION_DENIED)):
                types: dict[str, Any] = {key.name: int(key.indexed_value_type) for key in missing}
                request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=types)
                await client.operator_service.add_search_attributes(request)
        # Temporal takes a moment to learn of new attributes, and until then it refuses every start.
        patiently = stamina.AsyncRetryingCaller(attempts=None, timeout=10, wait_max=0.2, wait_jitter=0.05)
        await patiently(Conflict, self.require_searchable, keys)

    async def require_searchable(self, keys: Sequence[SearchAttributeKey[Any]]) -> None:
        query = " AND ".join(["WorkflowId = 'genjin-probe'", *(f"{key.name} IS NULL" for key in keys)])
        with _calling(ignore=(RPCStatusCode.INVALID_ARGUMENT,)):
            await (await self.client()).count_workflows(query, rpc_timeout=RPC_TIMEOUT)
            return
        raise Conflict(f"Temporal's namespace needs the search attributes {', '.join(key.name for key in keys)}")
