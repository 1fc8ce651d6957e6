"""Brings documents of format 1 up to format 2. A worker does this before anything else, and it is safe to repeat.

Format 2 adds what is needed to ignore letter case in employees' ids, to find an instance at any of its steps,
to know which versions were rolled back, and to know which ended jobs owe no result. Documents of other kinds only
gained optional fields, and open as they are.
"""

import asyncio

import structlog

from adapters.mongo.catalog import Catalog
from adapters.mongo.connection import Document
from adapters.mongo.inbox import employee_of
from adapters.mongo.instances import Instances
from adapters.mongo.job_endings import JobEndings
from adapters.mongo.locks import Locks
from adapters.mongo.record import Record
from adapters.services import Services
from genjin.machine.interpreter import Machine
from genjin.routing import caseless_id, lock_name

log = structlog.get_logger()


async def migrate(services: Services) -> None:
    for workspace in await services.get(Catalog).workspaces_of_format_1():
        await _mark_rolled_back_versions(services.get(Catalog), workspace)
    await services.get(JobEndings).excuse_format_1()
    done = 0
    while records := await services.get(Instances).of_format_1():
        await asyncio.gather(*(_migrate_record(services, record) for record in records))
        done += len(records)
        log.info("migration.progress", records=done)


async def _mark_rolled_back_versions(catalog: Catalog, workspace: str) -> None:
    """Only a rollback can have left a version that was once live above the live one."""
    live = await catalog.of(workspace)
    for name, flow in live.flows.items():
        for stored in await catalog.versions(workspace, name):
            if stored["version"] > (flow.version or 0) and "replaced" in stored:
                await catalog.mark_version(workspace, name, stored["version"], rolledBack=True)
    await catalog.replace(workspace, live)


async def _migrate_record(services: Services, record: Record) -> None:
    values: Document = {}
    if record.kind == "flow" and record.trigger_json and (employee := employee_of(record.trigger)):
        values["employee"] = employee
    if record.kind == "flow" and record.open:
        values |= await _while_open(services, record)
    if caseless := caseless_id(record.workspace, record.flow, dict(record.key)):
        values |= {"caselessId": caseless, "caselessEntry": record.entry}
    if not await services.get(Instances).migrate(record.ref, values):
        # The same employee entered under two spellings. Both stay, and either bars another entry.
        await services.get(Instances).migrate(record.ref, values | {"caselessEntry": record.created_at})


async def _while_open(services: Services, record: Record) -> Document:
    definition = await services.get(Catalog).pinned(record)
    values: Document = {}
    if subscription := record.subscription(definition):
        values["listens"] = subscription.match_keys()
    if (state := record.state()) and (also_at := Machine(definition, state).steps_at()[1:]):
        values["alsoAt"] = also_at
    name, locks = lock_name(record.workspace, definition.flow, record.trigger), services.get(Locks)
    if name and name != record.lock and record.status == "running":
        lock = await locks.get(name)
        holder = await services.get(Instances).status(lock.holder) if lock else None
        is_free = not lock or lock.holder == record.ref or not holder or holder.status != "running"
        if is_free:
            await locks.take(record.model_copy(update={"lock": name}), lock)
        # Another worker may have taken it for this same record.
        if (taken := await locks.get(name)) and taken.holder == record.ref:
            values["lock"] = name
    return values
