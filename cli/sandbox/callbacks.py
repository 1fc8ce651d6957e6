"""Callbacks as WeCom sends them: XML, encrypted, signed, and tried four times."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any
from xml.sax.saxutils import escape

import aiohttp
import stamina

from adapters.clock import now_ms, timeout
from adapters.wecom.crypto import cipher_for
from cli.sandbox.company import ADDRESS_BOOK_AES_KEY, ADDRESS_BOOK_TOKEN, AES_KEY, AGENT_ID, TOKEN
from genjin.durations import SECOND
from genjin.jsondata import JsonObject

_ANSWER_WITHIN = 5 * SECOND
# Shorter than the bridge's, so that a callback never meets a connection that is being closed.
_KEEP_ALIVE = 3 * SECOND
_NO_ANSWER = (aiohttp.ClientError, TimeoutError)


def xml(name: str, value: Any) -> str:
    if isinstance(value, list):
        return "".join(xml(name, item) for item in value)
    if isinstance(value, dict):
        inside = "".join(xml(child, item) for child, item in value.items() if item is not None)
    elif isinstance(value, str) and "]]>" not in value:
        inside = f"<![CDATA[{value}]]>"
    else:
        inside = escape(str(value))
    return f"<{name}>{inside}</{name}>"


def sealed(corp_id: str, fields: JsonObject, from_the_app: bool = True) -> tuple[dict[str, str], bytes]:
    """A callback's query and body. The other sender is the address-book tool, which has its own keys."""
    cipher = cipher_for(*((TOKEN, AES_KEY) if from_the_app else (ADDRESS_BOOK_TOKEN, ADDRESS_BOOK_AES_KEY)), corp_id)
    encrypted = cipher.encrypt(xml("xml", fields).encode())
    timestamp, nonce = str(now_ms() // SECOND), secrets.token_hex(5)
    query = {"msg_signature": cipher.sign(timestamp, nonce, encrypted), "timestamp": timestamp, "nonce": nonce}
    envelope = {"ToUserName": corp_id, "Encrypt": encrypted, "AgentID": str(AGENT_ID) if from_the_app else None}
    return query, xml("xml", envelope).encode()


class CallbackSender:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        # A test may add thousands of customers at once. The time for an answer starts when its request does.
        self._slots = asyncio.Semaphore(32)

    async def deliver(self, url: str, corp_id: str, fields: JsonObject, from_the_app: bool) -> int:
        """The answer's status, or 0 if none came. As WeCom's newer pages say, only a missing answer is retried."""
        with suppress(*_NO_ANSWER):
            async for attempt in stamina.retry_context(on=_NO_ANSWER, attempts=4, wait_initial=0.5, wait_jitter=0):
                with attempt:
                    return await self._post(url, corp_id, fields, from_the_app)
        return 0

    async def _post(self, url: str, corp_id: str, fields: JsonObject, from_the_app: bool) -> int:
        if self._session is None:
            connector = aiohttp.TCPConnector(keepalive_timeout=_KEEP_ALIVE / SECOND)
            self._session = aiohttp.ClientSession(connector=connector, headers={"Content-Type": "text/xml"})
        query, body = sealed(corp_id, fields, from_the_app)
        async with self._slots, timeout(_ANSWER_WITHIN), self._session.post(url, params=query, data=body) as answer:
            await answer.read()
            return answer.status

    async def close(self) -> None:
        if self._session:
            await self._session.close()
