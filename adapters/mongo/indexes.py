"""Makes every index. Some enforce uniqueness, so no process does any work before this has run."""

import asyncio

from adapters.mongo.audit import Audit
from adapters.mongo.caps import Caps
from adapters.mongo.catalog import Catalog
from adapters.mongo.connection import Mongo, long_operation
from adapters.mongo.console_sessions import ConsoleSessions
from adapters.mongo.console_work import ConsoleWork
from adapters.mongo.customers import Customers
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.drafts import Drafts
from adapters.mongo.goals import Goals
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from adapters.mongo.locks import Locks
from adapters.mongo.messages import Messages
from adapters.mongo.tasks import Tasks
from adapters.mongo.verdicts import Verdicts
from adapters.services import Services


async def make_indexes(services: Services) -> None:
    instances = services.get(Instances)
    stores = (
        services.get(Customers),
        services.get(Goals),
        services.get(Inbox),
        instances,
        services.get(Ledger),
        services.get(Verdicts),
        services.get(Caps),
        services.get(Messages),
        services.get(Tasks),
        services.get(Locks),
        services.get(Catalog),
        services.get(DeadLetters),
        services.get(Audit),
        services.get(Drafts),
        services.get(ConsoleSessions),
        services.get(ConsoleWork),
    )
    # An outage is noticed at once here, and not only after a long operation's deadline.
    await services.get(Mongo).connect()
    with long_operation():
        await asyncio.gather(
            instances.traces.create_indexes(list(instances.TRACE_INDEXES)),
            *(store.collection.create_indexes(list(store.INDEXES)) for store in stores),
        )
