"""Calls a sandbox's API in this process, with no server and none of genjin's client."""

from contextlib import asynccontextmanager

import httpx

from cli.sandbox.app import Sandbox
from cli.sandbox.company import CORP_ID, SECRET


class Direct:
    def __init__(self, sandbox, http):
        self.sandbox, self.http = sandbox, http

    async def call(self, path, **body):
        """It fetches a token each time, since tests move the sandbox's clock."""
        issued = await self.http.get("/cgi-bin/gettoken", params={"corpid": CORP_ID, "corpsecret": SECRET})
        query = {"access_token": issued.json()["access_token"]}
        return (await self.http.post(f"/cgi-bin/{path}", params=query, json=body)).json()

    async def contact(self, name, **body):
        return await self.call(f"externalcontact/{name}", **body)

    async def pages(self, name, items, **body):
        pages = [await self.contact(name, **body)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(await self.contact(name, **body, cursor=cursor))
        return [page[items] for page in pages]


@asynccontextmanager
async def direct(**options):
    sandbox = Sandbox(**options)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(sandbox), base_url="http://127.0.0.1") as http:
        yield Direct(sandbox, http)
    await sandbox.close()
