"""Each stated limit, just under and just over. The processes run under a memory cap, as in every scenario."""

import gzip
import json

from starlette.responses import Response, StreamingResponse

from genjin import limits
from genjin.errors import InvalidInput
from tests.chaos.judge import records
from tests.chaos.world import COUNTING, CRM_WORKSPACE, call, wait

_ROOM = 400


def nested(depth):
    return {"in": nested(depth - 1)} if depth else 1


async def _requests_and_events(world):
    await world.publish("counts", wait(), **COUNTING)
    await world.start("counts", "counts")

    def note(size=0, **data):
        return json.dumps(world.event("chaos.note", "counts", **data)).ljust(size)

    for under, over, named in (
        (note(limits.REQUEST_BYTES), note(limits.REQUEST_BYTES + 1), "1 MiB"),
        (note(text="x" * (limits.EVENT_BYTES - 40)), note(text="x" * limits.EVENT_BYTES), "256 KiB"),
        (note(deep=nested(limits.NESTING_DEPTH - 2)), note(deep=nested(limits.NESTING_DEPTH)), "64"),
    ):
        accepted, refused = await world.post(under), await world.post(over)
        assert accepted.status_code == 202, accepted.text
        assert refused.status_code in (400, 413, 422) and named in refused.text, refused.text
    await world.tell("chaos.next", "counts")
    world.expect("counts", "counts", "completed", ctx={"notes": 3})


async def _messages(world):
    for name, size in (("small", limits.REQUEST_BYTES - _ROOM), ("large", limits.REQUEST_BYTES)):
        data = {"url": f"{world.hook.url}/message/{name}", "method": "POST", "params": {"text": "x" * size}}
        await world.enqueue({"type": "requestUrl", "id": name, "data": data})

    async def refused():
        return await records(world, "dead_letters").count_documents(
            {"messageId": "large", "reason": {"$regex": "1 MiB"}}
        )

    await world.eventually(refused)
    await world.eventually(lambda: world.hook.at("/message/small"))
    assert not world.hook.at("/message/large")


async def _flows(world):
    def many(count):
        return [*({"id": f"s{n}", "set": {"last": n}} for n in range(count - 1)), call("last")]

    def long(size):
        return [{"id": "fill", "set": {"text": "x" * size}}, call("last")]

    for name, under, over, named in (
        ("many", many(limits.FLOW_STEPS), many(limits.FLOW_STEPS + 1), "500 steps"),
        ("long", long(limits.FLOW_BYTES - _ROOM), long(limits.FLOW_BYTES), "256 KiB"),
    ):
        await world.publish(name, *under)
        await world.start(name, name)
        world.expect(name, name, "completed", sends=("last",))
        try:
            await world.publish(name, *over)
        except InvalidInput as error:
            assert named in str(error), error
        else:
            raise AssertionError(f"a flow over {named} was published")


async def _contexts(world):
    await world.publish("doubles", {"id": "fill", "set": dict.fromkeys("ab", "${{ trigger.text }}")}, call("last"))
    for name, spare, status in (("under", 100, "completed"), ("over", -2, "failed")):
        await world.start("doubles", name, text="x" * ((limits.CONTEXT_BYTES - spare) // 2))
        world.expect("doubles", name, status)
    assert "256 KiB" in (await world.until("doubles", "over", status="failed"))["reason"]


async def _responses(world):
    """The host has acted by then, so a body that is too large does not fail the call."""
    await world.publish("fetches", call("fetch"))
    for name, spare, error in (("short", 100, None), ("overlong", -2, "too_large")):
        packed = gzip.compress(b"x" * (limits.RESPONSE_BYTES - spare))
        world.hook.answer(
            f"/{name}/fetch", Response(packed, headers={"Content-Encoding": "gzip"}, media_type="text/plain")
        )
        await world.start("fetches", name)
        trace = (await world.until("fetches", name, status="completed"))["trace"]
        assert [line["result"].get("bodyError") for line in trace if line["kind"] == "attempt"] == [error]


async def _files(world):
    async def chunks(size):
        for start in range(0, size, limits.MIB):
            yield b"x" * min(limits.MIB, size - start)

    for name, size, status in (("fits", limits.FILE_BYTES, "completed"), ("spills", limits.FILE_BYTES + 1, "failed")):
        world.hook.answer(f"/file/{name}", lambda _, size=size: StreamingResponse(chunks(size), media_type="video/mp4"))
        data = {"wsId": CRM_WORKSPACE, "url": f"{world.hook.url}/file/{name}", "isFileResponse": True}
        await world.enqueue({"type": "requestUrl", "id": name, "data": data})
        ended = await world.system.ended(f"{CRM_WORKSPACE}:requestUrl:{name}", timeout=120)
        assert ended["status"] == status, ended["reason"]
    assert "200 MiB" in ended["reason"]


async def at_the_limits(world, sizes):
    for part in (_requests_and_events, _messages, _flows, _contexts, _responses, _files):
        await part(world)
