"""Takes messages from the CRM's queue, and acks each only once it is durable elsewhere."""

import asyncio
import random
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog
from aio_pika.abc import AbstractConnection
from aiormq.abc import DeliveredMessage
from opentelemetry.trace import SpanKind

from adapters import tracing
from adapters.amqp.broker import BROKER_TROUBLE, PATIENCE, broker_url, connect, disconnect, ensure_queue
from adapters.clock import monotonic_ms, timeout
from adapters.services import Services
from genjin.durations import SECOND

log = structlog.get_logger()

_FIRST_PAUSE = 250
_LONGEST_PAUSE = 5 * SECOND


class Consumer:
    """`handle(body, message_id)` returns once the message is durable; `ready()` says whether it could be."""

    def __init__(
        self,
        services: Services,
        handle: Callable[[bytes, str | None], Awaitable[None]],
        ready: Callable[[], Awaitable[bool]],
    ) -> None:
        self._url = broker_url(services.settings)
        self._queue = services.settings.queue
        self._prefetch = services.settings.crm.prefetch
        self._handle = handle
        self._ready = ready
        self._subscription_ended: asyncio.Event | None = None
        self._unsettled: dict[asyncio.Task[None], int] = {}

    @property
    def consuming(self) -> bool:
        return self._subscription_ended is not None and not self._subscription_ended.is_set()

    @property
    def oldest_unsettled(self) -> int:
        now = monotonic_ms()
        return now - next(iter(self._unsettled.values()), now)

    async def run(self, stop: asyncio.Event) -> None:
        pause = _FIRST_PAUSE
        while not stop.is_set():
            try:
                if await self._is_ready():
                    connection = await connect(self._url, "consumer")
                    try:
                        await self._consume(connection, stop)
                    finally:
                        # Whatever was not acked goes back to the queue, in its old place.
                        await disconnect(connection)
                    pause = _FIRST_PAUSE
            except BROKER_TROUBLE as error:
                log.warning("consumer.broker_unavailable", queue=self._queue, error=type(error).__name__)
            pause = await _back_off(pause, stop)

    async def _consume(self, connection: AbstractConnection, stop: asyncio.Event) -> None:
        ended = asyncio.Event()

        async def take(delivery: DeliveredMessage) -> None:
            # A task of our own, since the library cancels its tasks when the channel closes.
            task = asyncio.create_task(self._settle(delivery, ended))
            self._unsettled[task] = monotonic_ms()
            task.add_done_callback(self._unsettled.pop)

        try:
            async with asyncio.timeout(PATIENCE / SECOND):
                await ensure_queue(connection, self._queue)
                channel = await connection.channel(publisher_confirms=False)
                # aio-pika's own message class raises on odd properties, and would leave such a delivery unsettled.
                raw = await channel.get_underlay_channel()
                raw.closing.add_done_callback(lambda _: ended.set())
                raw.on_consumer_cancel_callbacks.add(lambda _: ended.set())
                await raw.basic_qos(prefetch_count=self._prefetch)
                await raw.basic_consume(self._queue, take, consumer_tag="genjin")
            self._subscription_ended = ended
            log.info("consumer.subscribed", queue=self._queue)
            await _either(stop, ended)
            ended.set()
            with suppress(*BROKER_TROUBLE):
                await raw.basic_cancel("genjin", timeout=PATIENCE / SECOND)
            while self._unsettled:
                await asyncio.wait(list(self._unsettled))
            with suppress(*BROKER_TROUBLE):
                # An ack has no reply. This round trip to the queue shows that the acks before it have arrived.
                await raw.queue_declare(self._queue, passive=True, timeout=PATIENCE / SECOND)
            log.info("consumer.unsubscribed", queue=self._queue)
        finally:
            ended.set()
            for task in list(self._unsettled):
                task.cancel()

    async def _settle(self, delivery: DeliveredMessage, ended: asyncio.Event) -> None:
        # One id for every try at this delivery, so that a try which half succeeded is not run twice.
        message_id = delivery.header.properties.message_id or uuid.uuid4().hex
        pause = _FIRST_PAUSE
        while True:
            try:
                with tracing.span("receive", SpanKind.CONSUMER, _traceparent(delivery), queue=self._queue):
                    await self._handle(delivery.body, message_id)
                break
            except Exception as error:
                log.warning("consumer.message_not_stored", queue=self._queue, error=type(error).__name__)
            # A quorum queue drops a message that came back 20 times. So it goes back once for an outage,
            # and stays with this consumer for any other failure.
            if not ended.is_set() and not await self._is_ready():
                ended.set()
            pause = await _back_off(pause, ended)
            if ended.is_set():
                return
        try:
            assert delivery.delivery_tag is not None
            await delivery.channel.basic_ack(delivery.delivery_tag)
        except BROKER_TROUBLE as error:
            log.warning("consumer.ack_lost", queue=self._queue, error=type(error).__name__)
            ended.set()

    async def _is_ready(self) -> bool:
        try:
            return await self._ready()
        except Exception as error:
            log.warning("consumer.not_ready", error=type(error).__name__)
            return False


def _traceparent(delivery: DeliveredMessage) -> str | None:
    """Some clients, such as .NET's, write a header's text as bytes."""
    given = (delivery.header.properties.headers or {}).get("traceparent")
    if isinstance(given, bytes | bytearray):
        return given.decode("latin-1")
    return given if isinstance(given, str) else None


async def _back_off(pause: int, interrupt: asyncio.Event) -> int:
    """Sleep unless interrupted, and return the next pause."""
    with suppress(TimeoutError):
        async with timeout(pause * random.uniform(0.5, 1)):
            await interrupt.wait()
    return min(2 * pause, _LONGEST_PAUSE)


async def _either(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
