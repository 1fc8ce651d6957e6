"""A character that a person typed does not block a request to the API."""

import json

import httpx
import pytest
from fastapi import FastAPI
from pydantic import BaseModel

from adapters.api_tokens import ApiTokens, Right
from bridge.api.access import api_router


class Note(BaseModel):
    text: str


@pytest.mark.parametrize("typed", [b"\x14", rb"\ud83d"])
async def test_a_route_is_given_the_body_with_the_character_replaced(crm, typed):
    app, router = FastAPI(), api_router("notes")
    app.state.services = crm.services

    @router.post("/notes")
    async def echo(note: Note):
        return note

    app.include_router(router)
    token = crm.services.get(ApiTokens).mint(workspace="default", subject="t", rights=Right, lifetime_ms=60_000)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://bridge.test") as client:
        answer = await client.post("/notes", content=b'{"text": "ok%b"}' % typed, headers=headers)
    assert json.loads(answer.content) == {"text": "ok\ufffd"}
