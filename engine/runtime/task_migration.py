"""In format 1 each workflow read its own task. This gives every unsettled task a document, so that it is watched."""

from activities.tasks.joining import adopt
from adapters.background import for_each
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger, LedgerEntry
from adapters.mongo.task_members import TaskMembers
from adapters.services import Services
from genjin.actions.wecom import SEND_TEXT
from genjin.errors import ActionError
from genjin.machine.outcomes import Accepted


async def adopt_tasks(services: Services) -> None:
    ledger = services.get(Ledger)

    async def adopt_entry(entry: LedgerEntry) -> None:
        record = await services.get(Instances).get(entry.ref)
        if record is None or record.trigger_json is None:
            return
        try:
            message = SEND_TEXT.read(ledger.arguments(entry), record.trigger.data)
        except ActionError:
            return  # It was claimed only to be refused.
        outcome = ledger.open(entry.outcome) if entry.outcome else None
        msgid = outcome.result["messageId"] if isinstance(outcome, Accepted) and outcome.outstanding else None
        if message.route(record.trigger.source) == "task":
            await adopt(services, entry, record, message, msgid)

    await for_each(await services.get(TaskMembers).without_a_task(SEND_TEXT.name), adopt_entry, at_once=20)
