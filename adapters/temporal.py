"""The Temporal client, from Temporal's standard variables."""

import asyncio
from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from adapters.batching import Batcher
from adapters.converter import DATA_CONVERTER
from adapters.services import Service, Services
from genjin.errors import Unavailable
from genjin.machine.payloads import SEARCH_KEYWORDS, SEARCH_VERSION, WAKE_SIGNAL

RPC_TIMEOUT = timedelta(seconds=5)
_PING_TIMEOUT = timedelta(seconds=2)
_SEARCHABLE_TRIES = 50


def unavailable(error: Exception) -> Unavailable:
    return Unavailable(f"Temporal does not answer: {str(error)[:200]}")


class Temporal(Service):
    def __init__(self, services: Services) -> None:
        self._address = services.settings.temporal_address
        self._namespace = services.settings.temporal_namespace
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._pings: Batcher[None, None] = Batcher(self._ping)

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

    async def ping(self) -> None:
        await self._pings.submit(None)

    async def _ping(self, callers: list[None]) -> list[None]:
        try:
            serving = await (await self.client()).service_client.check_health(timeout=_PING_TIMEOUT)
        except RPCError as error:
            raise unavailable(error) from None
        if not serving:
            raise Unavailable("Temporal is not serving yet")
        return callers

    async def wake(self, workflow_id: str, why: str) -> bool:
        """Tell an instance to read the store. False if no run is open."""
        handle = (await self.client()).get_workflow_handle(workflow_id)
        try:
            await handle.signal(WAKE_SIGNAL, why, rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise unavailable(error) from None
            return False
        return True

    async def describe(self, workflow_id: str) -> WorkflowExecutionDescription | None:
        """The latest run, if Temporal has one."""
        try:
            return await (await self.client()).get_workflow_handle(workflow_id).describe(rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND or "namespace" in error.message.lower():
                raise unavailable(error) from None
            return None

    async def register_search_attributes(self) -> None:
        client = await self.client()
        wanted = dict.fromkeys(SEARCH_KEYWORDS, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
        wanted[SEARCH_VERSION] = IndexedValueType.INDEXED_VALUE_TYPE_INT
        operator, namespace = client.operator_service, client.namespace
        try:
            known = await operator.list_search_attributes(ListSearchAttributesRequest(namespace=namespace))
            if missing := {name: kind for name, kind in wanted.items() if name not in known.custom_attributes}:
                await operator.add_search_attributes(
                    AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
                )
        except RPCError as error:
            # A hosted namespace keeps the operator API to its admins, who add the attributes by hand.
            if error.status not in (RPCStatusCode.ALREADY_EXISTS, RPCStatusCode.PERMISSION_DENIED):
                raise unavailable(error) from None
        await self._until_searchable(client, list(wanted))

    async def _until_searchable(self, client: Client, names: list[str]) -> None:
        """Temporal takes a moment to learn of new attributes, and until then it refuses every start."""
        query = " AND ".join(["WorkflowId = 'genjin-probe'", *(f"{name} IS NULL" for name in names)])
        for tries_left in reversed(range(_SEARCHABLE_TRIES)):
            try:
                await client.count_workflows(query, rpc_timeout=RPC_TIMEOUT)
                return
            except RPCError as error:
                if error.status != RPCStatusCode.INVALID_ARGUMENT:
                    raise unavailable(error) from None
                if not tries_left:
                    raise Unavailable(f"Temporal's namespace needs the search attributes {', '.join(names)}") from None
            await asyncio.sleep(0.2)
