"""The way in from RabbitMQ. It needs MongoDB alone, so that a void is stored while Temporal is down."""

from functools import partial

from adapters.amqp.consumer import Consumer
from adapters.mongo.connection import Mongo
from adapters.services import Services
from engine.operations.jobs import accept_message


def make_consumer(services: Services) -> Consumer:
    async def ready() -> bool:
        await services.get(Mongo).require_writable()
        return True

    return Consumer(services, partial(accept_message, services), ready)
