"""What the consumer and the publisher share."""

import asyncio
from contextlib import suppress

import aio_pika
from aio_pika.abc import AbstractConnection
from aio_pika.exceptions import AMQPError, ChannelInvalidStateError, ChannelNotFoundEntity

from adapters.settings import Settings
from genjin.durations import SECOND
from genjin.errors import InvalidInput

BROKER_TROUBLE = (AMQPError, ChannelInvalidStateError, OSError, TimeoutError)
PATIENCE = 10 * SECOND


def broker_url(settings: Settings) -> str:
    url = settings.required("amqp_url")
    if not url.startswith(("amqp://", "amqps://")):
        raise InvalidInput("amqp_url is not a RabbitMQ address such as amqp://user:password@host:5672/")
    return url


async def connect(url: str, purpose: str) -> AbstractConnection:
    """A plain connection: its owner makes a new one, and so knows at every moment whether it is subscribed."""
    return await aio_pika.connect(
        url, timeout=PATIENCE / SECOND, client_properties={"connection_name": f"genjin {purpose}"}
    )


async def disconnect(connection: AbstractConnection) -> None:
    with suppress(*BROKER_TROUBLE):
        async with asyncio.timeout(PATIENCE / SECOND):
            await connection.close()


async def ensure_queue(connection: AbstractConnection, name: str) -> None:
    """Declaring a queue that exists with other arguments is an error, so ask first. A "no" closes the channel."""
    try:
        async with connection.channel(publisher_confirms=False) as channel:
            await channel.declare_queue(name, passive=True)
    except ChannelNotFoundEntity:
        async with connection.channel(publisher_confirms=False) as channel:
            await channel.declare_queue(name, durable=True)
