"""What `genjin doctor` asks of MongoDB, Temporal and RabbitMQ. A check returns what it saw, or raises."""

from aio_pika.abc import AbstractConnection
from aio_pika.exceptions import AMQPChannelError, ChannelNotFoundEntity, ChannelPreconditionFailed
from yarl import URL

from adapters.amqp import broker
from adapters.clock import skew_ms
from adapters.mongo.connection import Mongo
from adapters.mongo.deployment import Deployment
from adapters.mongo.instance_search import InstanceSearch
from adapters.services import Services
from adapters.temporal import Temporal
from engine.runtime.binding import BindingCheck
from genjin.durations import SECOND
from genjin.errors import Conflict, GenjinError, Unavailable
from workflows.display import SEARCH_ATTRIBUTES

_TOLERATED_SKEW = 2 * SECOND


class Caution(GenjinError):
    """genjin works, but less well than it could."""


async def mongo(services: Services) -> str:
    # A ping needs no login, so it would pass with the wrong rights.
    await services.get(Mongo).require_writable()
    return f"database {services.get(Mongo).database.name}"


async def clock(services: Services) -> str:
    await services.get(Mongo).connect()
    if abs(skew := skew_ms()) < _TOLERATED_SKEW:
        return f"this host is within {_TOLERATED_SKEW // SECOND} s of MongoDB"
    raise Caution(
        f"this host is {abs(skew) / SECOND:.0f} s {'ahead of' if skew > 0 else 'behind'} MongoDB. "
        "genjin goes by MongoDB's clock, so make sure that it is the right one"
    )


async def temporal(services: Services) -> str:
    server = services.get(Temporal)
    namespace = await server.namespace()
    # A missing search attribute is no fault, since the first worker adds it. One of the wrong type is.
    if not await server.missing_search_attributes(SEARCH_ATTRIBUTES):
        await server.require_searchable(SEARCH_ATTRIBUTES)
    lacks = []
    if not namespace.starts_eagerly:
        lacks.append("eager start is off (on by default from 1.29), so each start is slower")
    if not namespace.reports_problems:
        lacks.append("it does not report failing workflow tasks (that needs 1.30)")
    if lacks:
        raise Caution(f"namespace {namespace.name}: {'; '.join(lacks)}")
    return f"namespace {namespace.name}"


async def mongo_and_temporal(services: Services) -> str:
    """They belong together, and no instance is stuck."""
    namespace = await services.get(BindingCheck).verify()
    problems = await services.get(InstanceSearch).problems()
    if without_workflow := problems.get("lost", 0) + problems.get("behind", 0):
        raise Conflict(f"{without_workflow} live instances have no workflow: run `genjin recover`")
    if problems:
        raise Conflict(f"{problems['failing']} instances fail at the same place every time: see `genjin list --stuck`")
    if await services.get(Deployment).binding() is None:
        return f"the first worker will bind the database to the namespace {namespace.name}"
    return f"the database belongs to the namespace {namespace.name}"


async def rabbit(services: Services) -> str:
    url, queue = broker.broker_url(services.settings), services.settings.queue
    try:
        connection = await broker.connect(url, "doctor")
    except broker.BROKER_TROUBLE:
        raise Unavailable("RabbitMQ does not answer, or refused the login: check amqp_url") from None
    try:
        is_replicated = await is_quorum_queue(connection, queue)
    except ChannelNotFoundEntity:
        return f"logged in; a bridge will declare the queue {queue}, with the vhost's default type"
    except AMQPChannelError:
        raise Conflict(f"this user may not inspect the queue {queue}: give it `configure` and `read` on it") from None
    finally:
        await broker.disconnect(connection)
    if is_replicated is False and not _is_on_this_host(url):
        raise Caution(f"{queue} is a classic queue, which is lost with its node: in a cluster, make it a quorum queue")
    return f"logged in; the queue {queue} is there"


async def is_quorum_queue(connection: AbstractConnection, name: str) -> bool | None:
    """AMQP reveals a queue's type only by refusing to declare it as another type. None means that it is not known."""
    async with connection.channel(publisher_confirms=False) as channel:
        await channel.declare_queue(name, passive=True)
    try:
        async with connection.channel(publisher_confirms=False) as channel:
            await channel.declare_queue(name, durable=True, arguments={"x-queue-type": "quorum"})
    except ChannelPreconditionFailed as error:
        return False if "x-queue-type" in str(error) else None
    except AMQPChannelError:
        return None
    return True


def _is_on_this_host(url: str) -> bool:
    return URL(url).host in ("localhost", "127.0.0.1", "::1")
