"""Makes a queue message durable: as a job's row, an event in the inbox, or a dead letter."""

import secrets

from adapters import tracing
from adapters.clock import now_ms
from adapters.mongo.bell import Bell
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances, new_row
from adapters.sealing import Sealer
from adapters.services import Services
from genjin import limits
from genjin.crm.jobs import job_definition, job_trigger
from genjin.crm.messages import DEFAULT_WORKSPACE, Job, parse_message
from genjin.errors import InvalidInput
from genjin.events import read_id
from genjin.identity import entry_ref, instance_id
from genjin.jsondata import digest, parse_json, to_bytes

# MongoDB's documents hold 16 MiB, which is also the most that RabbitMQ delivers by default.
_KEPT_BYTES = 15 * limits.MIB


async def accept_message(services: Services, body: bytes, message_id: str | None) -> None:
    """Returns once it is journaled. A message with no id of its own is new, however familiar its body."""
    default_id = message_id or secrets.token_hex(12)
    if len(default_id.encode()) > limits.ID_BYTES:
        default_id = digest(default_id)
    try:
        await store_message(services, body, default_id)
    except InvalidInput as error:
        sealed = services.get(Sealer).seal(body[:_KEPT_BYTES])
        await services.get(DeadLetters).add(
            digest(default_id, body.hex()[:65536], length=20),
            _workspace_named(body),
            "message",
            str(error),
            messageId=default_id,
            body=sealed,
            bytes=len(body),
        )


async def store_message(services: Services, body: bytes, default_id: str) -> None:
    now, settings = now_ms(), services.settings
    parsed = parse_message(body, default_id=default_id, now=now, zone_of=lambda name: settings.workspace(name).zone)
    if not isinstance(parsed, Job):
        await services.get(Inbox).store(parsed[0], [parsed[1]])
        return
    trigger, instance = job_trigger(parsed, body, now), instance_id(parsed.workspace, parsed.type, parsed.id)
    zone = settings.workspace(parsed.workspace).timezone
    row = new_row(
        parsed.workspace, instance, entry_ref(instance), job_definition(trigger), trigger, lane="jobs", zone=zone
    )
    row["private"] = services.get(Sealer).seal(to_bytes(trigger.private))
    if await services.get(Instances).create(row | tracing.context_to_store()):
        services.get(Bell).ring("starts.jobs")
    else:
        await services.get(Instances).confirm_repeat(row["_id"])


def _workspace_named(body: bytes) -> str:
    """A bad message is shown to the workspace that it names, if it gets as far as naming one."""
    try:
        limits.require_within(len(body), limits.REQUEST_BYTES, "the message")
        return read_id(parse_json(body, "the message")["data"]["wsId"], "wsId") or DEFAULT_WORKSPACE
    except (InvalidInput, KeyError, TypeError):
        return DEFAULT_WORKSPACE
