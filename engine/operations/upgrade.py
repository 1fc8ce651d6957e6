"""Moves running instances to the live version, where that differs from theirs only in wording."""

from pydantic import Field

from adapters.clock import monotonic_ms, now_ms, sleep
from adapters.mongo import transitions
from adapters.mongo.audit import Audit
from adapters.mongo.catalog import Catalog
from adapters.mongo.instances import Instances
from adapters.mongo.notices import WorkNotices
from adapters.mongo.tasks import Tasks
from adapters.services import Services
from engine.reports.instances import flow_with_instances
from engine.results import Result
from genjin.durations import SECOND
from genjin.errors import Conflict
from genjin.language.definition import Definition
from genjin.language.diff import Change, diff_flows

_WAIT_FOR_WORKERS = 20 * SECOND
_MOST_NAMED = 10


class Move(Result):
    version: int = Field(description="The version that the instances were on.")
    instances: int
    changes: list[str]


class Upgraded(Result):
    flow: str
    version: int = Field(description="The live version.")
    dry_run: bool
    moves: list[Move]
    instances: int
    tasks_left: int = Field(
        description="Unsent tasks that no worker has seen to yet. Until one has, they may still have the old wording."
    )


async def upgrade(
    services: Services, workspace: str, name: str, *, old: int | None = None, by: str, dry_run: bool = False
) -> Upgraded:
    """All of the versions are moved, or none. `old` chooses one."""
    catalog, instances = services.get(Catalog), services.get(Instances)
    live = await catalog.of(workspace)
    new = Definition.of(flow_with_instances(live, workspace, name), live.flows)
    version, pins = new.flow.version or 0, [(called, flow.version or 0) for called, flow in new.subflows.items()]
    if old is not None:
        await catalog.version(workspace, name, old)
    planned = []
    for was, were_pinned, count in sorted(await instances.running_versions(workspace, name)):
        if old in (None, was) and (was, dict(were_pinned)) != (version, dict(pins)):
            called = {each: await catalog.flow(workspace, each, pin) for each, pin in were_pinned}
            changes = _wording_changes(Definition(flow=await catalog.flow(workspace, name, was), subflows=called), new)
            planned.append((Move(version=was, instances=count, changes=changes), were_pinned))
    moves, tasks_left = [move for move, _ in planned], 0
    if planned and not dry_run:
        # First, so that an upgrade that is interrupted is on record too.
        detail = f"{sum(m.instances for m in moves)} instances from version {', '.join(str(m.version) for m in moves)}"
        await services.get(Audit).add(workspace, by, "upgrade", flow=name, detail=f"{detail} to {version}")
        for at, (move, were_pinned) in enumerate(planned):
            change = transitions.upgrade(move.version, version, pins, by, now_ms())
            moved = await instances.apply_to_running(workspace, name, were_pinned, change)
            moves[at] = move.model_copy(update={"instances": moved})
    if not dry_run:
        # Also when nothing was left to move, since an earlier upgrade may have been interrupted just here.
        tasks_left = await _have_tasks_replaced(services, workspace, name)
    total = sum(move.instances for move in moves)
    return Upgraded(flow=name, version=version, dry_run=dry_run, moves=moves, instances=total, tasks_left=tasks_left)


def _wording_changes(old: Definition, new: Definition) -> list[str]:
    """Raises if anything else differs."""
    changes = [
        (name, change)
        for name, flow in old.flows.items()
        if name in new.flows
        for change in diff_flows(flow, new.flows[name])
    ]

    def described(name: str, change: Change) -> str:
        return str(change) if name == old.flow.name else f"in {name}: {change}"

    if others := [described(name, change) for name, change in changes if not _is_wording(change)]:
        more = [f"and {len(others) - _MOST_NAMED} more"] if len(others) > _MOST_NAMED else []
        raise Conflict(
            "\n  ".join(
                [
                    f"nothing was upgraded: the instances on version {old.flow.version} of {old.flow.name} differ from "
                    "the live version in more than `with` values and the title. Let them finish, cancel them, or "
                    "choose another version with --from.",
                    *others[:_MOST_NAMED],
                    *more,
                ]
            )
        )
    return [described(name, change) for name, change in changes]


def _is_wording(change: Change) -> bool:
    return change.subject == "title" or change.subject.partition(".")[0] == f"step {change.step} with"


async def _have_tasks_replaced(services: Services, workspace: str, name: str) -> int:
    tasks, began = services.get(Tasks), monotonic_ms()
    await tasks.stir_flow(workspace, name)
    services.get(WorkNotices).announce("wakes.bulk")
    while (left := await tasks.count_stirred(workspace, name)) and monotonic_ms() - began < _WAIT_FOR_WORKERS:
        await sleep(100)
    return left
