"""Publishing that returns only once the broker has the message in a queue."""

import asyncio
from dataclasses import replace

from aio_pika import DeliveryMode, Message
from aio_pika.abc import AbstractChannel, AbstractConnection
from aio_pika.exceptions import PublishError

from adapters import tracing, trial
from adapters.amqp.broker import BROKER_TROUBLE, PATIENCE, broker_url, connect, disconnect, ensure_queue
from adapters.services import Service, Services
from genjin.crm.messages import Outgoing
from genjin.durations import SECOND
from genjin.errors import RetryableError


class Publisher(Service):
    def __init__(self, services: Services) -> None:
        self._url = broker_url(services.settings)
        self._is_trial = trial.is_trial(services.settings)
        self._open: tuple[AbstractConnection, AbstractChannel] | None = None
        self._setting_up = asyncio.Lock()

    async def publish(self, message: Outgoing) -> None:
        if self._is_trial:
            message = replace(message, queue=trial.trial_queue(message.queue))
        try:
            async with asyncio.timeout(PATIENCE / SECOND):
                connection, channel = await self._connected()
                try:
                    await _send(channel, message)
                except PublishError:
                    # The broker handed it back, because there is no such queue.
                    async with self._setting_up:
                        await ensure_queue(connection, message.queue)
                    await _send(channel, message)
        except BROKER_TROUBLE as error:
            raise RetryableError(
                "broker_unavailable", f"RabbitMQ did not confirm a message for {message.queue} ({type(error).__name__})"
            ) from None

    async def _connected(self) -> tuple[AbstractConnection, AbstractChannel]:
        async with self._setting_up:
            if self._open is None or self._open[1].is_closed:
                await self.close()
                connection = await connect(self._url, "publisher")
                try:
                    self._open = connection, await connection.channel(on_return_raises=True)
                except BaseException:
                    await disconnect(connection)
                    raise
            return self._open

    async def close(self) -> None:
        was_open, self._open = self._open, None
        if was_open:
            await disconnect(was_open[0])


async def _send(channel: AbstractChannel, message: Outgoing) -> None:
    persistent = Message(
        message.body,
        headers={**tracing.context_to_store()},
        message_id=message.id,
        content_type="application/json",
        delivery_mode=DeliveryMode.PERSISTENT,
    )
    await channel.default_exchange.publish(persistent, message.queue)
