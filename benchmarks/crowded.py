"""What a customer or an operator waits for while genjin has much else to do."""

import asyncio
import time
from typing import Any

from benchmarks.compared import Sample, adding_customers, reach, run_welcomes, scaled, see, warm_up, welcomed
from benchmarks.contenders import WELCOME, Genjin, call_step
from benchmarks.load import callback_request, new_keys, require

WAKING, CANCELLED = 1500, 1000
WELCOMES = 200
QUEUED_JOBS = ENROLLED = 5000
HANGING = 100
"""As many jobs, and as many flows on the welcomes' own lane."""

_SETTLING_S = 6
_NEXT_MONTH = round(time.time()) + 30 * 86_400
_SLEEPERS = ("sleeper", "other")
"""Two flows alike, so that a filter can choose some of the sleeping instances."""


async def _publish_sleepers(genjin: Genjin) -> None:
    wait = {"until": "time(trigger.wakeAt)", "late": "1h"}
    steps: list[dict[str, Any]] = [wait, call_step(genjin.sink.url, "woken"), {"delay": "3d"}]
    await genjin.publish({flow: (f"{flow}.began", steps) for flow in _SLEEPERS})


async def _put_to_sleep(genjin: Genjin, flows: dict[str, str], wake_at: int) -> None:
    """`flows` gives each customer's flow. They come as live events, and so share a lane with new customers."""
    started = {"flow": {"$in": _SLEEPERS}, "open": True, "revision": {"$gt": 0}}
    before = await genjin.instances.count_documents(started)
    await genjin.load.flood(genjin.event(key, f"{flow}.began", wakeAt=wake_at) for key, flow in flows.items())
    await reach(lambda: genjin.instances.count_documents(started), before + len(flows), "sleeping instances", poll=0.5)


async def wake(genjin: Genjin, scale: float) -> Sample:
    """From a new customer's callback to the call of the step after their welcome."""
    sink, count = genjin.sink, scaled(WAKING, scale)
    await warm_up(genjin, run_welcomes)
    await _publish_sleepers(genjin)
    await genjin.publish({"welcome": ("friend.added", [WELCOME, call_step(sink.url, "second")])})
    # A few are started first, to learn how far off the time must be for all to be asleep by then.
    began, trial = time.time(), new_keys(scaled(WAKING // 10, scale))
    await _put_to_sleep(genjin, dict.fromkeys(trial, "other"), _NEXT_MONTH)
    wake_at = round(time.time() + (time.time() - began) * count / len(trial) + 3)
    keys = new_keys(count)
    flows = dict.fromkeys(keys, "other") | dict.fromkeys(keys[: scaled(CANCELLED, scale)], "sleeper")
    await _put_to_sleep(genjin, flows, wake_at)
    spare_s = wake_at - time.time()
    await asyncio.sleep(spare_s - 1)
    async with adding_customers(genjin) as added:
        await see(lambda: sum(key in sink.calls for key in keys), count, "woken instances")
    await see(lambda: sum(key in sink.calls for key in added), len(added), "second steps")
    require(all(len(sink.calls[key]) == 1 for key in (*keys, *added)), "a call was repeated")
    waits = [(sink.calls[key][0][1] - sent) * 1000 for key, sent in added.items()]
    note = f"the last of {count:,} woke {max(sink.calls[key][0][1] for key in keys) - wake_at:.0f} s after its time"
    if spare_s < 0:
        note += f", but some fell asleep {-spare_s:.0f} s too late, so that not all woke at once"
    return Sample(events=len(added), latencies_ms=waits, note=note)


async def cancel(genjin: Genjin, scale: float) -> Sample:
    """The whole command, its start included. The gate goes by the status in an instance's record."""
    running, count = {"flow": "sleeper", "status": "running"}, scaled(CANCELLED, scale)
    await _publish_sleepers(genjin)
    missing = count - await genjin.instances.count_documents(running)
    await _put_to_sleep(genjin, dict.fromkeys(new_keys(missing), "sleeper"), _NEXT_MONTH)
    await genjin.settle()
    done = await genjin.command("cancel", "--flow", "sleeper", "--yes")
    returned = time.perf_counter()
    ended = {"flow": "sleeper", "status": "cancelled"}
    await reach(lambda: genjin.instances.count_documents(ended), count, "cancelled instances", poll=0.02)
    return Sample(events=count, value=done.seconds + time.perf_counter() - returned)


async def backlog(genjin: Genjin, scale: float) -> Sample:
    """Welcomes behind queued jobs, an enrolment and a host that hangs. One that never comes fails the row."""
    sink, count = genjin.sink, scaled(WELCOMES, scale)
    await genjin.publish(
        {
            "welcome": ("friend.added", [WELCOME]),
            "hang": ("host.hangs", [call_step(sink.hanging_url, "hang")]),
            "campaign": ("campaign.joined", [call_step(sink.url, 0)]),
        }
    )
    await warm_up(genjin, run_welcomes)
    hanging, queued, enrolled = (new_keys(scaled(size, scale)) for size in (HANGING, QUEUED_JOBS, ENROLLED))
    await genjin.load.flood(genjin.event(key, "host.hangs") for key in hanging)
    await genjin.enqueue({key: f"{sink.hanging_url}/call/{key}/job" for key in hanging})
    await asyncio.gather(
        genjin.enqueue({key: f"{sink.url}/call/{key}/job" for key in queued}),
        genjin.enroll("campaign", dict.fromkeys(enrolled, "li")),
    )

    def called(keys: list[str]) -> int:
        return sum(key in sink.calls for key in keys)

    await see(lambda: sum(map(bool, (sink.hung, called(queued), called(enrolled)))), 3, "loads under way")
    # The hanging flows were live events. This lets the other lanes get back to full width, which is the harder case.
    await asyncio.sleep(_SETTLING_S)
    keys, began, before = new_keys(count), time.time(), called(queued + enrolled)
    await genjin.load.pace(keys, [callback_request(key) for key in keys], lambda key: sink.issue([key]))
    await see(lambda: welcomed(genjin, keys), count, "welcomes")
    pace = (called(queued + enrolled) - before) / (time.time() - began)
    note = (
        f"the backlog moved at {pace:.0f} a second; at the end {len(queued) - called(queued):,} of {len(queued):,} "
        f"jobs and {len(enrolled) - called(enrolled):,} of {len(enrolled):,} enrolments were still waiting"
    )
    return Sample(events=count, latencies_ms=[sink.welcomed[key] * 1000 for key in keys], note=note)
