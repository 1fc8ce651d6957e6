"""Writes what an action has changed in WeCom into the customer's record. WeCom does not call back for those changes."""

from collections.abc import Callable

from activities.action import Call
from adapters.mongo.customers import Customers
from adapters.mongo.inbox import customer_of
from genjin.customers.record import CustomerRecord


async def keep_in_record(call: Call, customer: str, change: Callable[[CustomerRecord], None]) -> None:
    def after_the_trigger(record: CustomerRecord) -> None:
        # An instance may get here before the router has written its trigger, which may have added the contact.
        if customer_of(call.trigger) == record.id:
            record.take_event(call.trigger)
        change(record)

    await call.services.get(Customers).change(call.workspace, customer, after_the_trigger)
