"""DBOS: a workflow per event and a step per call. It is a library, so this is one process."""

from typing import Any

import uvloop
from dbos import DBOS, SetWorkflowID

from benchmarks.baselines.calls import Calls, Setup
from benchmarks.baselines.front import serve_front


async def serve(setup: Setup) -> None:
    calls = Calls(setup)
    await calls.connect()
    DBOS(config={"name": "baseline", "system_database_url": setup.store})

    @DBOS.step(retries_allowed=True)
    async def request(url: str) -> Any:
        return await calls.request(url)

    @DBOS.step(retries_allowed=True)
    async def report(handler: dict[str, Any], result: Any) -> None:
        await calls.report(handler, result)

    @DBOS.workflow()
    async def job(data: Any) -> None:
        await report(data["resultHandler"], await request(data["url"]))

    @DBOS.workflow()
    async def flow(urls: Any) -> None:
        for url in urls:
            await request(url)

    async def start(kind: str, id: str, argument: Any) -> None:
        with SetWorkflowID(id):
            await DBOS.start_workflow_async({"Job": job, "Flow": flow}[kind], argument)

    DBOS.launch()
    await serve_front(setup, start)


if __name__ == "__main__":
    uvloop.run(serve(Setup.given()))
