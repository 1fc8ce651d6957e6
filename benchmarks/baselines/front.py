"""A baseline's ways in, on the web server and callback reader that genjin's bridge uses.

A request is answered, and a message acked, once `start` has returned.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

import aio_pika
from aio_pika.abc import AbstractIncomingMessage
from fastapi import FastAPI, Request, Response

from adapters.crm.settings import CrmSettings
from adapters.wecom.callbacks import read_callback
from adapters.wecom.events import WELCOME_CODE
from adapters.wecom.settings import WeComSettings
from benchmarks.baselines.calls import Setup
from cli.sandbox.company import app_settings
from cli.stack.ports import LOOPBACK
from workers.http import listen, serve_http

READY = "baseline.ready"

Start = Callable[[str, str, Any], Awaitable[None]]
"""Starts a workflow durably, given its type, id and argument."""


async def serve_front(setup: Setup, start: Start) -> None:
    app, wecom = FastAPI(), WeComSettings.model_validate(app_settings(setup.sink_url))

    async def take_event(request: Request) -> Response:
        event = await request.json()
        urls = [f"{setup.sink_url}/call/{event['data']['customerId']}/{step}" for step in range(3)]
        await start("Flow", event["id"], urls)
        return Response(status_code=202)

    async def take_callback(request: Request) -> Response:
        for event in read_callback(wecom, request.query_params, await request.body()):
            await start("Welcome", event.id, event.private[WELCOME_CODE])
        return Response()

    async def take_job(message: AbstractIncomingMessage) -> None:
        async with message.process(requeue=True):
            await start("Job", str(message.message_id), json.loads(message.body)["data"])

    app.add_route("/v1/events", take_event, methods=["POST"])
    app.add_route("/wecom/default", take_callback, methods=["POST"])
    async with await aio_pika.connect_robust(setup.amqp_url) as connection:
        channel = await connection.channel()
        await channel.set_qos(prefetch_count=CrmSettings().prefetch)
        await (await channel.declare_queue(setup.queue, durable=True)).consume(take_job)
        listener = listen(LOOPBACK, setup.port)
        print(READY, flush=True)
        await serve_http(app, listener, asyncio.Event())
