import asyncio
import uuid
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import aio_pika
import pytest

from adapters.amqp.consumer import Consumer
from adapters.amqp.publisher import Publisher
from genjin.crm.messages import Outgoing
from genjin.errors import RetryableError
from tests.crm.harness import bench_with
from tests.support.waiting import eventually


class Cable:
    """A TCP relay to the broker. Cutting it is, to a client, what a broker's restart is."""

    def __init__(self, amqp_url):
        self._broker = urlsplit(amqp_url)
        self._ends = []
        self.plugged = True

    async def relay(self, reader, writer):
        if not self.plugged:
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection(self._broker.hostname, self._broker.port)
        self._ends += [writer, far_writer]
        await asyncio.gather(self._pipe(reader, far_writer), self._pipe(far_reader, writer))

    async def _pipe(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    def cut(self):
        self.plugged = False
        for end in self._ends:
            end.close()


class Rig:
    def __init__(self, services, channel, cable):
        self.services, self.channel, self.cable = services, channel, cable
        self.queue = services.settings.queue
        self.handled = []
        self.up = True

    async def declare(self, **arguments):
        await self.channel.declare_queue(self.queue, durable=True, arguments=arguments)

    async def send(self, *bodies, **properties):
        messages = [aio_pika.Message(body, **properties) for body in bodies]
        await asyncio.gather(*(self.channel.default_exchange.publish(message, self.queue) for message in messages))

    async def holds(self, count):
        declared = await (await self.channel.get_underlay_channel()).queue_declare(self.queue, passive=True)
        return declared.message_count == count

    async def handle(self, body, message_id):
        if not self.up:
            raise ConnectionError
        self.handled.append((body, message_id))

    async def ready(self):
        return self.up

    @asynccontextmanager
    async def consumer(self, handle=None):
        consumer, stop = Consumer(self.services, handle or self.handle, self.ready), asyncio.Event()
        running = asyncio.create_task(consumer.run(stop))
        try:
            yield consumer
        finally:
            stop.set()
            await running

    async def publish(self, message_id="m1"):
        await self.services.get(Publisher).publish(Outgoing(queue=self.queue, id=message_id, body=b"{}"))


@pytest.fixture
async def rig(amqp_url):
    cable = Cable(amqp_url)
    async with (
        await asyncio.start_server(cable.relay, "127.0.0.1", 0) as relay,
        await aio_pika.connect(amqp_url) as own,
    ):
        relayed = amqp_url.replace(f":{urlsplit(amqp_url).port}", f":{relay.sockets[0].getsockname()[1]}")
        async with bench_with(amqp_url=relayed, queue=uuid.uuid4().hex, crm={"prefetch": 5}) as bench:
            yield Rig(bench.services, await own.channel(), cable)
        cable.cut()


async def test_publishing_to_a_missing_queue_declares_it_and_loses_nothing(rig):
    await asyncio.gather(*(rig.publish(f"m{n}") for n in range(50)))
    queue = await rig.channel.declare_queue(rig.queue, durable=True)
    assert await rig.holds(50)
    assert (await queue.get()).delivery_mode == aio_pika.DeliveryMode.PERSISTENT


async def test_a_queue_that_refuses_a_message_is_a_retryable_error(rig):
    await rig.declare(**{"x-max-length": 1, "x-overflow": "reject-publish"})
    await rig.publish()
    with pytest.raises(RetryableError):
        await rig.publish("m2")


async def test_publishing_fails_while_the_broker_is_away_and_then_recovers(rig):
    await rig.publish()
    rig.cable.cut()
    for _ in range(2):
        with pytest.raises(RetryableError):
            await rig.publish("m2")
    rig.cable.plugged = True
    await rig.publish("m2")
    assert await rig.holds(2)


@pytest.mark.parametrize("kind", ["classic", "quorum"])
async def test_messages_start_in_order_and_a_clean_stop_repeats_none(rig, kind):
    async def slowly(body, message_id):
        await rig.handle(body, message_id)
        await asyncio.sleep(0.02)

    bodies = [b"%d" % n for n in range(60)]
    await rig.declare(**{"x-queue-type": kind})
    await rig.send(*bodies)
    for enough in (10, 60):
        async with rig.consumer(slowly):
            await eventually(lambda enough=enough: len(rig.handled) >= enough)
    assert [body for body, _ in rig.handled] == bodies
    await eventually(lambda: rig.holds(0))


async def test_an_outage_leaves_messages_in_the_queue_and_spends_one_delivery(rig):
    await rig.declare(**{"x-queue-type": "quorum", "x-delivery-limit": 1})
    async with rig.consumer() as consumer:
        await eventually(lambda: consumer.consuming)
        rig.up = False
        await rig.send(b"a", b"b")
        await eventually(lambda: not consumer.consuming)
        await eventually(lambda: rig.holds(2))
        await asyncio.sleep(0.6)
        rig.up = True
        await eventually(lambda: len(rig.handled) == 2)


async def test_a_message_that_keeps_failing_is_held_and_reported_while_others_pass(rig):
    tries = []

    async def handle(body, message_id):
        if body == b"stubborn":
            tries.append(message_id)
            if len(tries) < 3:
                raise RuntimeError
        await rig.handle(body, message_id)

    await rig.declare()
    await rig.send(b"stubborn", b"next")
    async with rig.consumer(handle) as consumer:
        await eventually(lambda: consumer.oldest_unsettled > 100)
        await eventually(lambda: len(rig.handled) == 2 and consumer.oldest_unsettled == 0)
    assert [body for body, _ in rig.handled] == [b"next", b"stubborn"]
    assert len(set(tries)) == 1


async def test_a_connection_lost_before_the_ack_is_survived_and_the_message_keeps_its_id(rig):
    async def cut_once(body, message_id):
        await rig.handle(body, message_id)
        if len(rig.handled) == 1:
            rig.cable.cut()
            await eventually(lambda: not consumer.consuming)

    await rig.declare()
    async with rig.consumer(cut_once) as consumer:
        await rig.send(b"a", message_id="m1")
        await eventually(lambda: rig.handled and not consumer.consuming)
        await asyncio.sleep(0.4)
        assert not consumer.consuming
        rig.cable.plugged = True
        await eventually(lambda: len(rig.handled) == 2)
    assert rig.handled == [(b"a", "m1")] * 2


async def test_a_deleted_queue_is_declared_and_consumed_again(rig):
    async with rig.consumer() as consumer:
        await eventually(lambda: consumer.consuming)
        await rig.channel.queue_delete(rig.queue)
        await eventually(lambda: not consumer.consuming)
        await eventually(lambda: consumer.consuming)
        await rig.send(b"a")
        await eventually(lambda: rig.handled)


async def test_a_channel_that_the_broker_closes_is_opened_again(rig):
    async def ack_twice(body, message_id):
        await rig.handle(body, message_id)
        if len(rig.handled) == 1:
            # An unknown delivery tag closes the channel with 406, as the consumer timeout does.
            await channels[-1].basic_ack(999)
            await eventually(lambda: not consumer.consuming)

    channels = []
    await rig.declare()
    async with rig.consumer(ack_twice) as consumer:
        settle = consumer._settle
        consumer._settle = lambda delivery, ended: channels.append(delivery.channel) or settle(delivery, ended)
        await rig.send(b"a")
        await eventually(lambda: len(rig.handled) == 2)
