"""The way in from RabbitMQ."""

from opentelemetry.trace import SpanKind

from adapters import tracing
from adapters.amqp.consumer import Consumer
from adapters.mongo.connection import Mongo
from adapters.services import Services
from adapters.temporal import Temporal
from engine.operations.jobs import accept_message


def make_consumer(services: Services) -> Consumer:
    temporal, mongo = services.get(Temporal), services.get(Mongo)

    async def handle(body: bytes, message_id: str | None) -> None:
        # While nothing could run it, a message stays in the queue, where its producer can see it waiting.
        await temporal.ping()
        with tracing.span("receive", SpanKind.CONSUMER, queue=services.settings.queue):
            await accept_message(services, body, message_id)

    async def ready() -> bool:
        await mongo.ping()
        await temporal.ping()
        return True

    return Consumer(services, handle, ready)
