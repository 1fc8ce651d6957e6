"""The rows that genjin and its baselines all run. Each checks that the work was done, and done once."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from benchmarks.contenders import Contender
from benchmarks.cpu import Meter
from benchmarks.load import callback_request, new_keys, require
from benchmarks.sink import CODE_LASTS_S

JOBS = 400
FLOWS = 200
ADDS = 2
"""New customers a second, where they come beside other work."""
BURST = 3000
LATENCY_EVENTS = 30
"""Each round. Percentiles are taken over all rounds together."""
CALLBACKS = 16000
CALLBACK_SECONDS = 4

# n8n goes on getting faster for about this many runs, while Node.js compiles it.
_WARM_UP = 200
_POLL_S = 0.1
_PATIENCE_S = 90


@dataclass(frozen=True, kw_only=True)
class Sample:
    events: int
    value: float = 0
    latencies_ms: Sequence[float] = ()
    cpu_ms: dict[str, float] = field(default_factory=dict)
    """For each event."""
    note: str = ""
    figures: dict[str, float] = field(default_factory=dict)
    """For a row that has a table of its own."""


def scaled(size: int, scale: float) -> int:
    return max(2, round(size * scale))


async def reach(
    count: Callable[[], Awaitable[int]], wanted: int, what: str, poll: float = _POLL_S, patience: float = _PATIENCE_S
) -> None:
    """Wait for as long as the count keeps rising."""
    best, rose_at = 0, time.monotonic()
    while (now := await count()) < wanted:
        if now > best:
            best, rose_at = now, time.monotonic()
        require(time.monotonic() - rose_at < patience, f"stuck at {now} of {wanted} {what}")
        await asyncio.sleep(poll)
    require(now == wanted, f"{now} {what}, where {wanted} were due")


async def see(count: Callable[[], int], wanted: int, what: str) -> None:
    async def counted() -> int:
        return count()

    await reach(counted, wanted, what)


async def _finish(contender: Contender, since: float, events: int) -> None:
    await reach(lambda: contender.completed(since), events, "completed workflows")
    await contender.settle()


async def _expect_calls(contender: Contender, keys: list[str], since: float, steps: list[str]) -> None:
    calls = contender.sink.calls
    await see(lambda: sum(len(calls[key]) for key in keys), len(keys) * len(steps), "calls")
    await _finish(contender, since, len(keys))
    require(all([step for step, _ in calls[key]] == steps for key in keys), "a call was repeated or out of order")


async def _run_jobs(contender: Contender, keys: list[str]) -> None:
    since = time.time()
    contender.results.clear()
    await contender.enqueue({key: f"{contender.sink.url}/call/{key}/job" for key in keys})
    await see(lambda: len(contender.results), len(keys), "result messages")
    await _expect_calls(contender, keys, since, ["job"])
    succeeded = sorted(result["key"] for result in contender.results if not result["isError"])
    require(succeeded == keys, "not every job reported one success")


async def run_flows(contender: Contender, keys: list[str]) -> None:
    since = time.time()
    await contender.load.flood(map(contender.event, keys))
    await _expect_calls(contender, keys, since, ["0", "1", "2"])


async def run_welcomes(contender: Contender, keys: list[str]) -> None:
    since = time.time()
    contender.sink.issue(keys)
    await contender.load.flood(map(callback_request, keys))
    await see(lambda: welcomed(contender, keys), len(keys), "welcomes")
    await _finish(contender, since, len(keys))


def welcomed(contender: Contender, keys: list[str]) -> int:
    return sum(key in contender.sink.welcomed for key in keys)


_Work = Callable[[Contender, list[str]], Awaitable[None]]


async def warm_up(contender: Contender, work: _Work) -> None:
    if work not in contender.warmed:
        contender.warmed.add(work)
        await work(contender, new_keys(_WARM_UP))


async def _throughput(contender: Contender, work: _Work, events: int) -> Sample:
    """The clock stops at the last workflow's completion. CPU counts on, through the work that servers put off."""
    await warm_up(contender, work)
    keys, meter, began = new_keys(events), Meter(contender.pids), time.time()
    await work(contender, keys)
    cpu = meter.ms_each(events)
    return Sample(events=events, value=events / (await contender.last_completion(began) - began), cpu_ms=cpu)


async def jobs(contender: Contender, scale: float) -> Sample:
    return await _throughput(contender, _run_jobs, scaled(JOBS, scale))


