"""Writes an instance's progress to its record, and tells the workflow if the record knows better."""

from dataclasses import replace

from activities.gate import Gate
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from adapters.mongo.messages import Messages
from adapters.services import Service, Services
from genjin.jsondata import from_text, to_text
from genjin.machine.payloads import News, Progress, Saved
from genjin.machine.state import Status, dump_state, load_state


class Saver(Service):
    def __init__(self, services: Services) -> None:
        self._instances = services.get(Instances)
        self._dead_letters = services.get(DeadLetters)
        self._ledger = services.get(Ledger)
        self._messages = services.get(Messages)
        self._gate = services.get(Gate)

    async def save(self, progress: Progress) -> News:
        has_ended = progress.status != "running"
        if progress.job and progress.status in ("failed", "expired"):
            await self._add_dead_letter(progress)
        if progress.messages and (record := await self._instances.as_started(progress.ref)):
            # First, so that no crash leaves a saved state whose messages were never written.
            await self._messages.put(record, progress.version, progress.messages)
        if progress.finished and progress.status != "completed" and not progress.job:
            # Anything that the workflow has forgotten is still in the ledger.
            await self._ledger.withdraw_all(progress.ref)
        written = await self._instances.save(progress, with_ending=has_ended)
        if written and progress.finished:
            return News()
        stop, revision = await self._gate.ending(progress.ref)
        if has_ended and stop and revision < progress.saved.revision:
            # The record had its ending already: from this workflow's last save, or from outside.
            final = _ended_as(progress, *stop)
            await self._instances.save(final, with_ending=False)
            return News(saved=None if final is progress else final.saved)
        saved = None if written or revision < progress.saved.revision else await self.saved(progress.ref)
        return News(stop=stop, saved=None if saved == progress.saved else saved)

    async def saved(self, ref: str) -> Saved | None:
        record = await self._instances.get(ref)
        return Saved(revision=record.revision, state=record.state_json) if record and record.state_json else None

    async def _add_dead_letter(self, progress: Progress) -> None:
        """Before the record is closed: a crash in between must not leave a failure that nobody is shown."""
        record = await self._instances.get(progress.ref)
        if record and record.open and record.status == "running" and record.revision < progress.saved.revision:
            reason = progress.reason or ""
            await self._dead_letters.add(
                record.ref, record.workspace, "job", reason, instance=record.id, type=record.flow
            )


def _ended_as(progress: Progress, status: Status, reason: str) -> Progress:
    """An instance that was cancelled during its last action stays cancelled, whatever came of the action."""
    if status == progress.status:
        return progress
    state = load_state(progress.saved.state)
    state.status, state.reason, state.error = status, reason, None
    ending = {"status": status, "reason": reason}
    lines = [line | ending if line["kind"] == "ended" else line for line in from_text(progress.trace)]
    saved = Saved(revision=progress.saved.revision, state=dump_state(state))
    return replace(progress, saved=saved, trace=to_text(lines), status=status, reason=reason, error=None)
