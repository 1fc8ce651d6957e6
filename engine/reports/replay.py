"""Runs this code against recorded histories, to learn before a deploy whether it would strand an instance."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from google.protobuf.json_format import ParseError
from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowHistory
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Interceptor, Replayer

from adapters.converter import DATA_CONVERTER
from adapters.services import Services
from adapters.temporal import OUR_WORKFLOWS, Temporal, unavailable
from engine.runtime import sweeps
from genjin.errors import InvalidInput
from workflows.instance import WORKFLOWS

_NOT_A_HISTORY = "not a history: export one with `temporal workflow show -w ID -o json`"


def read_history(path: Path) -> WorkflowHistory:
    try:
        history = WorkflowHistory.from_json(path.stem, path.read_text(encoding="utf-8-sig"))
    except ValueError, TypeError, KeyError, AttributeError, ParseError:
        raise InvalidInput(_NOT_A_HISTORY) from None
    if not history.events or history.events[0].event_type != EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
        raise InvalidInput(_NOT_A_HISTORY)
    started = history.events[0].workflow_execution_started_event_attributes
    return WorkflowHistory(started.workflow_id or path.stem, history.events)


async def find_histories(services: Services, query: str) -> AsyncIterator[WorkflowHistory]:
    """Of genjin's instances and jobs only, since a namespace may be shared."""
    client = await services.get(Temporal).client()
    try:
        async for run in client.list_workflows(f"{OUR_WORKFLOWS} AND ({query})" if query.strip() else OUR_WORKFLOWS):
            try:
                yield await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
            except RPCError as error:
                # Temporal's retention may have deleted it since it was listed.
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
    except RPCError as error:
        if error.status == RPCStatusCode.INVALID_ARGUMENT:
            raise InvalidInput(f"Temporal refused the query: {error.message}") from None
        raise unavailable(error) from None


def has_run(history: WorkflowHistory) -> bool:
    """Until a worker has completed a task of it, there is nothing for new code to disagree with."""
    return any(event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED for event in history.events)


async def replay_failure(replayer: Replayer, history: WorkflowHistory) -> str | None:
    """Why this code cannot go on from the history, or None if it can."""
    failure = (await replayer.replay_workflow(history, raise_on_replay_failure=False)).replay_failure
    if failure is None:
        return None
    # The SDK prints a whole Failure message, stack trace and all.
    text = str(failure)
    _, found, message = text.partition('message: "')
    return (message.partition('", source:')[0].replace('\\"', '"').replace("\\'", "'") if found else text)[:500]


@contextlib.contextmanager
def make_replayer(*interceptors: Interceptor) -> Iterator[Replayer]:
    """With the worker's workflows and converter. It needs no server, and performs no activity."""
    # Each failure is returned, so the SDK's own account of it would only be noise.
    sdk_log = logging.getLogger("temporalio")
    level = sdk_log.level
    sdk_log.setLevel(logging.CRITICAL)
    try:
        with ThreadPoolExecutor(1) as executor:
            yield Replayer(
                workflows=[*WORKFLOWS, *sweeps.WORKFLOWS],
                data_converter=DATA_CONVERTER,
                runtime=Runtime(telemetry=TelemetryConfig(logging=None)),
                workflow_task_executor=executor,
                # The default is a hash of every imported module, computed again for each history.
                build_id="replay",
                debug_mode=True,
                interceptors=interceptors,
            )
    finally:
        sdk_log.setLevel(level)