@asynccontextmanager
async def adding_customers(contender: Contender) -> AsyncIterator[dict[str, float]]:
    """Customers are added by the clock for the length of the block. Gives when each one's callback was sent."""
    added: dict[str, float] = {}
    sending: list[asyncio.Task[None]] = []

    async def keep_adding() -> None:
        while True:
            (key,) = new_keys(1)
            request, added[key] = callback_request(key), time.time()
            contender.sink.issue([key])
            sending.append(asyncio.create_task(contender.load.send(request)))
            await asyncio.sleep(1 / ADDS)

    adding = asyncio.create_task(keep_adding())
    try:
        yield added
    finally:
        adding.cancel()
        await asyncio.gather(*sending)


async def mixed(contender: Contender, scale: float) -> Sample:
    """As many jobs as in `jobs`, on the same clock, while customers are being added. It also times their welcomes."""
    await warm_up(contender, run_welcomes)
    await warm_up(contender, _run_jobs)
    keys, sink, since = new_keys(scaled(JOBS, scale)), contender.sink, time.time()
    contender.results.clear()
    async with adding_customers(contender) as added:
        await asyncio.sleep(1)
        began = time.time()
        await contender.enqueue({key: f"{sink.url}/call/{key}/job" for key in keys})
        await see(lambda: len(contender.results), len(keys), "result messages")
    await _finish(contender, since, len(keys) + len(added))
    require(all(len(sink.calls[key]) == 1 for key in keys), "a call was repeated")
    require(welcomed(contender, list(added)) == len(added), "a welcome did not come in time")
    seconds = await contender.last_completion(since, but=added) - began
    waits = [sink.welcomed[key] * 1000 for key in added]
    return Sample(events=len(keys), value=len(keys) / seconds, latencies_ms=waits)


async def flows(contender: Contender, scale: float) -> Sample:
    return await _throughput(contender, run_flows, scaled(FLOWS, scale))


async def latency(contender: Contender, scale: float) -> Sample:
    await warm_up(contender, run_flows)
    keys = new_keys(scaled(LATENCY_EVENTS, scale))
    requests, sent = [contender.event(key) for key in keys], dict[str, float]()
    meter, began = Meter(contender.pids), time.time()
    await contender.load.pace(keys, requests, lambda key: sent.update({key: time.time()}))
    await _expect_calls(contender, keys, began, ["0", "1", "2"])
    waits = [(contender.sink.calls[key][0][1] - sent[key]) * 1000 for key in keys]
    return Sample(events=len(keys), latencies_ms=waits, cpu_ms=meter.ms_each(len(keys)))


async def burst(contender: Contender, scale: float) -> Sample:
    await warm_up(contender, run_welcomes)
    keys = new_keys(scaled(BURST, scale))
    requests, meter = [callback_request(key) for key in keys], Meter(contender.pids)
    before, began = len(contender.sink.welcomed), time.time()
    contender.sink.issue(keys)
    # The sink refuses every code from then on, so waiting longer would change nothing.
    with suppress(TimeoutError):
        async with asyncio.timeout(CODE_LASTS_S + 0.2):
            await contender.load.flood(requests)
            await see(lambda: len(contender.sink.welcomed) - before, len(keys), "welcomes")
    in_time = welcomed(contender, keys)
    require(not contender.sink.codes_used_again, "a welcome was sent twice")
    if in_time < len(keys):
        return Sample(events=len(keys), value=in_time)
    await _finish(contender, began, len(keys))
    cpu, closed = meter.ms_each(in_time), await contender.last_completion(began) - began
    last = max(contender.sink.welcomed[key] for key in keys)
    note = f"the last welcome came after {last:.1f} s, and the last workflow closed after {closed:.0f} s"
    return Sample(events=len(keys), value=in_time, cpu_ms=cpu, note=note)


async def callbacks(contender: Contender, scale: float) -> Sample:
    await warm_up(contender, run_welcomes)
    keys = new_keys(scaled(CALLBACKS, scale))
    requests = [callback_request(key) for key in keys]
    contender.sink.issue(keys)
    meter, began = Meter(contender.pids), time.time()
    answered = await contender.load.flood(requests, seconds=CALLBACK_SECONDS * max(1, scale))
    seconds, cpu, meanwhile = time.time() - began, meter.ms_each(answered), welcomed(contender, keys)
    # An event that was answered, but only held in memory, goes missing here.
    contender.kill()
    await reach(lambda: contender.kept(began), answered, "stored events")
    note = f"the worker was running, and welcomed {meanwhile:,} meanwhile"
    return Sample(events=answered, value=answered / seconds, cpu_ms=cpu, note=note)
