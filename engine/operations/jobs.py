"""Makes a queue message durable: as a job's record, an event in the inbox, or a dead letter."""

import secrets

import structlog

from adapters import tracing
from adapters.checkpoints import checkpoint
from adapters.clock import now_ms
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.notices import WorkNotices
from adapters.mongo.record import Record
from adapters.sealing import Sealer
from adapters.services import Services
from genjin import limits
from genjin.crm.jobs import job_definition, job_trigger
from genjin.crm.keys import MessageKeys
from genjin.crm.messages import Job, parse_message, workspace_named
from genjin.errors import InvalidInput
from genjin.identity import entry_ref, instance_id
from genjin.jsondata import digest, to_bytes

log = structlog.get_logger()

# MongoDB's documents hold 16 MiB, which is also the most that RabbitMQ delivers by default.
_KEPT_BYTES = 15 * limits.MIB


async def accept_message(services: Services, body: bytes, message_id: str | None) -> None:
    """Returns once the message is journaled. One that has no id counts as new, even if its body was seen before."""
    default_id = message_id or secrets.token_hex(12)
    if len(default_id.encode()) > limits.ID_BYTES:
        default_id = digest(default_id)
    try:
        await store_message(services, body, default_id)
    except InvalidInput as error:
        sealed = services.get(Sealer).seal(body[:_KEPT_BYTES])
        await services.get(DeadLetters).add(
            digest(default_id, body.hex()[:65536], length=20),
            workspace_named(body, services.settings.crm.message_keys),
            "message",
            str(error),
            messageId=default_id,
            body=sealed,
            bytes=len(body),
        )


async def store_message(services: Services, body: bytes, default_id: str, *, keys: MessageKeys | None = None) -> None:
    """`keys` says how the message is spelt, if that is not as the settings say."""
    now, settings = now_ms(), services.settings
    keys = keys or settings.crm.message_keys
    parsed = parse_message(
        body, default_id=default_id, now=now, zone_of=lambda name: settings.workspace(name).zone, keys=keys
    )
    if not isinstance(parsed, Job):
        await services.get(Inbox).store(parsed[0], [parsed[1]])
        return
    if parsed.unknown_keys:
        # The job fails only when it is due, which may be days away.
        first = keys.describe(parsed.unknown_keys[0])
        log.warning("job.unknown_key", workspace=parsed.workspace, type=parsed.type, id=parsed.id, key=first)
    trigger, instance = job_trigger(parsed, body, now), instance_id(parsed.workspace, parsed.type, parsed.id)
    zone = settings.workspace(parsed.workspace).timezone
    record = Record.new(
        parsed.workspace,
        instance,
        entry_ref(instance),
        job_definition(trigger),
        trigger,
        lane="jobs",
        zone=zone,
        now=now,
        private=services.get(Sealer).seal(to_bytes(trigger.private)),
        **tracing.context_to_store(),
    )
    if await services.get(Instances).create(record):
        checkpoint("job stored", record.flow)
        services.get(WorkNotices).announce("starts.jobs")
    else:
        await services.get(Instances).confirm_repeat(record.ref)
