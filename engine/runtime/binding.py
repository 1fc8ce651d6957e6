"""Checks that MongoDB and Temporal belong together, and are equally up to date. No worker works unless they are.

On another namespace every instance would seem to have lost its workflow. On an older copy of the database, the ledger
would have forgotten messages that were sent.
"""

from temporalio.client import WorkflowExecution, WorkflowExecutionStatus

from adapters.mongo.deployment import Binding, Deployment
from adapters.mongo.instances import Instances
from adapters.mongo.record import Record
from adapters.services import Service, Services
from adapters.temporal import Namespace, Temporal
from engine.runtime.starter import ENTRY_MEMO
from genjin.errors import Conflict, Unavailable
from genjin.times import format_time, to_ms

_SAMPLE = 50
_ENDED_BY_ITSELF = (WorkflowExecutionStatus.COMPLETED, WorkflowExecutionStatus.FAILED, WorkflowExecutionStatus.CANCELED)


class OutOfStep(Conflict):
    pass


class BindingCheck(Service):
    def __init__(self, services: Services) -> None:
        self._deployment = services.get(Deployment)
        self._instances = services.get(Instances)
        self._temporal = services.get(Temporal)
        self._heartbeats = 0

    async def verify(self) -> Namespace:
        """Changes nothing. Raises `OutOfStep`, with the reason and the fix."""
        namespace, binding = await self.verify_namespace()
        if binding is None and await self._has_none_of_the_workflows():
            raise OutOfStep(_elsewhere(f"Temporal's namespace {namespace.name} has none of this database's workflows"))
        if binding and await self.was_restored(binding):
            raise OutOfStep(_restored(binding))
        return namespace

    async def verify_namespace(self) -> tuple[Namespace, Binding | None]:
        """The quick part of `verify`."""
        namespace, binding = await self._temporal.namespace(), await self._deployment.binding()
        if binding:
            _require_in_step(binding, namespace)
        return namespace, binding

    async def begin(self) -> None:
        """Before a worker starts to work. The first one binds the database to its namespace."""
        self._heartbeats = 0
        namespace = await self.verify()
        await self._deployment.bind_if_unbound(namespace.name, namespace.id)
        await self.heartbeat()

    async def heartbeat(self) -> None:
        """While a worker works. It goes on while Temporal is away, since welcomes do."""
        binding = await self._deployment.binding()
        if binding is None:
            raise OutOfStep("the database has lost its genjin_deployment collection, as it does during a restore")
        if binding.heartbeats < self._heartbeats:
            await self._deployment.mark_restored()
            raise OutOfStep(_restored(binding))
        self._heartbeats = await self._deployment.heartbeat(binding)
        try:
            _require_in_step(binding, await self._temporal.namespace())
        except Unavailable:
            return

    async def was_restored(self, binding: Binding) -> bool:
        """Whether Temporal knows of work, done after the last heartbeat, that the database does not."""
        if binding.restored:
            return True
        since = format_time(binding.alive_at)
        runs = [run async for run in self._temporal.runs(f"StartTime > '{since}'", limit=_SAMPLE)]
        runs += [run async for run in self._temporal.runs(f"CloseTime > '{since}'", limit=_SAMPLE)]
        launches = [await run.memo_value(ENTRY_MEMO, "") for run in runs]
        records = await self._instances.with_refs([launch.partition("/")[0] for launch in launches])
        return any(
            _is_behind(records.get(launch.partition("/")[0]), launch, run, binding)
            for run, launch in zip(runs, launches, strict=True)
        )

    async def _has_none_of_the_workflows(self) -> bool:
        """For a database of format 1, which does not say where it belongs."""
        started = [record for record in await self._instances.open_after("", _SAMPLE) if not record.queue]
        for record in started:
            if await self._temporal.describe(record.id):
                return False
        return bool(started)


def _is_behind(record: Record | None, launch: str, run: WorkflowExecution, binding: Binding) -> bool:
    if record is None:
        return to_ms(run.start_time) > binding.alive_at
    if int(launch.partition("/")[2]) > record.launch:
        return True
    return record.open and record.launch_name == launch and run.status in _ENDED_BY_ITSELF


def _require_in_step(binding: Binding, namespace: Namespace) -> None:
    if binding.namespace_id != namespace.id:
        raise OutOfStep(
            _elsewhere(
                f"this database belongs to Temporal's namespace {binding.namespace} ({binding.namespace_id}), "
                f"and this process is on {namespace.name} ({namespace.id})"
            )
        )
    if binding.restored:
        raise OutOfStep(_restored(binding))


def _elsewhere(cause: str) -> str:
    return f"{cause}. Check TEMPORAL_NAMESPACE. If Temporal's data was lost or moved, run `genjin recover`"


def _restored(binding: Binding) -> str:
    return (
        f"MongoDB is older than Temporal: it seems to be a copy from about {format_time(binding.alive_at)}. "
        "Working on could send messages twice, so run `genjin recover` first"
    )
