"""The activities that the workflow calls.

An errand is first asked for as a local activity, which costs Temporal no round trip. If it is not done within a
moment it carries on in the background, and the workflow waits for it through an ordinary activity instead, so a
slow host never blocks a workflow task or delays a void.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from temporalio import activity

from activities.effects import Effects
from activities.follow_up import FollowUp
from activities.gate import GONE, Gate
from adapters.background import Tasks
from adapters.clock import now_ms
from adapters.lanes import Lanes
from adapters.mongo.connection import Document
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger, entries_of
from adapters.sealing import SealError
from adapters.services import Service, Services
from genjin import limits
from genjin.durations import HOUR, SECOND
from genjin.jsondata import to_bytes
from genjin.machine import payloads
from genjin.machine.outcomes import Accepted, Failed, Outcome, Unsettled, outcome_to_json
from genjin.machine.payloads import Errand, Look, News, Progress, Reply, Saved
from genjin.machine.state import Effect
from genjin.machine.trace import brief_value

_LOCAL_PATIENCE_S = 1.0
_HEARTBEAT_S = 2.0
_OVERDUE = 30 * SECOND
_ROUTINE_CHECK = 24 * HOUR
STOP_GRACE_S = 20


class DriverActivities(Service):
    def __init__(self, services: Services) -> None:
        self._instances = services.get(Instances)
        self._dead_letters = services.get(DeadLetters)
        self._ledger = services.get(Ledger)
        self._lanes = services.get(Lanes)
        self._gate = services.get(Gate)
        self._effects = services.get(Effects)
        self._follow_up = services.get(FollowUp)
        self._tasks = Tasks()
        self._under_way: dict[tuple[str, str, int], asyncio.Task[Reply]] = {}

    def all(self) -> list[Callable[..., Any]]:
        return [self.look, self.save, self.perform, self.read_back, self.withdraw]

    async def finish(self) -> None:
        """Let the effects under way be recorded: one that is cut short may have to be reported as unknown."""
        await self._tasks.finish(STOP_GRACE_S)

    @activity.defn(name=payloads.LOOK)
    async def look(self, look: Look) -> News:
        news, revision = await self._gate.news(look)
        if revision > look.revision and (saved := await self._saved(look.ref)):
            return News(saved=saved, stop=news.stop)
        return news

    @activity.defn(name=payloads.SAVE)
    async def save(self, progress: Progress) -> News:
        if progress.resting or progress.finished:
            self._lanes.leave(progress.ref)
        if (progress.status, progress.reason) == GONE:
            # A crash of MongoDB can take a row that was read but never acknowledged. Its message is then
            # delivered again and makes the same row, which this run must not end.
            return News()
        if progress.job and progress.status in ("failed", "expired"):
            await self._dead_letter(progress)
        if progress.finished and progress.status != "completed" and not progress.job:
            # Anything that the workflow has forgotten is still in the ledger.
            await self._ledger.withdraw_at(entries_of(progress.ref), now_ms())
        written = await self._instances.save(progress, _check_at(progress))
        if written and progress.finished:
            return News()
        stop, revision = await self._gate.standing(progress.ref)
        saved = None if written or revision < progress.saved.revision else await self._saved(progress.ref)
        return News(stop=stop, saved=None if saved == progress.saved else saved)

    @activity.defn(name=payloads.ERRANDS["perform"])
    async def perform(self, errand: Errand) -> Reply:
        if errand.progress and (news := await self.save(errand.progress)).saved:
            return Reply(news=news)
        return await self._attend(errand)

    @activity.defn(name=payloads.ERRANDS["read_back"])
    async def read_back(self, errand: Errand) -> Reply:
        return await self._attend(errand)

    @activity.defn(name=payloads.ERRANDS["withdraw"])
    async def withdraw(self, errand: Errand) -> Reply:
        return await self._attend(errand)

    async def _attend(self, errand: Errand) -> Reply:
        name = (errand.kind, errand.effect.key, errand.effect.serial)
        task = self._under_way.get(name)
        if task is None:
            task = self._under_way[name] = self._tasks.spawn(self._run(errand))
            task.add_done_callback(lambda _: self._under_way.pop(name))
        is_local = activity.info().is_local
        while not (await asyncio.wait([task], timeout=_LOCAL_PATIENCE_S if is_local else _HEARTBEAT_S))[0]:
            if is_local:
                return Reply(slow=True)
            activity.heartbeat()
        return task.result()

    async def _run(self, errand: Errand) -> Reply:
        ref = errand.look.ref
        row = self._lanes.row(ref) or await self._instances.get(ref)
        if row is None or "trigger" not in row:
            unsettled = Reply(outcome=outcome_to_json(Unsettled()))
            return Reply(news=News(stop=GONE)) if errand.kind == "perform" else unsettled
        try:
            return await self._carry_out(errand, row)
        except SealError as error:
            # Raised, it would be tried again for ever, with nothing in the trace and no void applied.
            return Reply(outcome=outcome_to_json(Failed("retryable", "sealed", str(error))))

    async def _carry_out(self, errand: Errand, row: Document) -> Reply:
        effect = errand.effect
        if errand.kind == "perform":
            result, checked = await self._effects.perform(effect, errand.look, row)
            if isinstance(result, News):
                return Reply(news=result)
            return Reply(outcome=outcome_to_json(_for_history(result, effect)), checked=checked)
        call = self._effects.call(effect.key, row)
        if errand.kind == "withdraw" and effect.outstanding:
            return Reply(outcome=outcome_to_json(await self._follow_up.withdraw(call, effect.answer)))
        return Reply(outcome=outcome_to_json(await self._follow_up.read_back(call)))

    async def _saved(self, ref: str) -> Saved | None:
        row = await self._instances.get(ref)
        return Saved(revision=row["revision"], state=row["state"]) if row and "state" in row else None

    async def _dead_letter(self, progress: Progress) -> None:
        """Before the row is closed: a crash in between must not leave a failure that nobody is shown."""
        row = await self._instances.get(progress.ref)
        if row and row.get("open") and row["revision"] < progress.saved.revision:
            details = {"instance": row["id"], "type": row["flow"]}
            await self._dead_letters.add(progress.ref, row["workspace"], "job", progress.reason or "", **details)


def _check_at(progress: Progress) -> int:
    """When the reconciler should ask whether the workflow is still there, unless it has saved again by then."""
    now = now_ms()
    expected = progress.next_timer_at if progress.resting and progress.status == "running" else None
    return min((expected or now) + _OVERDUE, now + _ROUTINE_CHECK)


def _for_history(outcome: Outcome, effect: Effect) -> Outcome:
    """History gets a result only if the flow saves it, and never a receipt."""
    if not isinstance(outcome, Accepted):
        return outcome
    if effect.saves and len(to_bytes(outcome.result)) > limits.CONTEXT_BYTES:
        limit = limits.describe_size(limits.CONTEXT_BYTES)
        return Failed("permanent", "too_large", f"the call was made, but its result is over ctx's limit of {limit}")
    shown = outcome.result if outcome.summary is None else None
    return replace(
        outcome,
        result=outcome.result if effect.saves else brief_value(shown),
        receipt=None if outcome.receipt is None else {},
    )
