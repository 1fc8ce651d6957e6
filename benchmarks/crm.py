"""The CRM jobs whose size is not bounded by their message: large files, and the sweep.

Each runs from a queue message to its result, through a real worker and bridge. Memory is the rise of the worker's
resident size, sampled every 10 ms, over what it held after the same job with a small file.
"""

import asyncio
import hashlib
import random
import tempfile
import time
import uuid
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import psutil
from bson import ObjectId
from python_multipart import MultipartParser
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from adapters.mongo.connection import Mongo
from cli.stack.servers import Stack
from genjin.limits import FILE_BYTES, MIB
from tests.support.serving import serve
from tests.support.system import running
from tests.support.waiting import eventually

MOST_MEGABYTES = 50
MOST_SLOWDOWN = 1.5
"""Of the time per requisition, from the smallest sweep to the largest."""

_BLOCK = random.Random(0).randbytes(MIB)
_IMPORTANT_EVERY = 10


def require(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"failed: {what}")


async def _file(request: Request) -> Response:
    async def blocks() -> AsyncIterator[bytes]:
        for _ in range(request.path_params["mebibytes"]):
            yield _BLOCK

    return StreamingResponse(blocks(), media_type="application/octet-stream")


async def _hash_upload(request: Request) -> Response:
    received = hashlib.sha256()
    boundary = request.headers["content-type"].partition("boundary=")[2]
    parser = MultipartParser(boundary, {"on_part_data": lambda data, start, end: received.update(data[start:end])})
    async for chunk in request.stream():
        parser.write(chunk)
    return JSONResponse(received.hexdigest())


class Jobs:
    def __init__(self, system: Any, results: list[Any]) -> None:
        self.system, self._results = system, results
        self.database = system.services.get(Mongo).database

    async def run(self, kind: str, data: dict[str, Any]) -> tuple[Any, float]:
        """The job's result, and the seconds until it came."""
        job, began = uuid.uuid4().hex, time.perf_counter()
        await self.system.enqueue({"type": kind, "data": data | {"resultHandler": {"event": job, "queue": "results"}}})
        found = await eventually(lambda: [each["data"] for each in self._results if each["type"] == job], timeout=600)
        require(not found[0]["isError"], f"{kind}: {found[0].get('error')}")
        return found[0]["result"], time.perf_counter() - began

    async def watched(self, data: dict[str, Any]) -> tuple[Any, float, float]:
        """Also the rise in the worker's memory, in megabytes."""
        worker = psutil.Process(self.system.workers[0].pid)
        before = peak = worker.memory_info().rss
        job = asyncio.create_task(self.run("requestUrl", data))
        while not job.done():
            peak = max(peak, worker.memory_info().rss)
            await asyncio.sleep(0.01)
        return *job.result(), (peak - before) / 10**6

    async def restart_worker(self) -> None:
        self.system.workers[0].kill()
        await self.system.start(*self.system.workers)


async def files(jobs: Jobs) -> None:
    app = Starlette(routes=[Route("/file/{mebibytes:int}", _file), Route("/upload", _hash_upload, methods=["POST"])])
    mebibytes, expected = FILE_BYTES // MIB, hashlib.sha256()
    for _ in range(mebibytes):
        expected.update(_BLOCK)
    async with serve(app) as url:

        def download(size: int) -> dict[str, Any]:
            return {"url": f"{url}/file/{size}", "isFileResponse": True}

        def upload(kept: Any) -> dict[str, Any]:
            return {"url": f"{url}/upload", "method": "POST", "files": {"file": kept["attachId"]}}

        small, _ = await jobs.run("requestUrl", download(1))
        large, seconds, down = await jobs.watched(download(mebibytes))
        print(f"download of {mebibytes} MiB: {seconds:5.1f} s, worker memory +{down:.0f} MB", flush=True)
        # A new worker, or the upload could reuse memory that the download left behind.
        await jobs.restart_worker()
        await jobs.run("requestUrl", upload(small))
        uploaded, seconds, up = await jobs.watched(upload(large))
        print(f"upload of {mebibytes} MiB:   {seconds:5.1f} s, worker memory +{up:.0f} MB", flush=True)
    require(uploaded["body"] == expected.hexdigest(), "the upload differs from the download")
    require(max(down, up) < MOST_MEGABYTES, f"memory rose by over {MOST_MEGABYTES} MB")


