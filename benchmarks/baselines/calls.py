"""The side effects, which the baselines share."""

import asyncio
import json
import os
import time
from dataclasses import dataclass
from typing import Any, Self

import aio_pika
import aiohttp

from cli.sandbox.company import CORP_ID, SECRET

SETUP_VARIABLE = "BASELINE_SETUP"


@dataclass(frozen=True, kw_only=True)
class Setup:
    store: str
    """Temporal's address, or PostgreSQL's URL."""
    amqp_url: str
    queue: str
    port: int
    sink_url: str

    @classmethod
    def given(cls) -> Self:
        return cls(**json.loads(os.environ[SETUP_VARIABLE]))


class Calls:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        # No limit on connections, so that no call waits for the pool.
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=30), raise_for_status=True
        )
        self._token, self._token_ends = "", 0.0
        self._fetching_token = asyncio.Lock()

    async def connect(self) -> None:
        connection = await aio_pika.connect_robust(self._setup.amqp_url)
        self._channel = await connection.channel(publisher_confirms=True)

    async def request(self, url: str) -> Any:
        async with self._http.get(url) as answer:
            return await answer.json()

    async def report(self, handler: dict[str, Any], result: Any) -> None:
        body = {"type": handler["event"], "data": handler["data"] | {"isError": False, "result": result}}
        message = aio_pika.Message(json.dumps(body).encode(), delivery_mode=aio_pika.DeliveryMode.PERSISTENT)
        await self._channel.default_exchange.publish(message, handler["queue"])

    async def welcome(self, code: str) -> bool:
        async with self._http.post(
            f"{self._setup.sink_url}/cgi-bin/externalcontact/send_welcome_msg",
            params={"access_token": await self._access_token()},
            json={"welcome_code": code, "text": {"content": "你好"}},
        ) as answer:
            return bool((await answer.json())["errcode"] == 0)

    async def _access_token(self) -> str:
        async with self._fetching_token:
            if time.monotonic() >= self._token_ends:
                given = await self.request(
                    f"{self._setup.sink_url}/cgi-bin/gettoken?corpid={CORP_ID}&corpsecret={SECRET}"
                )
                self._token, self._token_ends = given["access_token"], time.monotonic() + given["expires_in"] - 60
        return self._token
