"""`genjin recover`: brings MongoDB and Temporal into step again, after either was lost, moved or restored."""

from collections.abc import Callable
from dataclasses import dataclass, field

from temporalio.client import WorkflowExecutionStatus

from adapters.background import for_each
from adapters.clock import now_ms
from adapters.lanes import Lane
from adapters.mongo import transitions
from adapters.mongo.audit import Audit
from adapters.mongo.deployment import Deployment
from adapters.mongo.indexes import make_indexes
from adapters.mongo.instances import Instances
from adapters.mongo.record import Record
from adapters.services import Services
from adapters.temporal import Temporal
from engine.operations.catching_up import CatchUp, Send
from engine.runtime.binding import BindingCheck
from engine.runtime.reconciler import PAGE, Reconciler
from genjin.durations import MINUTE
from genjin.times import format_time

_AT_ONCE = 10
# Allows for the time that the copy took to make, and for Temporal's clock.
_BEFORE_THE_COPY = 5 * MINUTE


@dataclass(slots=True, kw_only=True)
class Recovery:
    dry_run: bool
    namespace: str
    previous_namespace: str | None
    """The one that the database belonged to, if that is another."""
    copy_from: str | None = None
    """If MongoDB was restored: about when its copy was taken."""
    relaunched: int = 0
    caught_up: int = 0
    """Records that were brought up to date from Temporal's history."""
    sent_since_copy: list[Send] = field(default_factory=list)
    lost_jobs: list[str] = field(default_factory=list)
    """Jobs that came after the copy and had not finished. Their messages must be sent again."""
    unreadable: list[str] = field(default_factory=list)
    """Workflows whose history this code cannot replay. Their instances stay stuck."""

    @property
    def has_work(self) -> bool:
        return bool(self.previous_namespace or self.copy_from or self.relaunched or self.caught_up)


async def recover(
    services: Services, *, by: str, dry_run: bool, progress: Callable[[str, int], None] = lambda stage, done: None
) -> Recovery:
    """Safe to repeat. Workers refuse to work until its last step, and then go on by themselves."""
    temporal, deployment = services.get(Temporal), services.get(Deployment)
    namespace, binding = await temporal.namespace(), await deployment.binding()
    has_moved = binding is not None and binding.namespace_id != namespace.id
    previous = f"{binding.namespace} ({binding.namespace_id})" if binding and has_moved else None
    recovery = Recovery(dry_run=dry_run, namespace=f"{namespace.name} ({namespace.id})", previous_namespace=previous)
    if not dry_run:
        await make_indexes(services)
    catch_up = CatchUp(services, dry_run=dry_run)

    with catch_up.replaying():
        if binding and await services.get(BindingCheck).was_restored(binding):
            recovery.copy_from = format_time(binding.alive_at)
            if not dry_run:
                await deployment.mark_restored()
            since = binding.alive_at - _BEFORE_THE_COPY
            query = f"ExecutionStatus = 'Running' OR CloseTime > '{format_time(since)}'"
            await catch_up.with_unmade_tasks()
            await catch_up.with_runs(temporal.runs(query), since, lambda done: progress("reading histories", done))
        recovery.relaunched = await _relaunch_missing(services, catch_up, dry_run, progress)

    recovery.caught_up, recovery.sent_since_copy = len(catch_up.changed), catch_up.sends
    recovery.lost_jobs, recovery.unreadable = catch_up.lost_jobs, catch_up.unreadable
    if not dry_run:
        await deployment.rebind(namespace.name, namespace.id)
        detail = f"namespace {namespace.name}: {recovery.relaunched} relaunched, {recovery.caught_up} caught up"
        for workspace in services.settings.workspaces or ["default"]:
            await services.get(Audit).add(workspace, by, "recover", detail=detail)
    return recovery


async def _relaunch_missing(
    services: Services, catch_up: CatchUp, dry_run: bool, progress: Callable[[str, int], None]
) -> int:
    instances, relaunched, checked = services.get(Instances), 0, 0

    async def relaunch_if_missing(record: Record) -> None:
        nonlocal relaunched
        run = await services.get(Temporal).describe(record.id)
        is_lost = record.problem is not None and record.problem.kind == "lost"
        # If a person terminated the workflow, the reconciler cancels its instance.
        if run and (
            run.status == WorkflowExecutionStatus.RUNNING
            or (run.status == WorkflowExecutionStatus.TERMINATED and not is_lost)
        ):
            return
        # Its workflow may have got further than the record before it ended.
        if run and await catch_up.with_run(run) in ("finished", "unreadable"):
            return
        current = record if dry_run else await instances.get(record.ref)
        queue: Lane = "jobs" if record.kind == "job" else "bulk"
        if current and (
            dry_run or await instances.apply(record.ref, transitions.relaunch(current, now_ms(), queue=queue))
        ):
            relaunched += 1

    page = await instances.open_after("", PAGE)
    while page:
        started = [record for record in page if not record.queue]
        await for_each(
            await services.get(Reconciler).not_listed_as_running(started), relaunch_if_missing, at_once=_AT_ONCE
        )
        checked += len(page)
        progress("checking live instances", checked)
        page = await instances.open_after(page[-1].id, PAGE)
    return relaunched
