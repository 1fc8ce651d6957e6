"""The way in from RabbitMQ. It needs MongoDB alone, so that a void is stored while Temporal is down."""

from opentelemetry.trace import SpanKind

from adapters import tracing
from adapters.amqp.consumer import Consumer
from adapters.mongo.connection import Mongo
from adapters.services import Services
from engine.operations.jobs import accept_message


def make_consumer(services: Services) -> Consumer:
    async def handle(body: bytes, message_id: str | None) -> None:
        with tracing.span("receive", SpanKind.CONSUMER, queue=services.settings.queue):
            await accept_message(services, body, message_id)

    async def ready() -> bool:
        await services.get(Mongo).require_writable()
        return True

    return Consumer(services, handle, ready)
