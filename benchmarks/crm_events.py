"""Each CRM event, with a small message and a large one: from the queue to its result, alone and in a batch."""

import asyncio
import json
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bson import ObjectId
from starlette.responses import Response

from benchmarks.cpu import Meter
from benchmarks.load import require
from cli.output import print_table
from cli.stack.servers import Stack
from genjin.limits import KIB
from tests.crm.harness import WS, Bench, Board
from tests.support.oauth import OAuthServer
from tests.support.system import running
from tests.support.targets import target

_ALONE = 10
_SMALL_BATCH, _LARGE_BATCH = 200, 40
_MANY = 1000
"""Links or employees: the most that a message may have."""

Case = tuple[str, str, int, Callable[[], dict[str, Any]]]
"""An event, its size in words, how many make a batch, and what makes one's data."""


def _records(size: int) -> list[dict[str, Any]]:
    record = {"id": 1, "name": "张三", "tags": ["expo", "vip"], "note": "x" * 40}
    return [record | {"id": n} for n in range(size // len(json.dumps(record)))]


async def _cases(crm: Bench, hook: Any) -> list[Case]:
    google, large = OAuthServer(hook), _records(200 * KIB)
    hook.answer("/large", Response(json.dumps(_records(1024 * KIB)), media_type="application/json"))
    deals = [str(await crm.insert("deals")) for _ in range(_MANY)]
    await crm.insert("ws_object_tokens", token="t1", model="deal", objectId=ObjectId(deals[0]))
    board, unused = await Board.create(crm), iter(deals)
    posted, authorized = {"method": "POST", "params": {"records": large}}, {"credentials": google.key_file()}
    described = {
        "markdownFields": {"text": "**要点** [link](https://example.com)\n\n" * 2000},
        "links": [{"model": "deal", "id": deal} for deal in deals],
    }

    def joining(many: int) -> dict[str, Any]:
        return {"model": "deal", "objectId": next(unused), "employeeIds": [str(ObjectId()) for _ in range(many)]}

    return [
        ("requestUrl", "small", _SMALL_BATCH, lambda: {"url": hook.url}),
        ("requestUrl", "200 KiB out, 1 MiB back", _LARGE_BATCH, lambda: {"url": f"{hook.url}/large"} | posted),
        ("authorizedRequestUrl", "small", _SMALL_BATCH, lambda: {"url": google.api_url} | authorized),
        ("authorizedRequestUrl", "200 KiB out", _LARGE_BATCH, lambda: {"url": google.api_url} | authorized | posted),
        ("createObject", "small", _SMALL_BATCH, lambda: {"model": "lead", "fields": {"title": "张三"}}),
        ("createObject", "1,000 links, 80 KiB of Markdown", _LARGE_BATCH, lambda: {"model": "lead"} | described),
        ("addParticipant", "small", _SMALL_BATCH, lambda: joining(1)),
        ("addParticipant", "1,000 employees", _LARGE_BATCH, lambda: joining(_MANY)),
        ("dialogHook", "small", _SMALL_BATCH, lambda: {"token": "t1", "payload": {"text": "你好"}}),
        ("dialogHook", "200 KiB", _LARGE_BATCH, lambda: {"token": "t1", "payload": {"records": large}}),
        (
            "checkRequisitionsToArchive",
            "nothing due",
            _SMALL_BATCH,
            lambda: {"moveGroupId": str(board.move_group), "every": None},
        ),
    ]


class _Producer:
    def __init__(self, system: Any) -> None:
        self._system = system
        self._waiting: dict[str, asyncio.Future[Any]] = {}

    async def listen(self) -> None:
        async def take(message: Any) -> None:
            result = json.loads(message.body)
            self._waiting.pop(result["type"]).set_result(result["data"])

        await (await (await self._system.channel()).declare_queue("results", durable=True)).consume(take, no_ack=True)

    async def seconds_for(self, kind: str, batch: list[dict[str, Any]]) -> float:
        jobs = {uuid.uuid4().hex: data for data in batch}
        messages = [
            json.dumps({"type": kind, "data": data | {"wsId": WS, "resultHandler": {"event": job, "queue": "results"}}})
            for job, data in jobs.items()
        ]
        results = [self._waiting.setdefault(job, asyncio.get_running_loop().create_future()) for job in jobs]
        began = time.perf_counter()
        await asyncio.gather(*(self._system.enqueue(message.encode()) for message in messages))
        for result in await asyncio.wait_for(asyncio.gather(*results), 600):
            require(not result["isError"], f"{kind}: {result.get('error')}")
        return time.perf_counter() - began


async def _measure(stack: Stack, folder: Path) -> None:
    rows = []
    async with target() as hook, running(stack, folder) as system:
        await (producer := _Producer(system)).listen()
        for kind, size, many, data in await _cases(Bench(system.services), hook):
            alone = [await producer.seconds_for(kind, [data()]) for _ in range(_ALONE)]
            batch = [data() for _ in range(many)]
            meter = Meter({"worker": system.workers[0].pid, "MongoDB": stack.mongo.pid or 0})
            rate, cpu = many / await producer.seconds_for(kind, batch), meter.ms_each(many)
            figures = (1000 * statistics.median(alone), rate, cpu["worker"], cpu["MongoDB"])
            rows.append([kind, size, *(round(figure, 1) for figure in figures)])
            hook.calls.clear()
    print_table(["event", "size", "ms alone", "a second", "worker CPU ms", "MongoDB CPU ms"], rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder) / "stack", usual_ports=False) as stack:
        asyncio.run(_measure(stack, Path(folder)))
