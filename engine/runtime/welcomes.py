"""Sends an entry's opening welcome ahead of its workflow, since the code lives 20 seconds.

It passes the same gate and ledger, under the key that the workflow will use, so the workflow finds it done.
"""

from activities.effects import Effects
from adapters.background import report
from adapters.mongo.connection import Document
from adapters.mongo.instances import trigger_of
from adapters.services import Services
from genjin.language.definition import Definition
from genjin.machine.opening import opening_welcome
from genjin.machine.outcomes import Accepted
from genjin.machine.payloads import Look
from genjin.machine.state import Cursor, Effect
from genjin.matching import Subscription


def welcome_due(row: Document, definition: Definition) -> Effect | None:
    if row["queue"] != "live" or "state" in row:
        return None
    return opening_welcome(definition, trigger_of(row), ref=row["_id"], zone=row["zone"])


async def send_ahead(services: Services, row: Document, definition: Definition, welcome: Effect) -> bool:
    """False if it was held, stopped or refused, which is for the workflow to deal with."""
    subscription = Subscription.of(row["workspace"], definition, trigger_of(row), row["_id"])
    look = Look(ref=row["_id"], revision=0, subscription=subscription, cursor=Cursor())
    try:
        outcome, _ = await services.get(Effects).perform(welcome, look, row)
    except Exception as error:
        report("welcome.failed", error, instance=row["id"])
        return False
    return isinstance(outcome, Accepted)
