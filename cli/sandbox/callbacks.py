"""Callbacks as WeCom sends them: XML, encrypted, signed, and tried four times."""

import asyncio
import secrets
from typing import Any
from xml.sax.saxutils import escape

import httpx

from adapters.clock import now_ms
from adapters.wecom.crypto import cipher_for
from adapters.wecom.wire import Connections
from cli.sandbox.company import AES_KEY, AGENT_ID, TOKEN
from genjin.errors import ActionError
from genjin.jsondata import JsonObject

_PAUSES = (0, 0.5, 1, 2)
_ANSWER_WITHIN_SECONDS = 5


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


def sealed(corp_id: str, fields: JsonObject) -> tuple[dict[str, str], bytes]:
    """A callback's query and body."""
    cipher = cipher_for(TOKEN, AES_KEY, corp_id)
    encrypted = cipher.encrypt(xml("xml", fields).encode())
    timestamp, nonce = str(now_ms() // 1000), secrets.token_hex(5)
    query = {"msg_signature": cipher.sign(timestamp, nonce, encrypted), "timestamp": timestamp, "nonce": nonce}
    return query, xml("xml", {"ToUserName": corp_id, "Encrypt": encrypted, "AgentID": str(AGENT_ID)}).encode()


async def deliver(connections: Connections, url: str, corp_id: str, fields: JsonObject) -> int:
    """The answer's status, or 0 if none came. As in WeCom's newer pages, no answer is what earns a retry."""
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        query, body = sealed(corp_id, fields)
        request = httpx.Request("POST", url, params=query, content=body, headers={"Content-Type": "text/xml"})
        try:
            return (await connections.exchange(request, _ANSWER_WITHIN_SECONDS, "the bridge"))[0]
        except ActionError:
            continue
    return 0