async def _workspace_with(jobs: Jobs, due: int) -> dict[str, Any]:
    """The sweep's arguments for a new workspace. A fifth as many requisitions again are not due."""
    workspace, group, move_group, first, last = (ObjectId() for _ in range(5))
    await jobs.database["groups"].insert_many(
        {"_id": each, "_wsId": workspace, "stages": stages}
        for each, stages in ((group, [first, last]), (move_group, [ObjectId()]))
    )
    long_ago = datetime.now(UTC) - timedelta(days=40)
    await jobs.database["requisitions"].insert_many(
        {
            "_wsId": workspace,
            "title": f"requisition {number}",
            "groupId": group,
            "stageId": last if number < due else first,
            "stageEnteredAt": long_ago + timedelta(seconds=number),
            "isImportant": number % _IMPORTANT_EVERY == 0,
        }
        for number in range(due + due // 5)
    )
    return {"wsId": str(workspace), "moveGroupId": str(move_group), "every": None}


async def _swept(jobs: Jobs, sweep: dict[str, Any]) -> dict[str, int]:
    requisitions, workspace = jobs.database["requisitions"], {"_wsId": ObjectId(sweep["wsId"])}
    return {
        "archived": await requisitions.count_documents(workspace | {"inArchive": True}),
        "moved": await requisitions.count_documents(workspace | {"groupId": ObjectId(sweep["moveGroupId"])}),
    }


async def _require_right(jobs: Jobs, sweep: dict[str, Any], due: int, result: Any) -> None:
    moved = -(-due // _IMPORTANT_EVERY)
    expected, stored = {"archived": due - moved, "moved": moved}, await _swept(jobs, sweep)
    require(result == stored == expected, f"reported {result} and stored {stored}, not {expected}")


async def _work_done(jobs: Jobs) -> tuple[int, int]:
    """Collection scans and write operations on the requisitions so far, as MongoDB counts them."""
    stages: list[dict[str, Any]] = [{"$collStats": {"queryExecStats": {}, "latencyStats": {}}}]
    [stats] = await (await jobs.database["requisitions"].aggregate(stages)).to_list()
    return stats["queryExecStats"]["collectionScans"]["total"], stats["latencyStats"]["writes"]["ops"]


async def sweeps(jobs: Jobs, sizes: tuple[int, ...]) -> None:
    # The first sweep builds the indexes.
    await jobs.run("checkRequisitionsToArchive", await _workspace_with(jobs, 10))
    pace = []
    for due in sizes:
        sweep = await _workspace_with(jobs, due)
        before = await _work_done(jobs)
        result, seconds = await jobs.run("checkRequisitionsToArchive", sweep)
        scans, writes = (now - then for now, then in zip(await _work_done(jobs), before, strict=True))
        await _require_right(jobs, sweep, due, result)
        pace.append(seconds / due)
        print(
            f"sweep of {due:7,}: {seconds:5.1f} s, {pace[-1] * 10**6:.0f} µs each, "
            f"{writes} writes, {scans} collection scans",
            flush=True,
        )
        require(scans == 0 and writes <= due / 100, "the sweep did not use an index and bulk writes")
    require(pace[-1] / pace[0] <= MOST_SLOWDOWN, "the sweep's time grows faster than its size")


async def killed_sweep(jobs: Jobs, due: int) -> None:
    sweep = await _workspace_with(jobs, due)
    job = asyncio.create_task(jobs.run("checkRequisitionsToArchive", sweep))

    async def under_way() -> bool:
        return (await _swept(jobs, sweep))["moved"] > due / _IMPORTANT_EVERY / 4

    await eventually(under_way)
    jobs.system.workers[0].kill()
    done = sum((await _swept(jobs, sweep)).values())
    require(done < due, "the sweep ended before its worker was killed")
    await jobs.system.start(*jobs.system.workers)
    result, seconds = await job
    await _require_right(jobs, sweep, due, result)
    print(f"sweep of {due:7,}, worker killed after {done:,}: right counts after {seconds:.1f} s")


async def _measure(stack: Stack, folder: Path, sizes: tuple[int, ...]) -> None:
    async with running(stack, folder) as system:
        jobs = Jobs(system, await system.collect("results"))
        await files(jobs)
        await sweeps(jobs, sizes)
        await killed_sweep(jobs, sizes[-1])


def main(sizes: tuple[int, ...] = (10_000, 100_000)) -> None:
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder) / "stack", usual_ports=False) as stack:
        asyncio.run(_measure(stack, Path(folder), sizes))


if __name__ == "__main__":
    main()
