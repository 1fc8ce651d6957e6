"""Reads a request's body, and stops as soon as it is past the limit."""

from starlette.requests import Request

from genjin import limits


async def read_body(request: Request) -> bytes:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal():
        limits.require_within(int(declared), limits.REQUEST_BYTES, "the request")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        limits.require_within(len(body), limits.REQUEST_BYTES, "the request")
    return bytes(body)
