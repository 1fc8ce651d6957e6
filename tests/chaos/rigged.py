"""The `genjin` command with traps in it, so that a fault can land between two writes.

A trap is a file, `traps/CHECKPOINT.SUBJECT`, that holds a signal's name. The first process to reach that checkpoint
sends itself the signal. With no such file, and no `CHAOS_*` variable, the process does just what `genjin` does.
"""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import psutil

TRAPS = Path("traps")
NO_ROUTING = "no-routing"
MEMORY_CAP_MIB = 384
OVER_THE_CAP = "over the memory cap"


def spring(point, subject):
    trap = TRAPS / f"{point}.{subject}"
    try:
        blow = signal.Signals[trap.read_text()]
        trap.rename(f"{trap}.{os.getpid()}")
    except OSError, ValueError:
        return
    os.kill(os.getpid(), blow)


def skew_the_clock(seconds):
    real_ns = time.time_ns
    time.time_ns = lambda: real_ns() + seconds * 10**9
    time.time = lambda: time.time_ns() / 10**9


def rig_worker():
    from activities.gate import Gate
    from adapters.mongo.inbox import Inbox
    from adapters.mongo.ledger import Ledger

    claim, take = Ledger.claim, Inbox.take

    async def let_through(*arguments, **named):
        return None

    async def forget_and_claim(ledger, wanted, **named):
        await ledger.collection.delete_one({"_id": wanted.effect.key})
        return await claim(ledger, wanted, **named)

    if part := os.environ.get("CHAOS_WITHOUT"):
        setattr(*{"gate": (Gate, "check", let_through), "ledger": (Ledger, "claim", forget_and_claim)}[part])

    async def take_unless_stopped(*arguments, **named):
        return [] if (TRAPS / NO_ROUTING).exists() else await take(*arguments, **named)

    Inbox.take = take_unless_stopped


def enforce_memory_cap():
    # The system's record of a process's peak would include the size of the process that started it.
    while psutil.Process().memory_info().rss < MEMORY_CAP_MIB << 20:
        time.sleep(0.1)
    print(OVER_THE_CAP, file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    if skew := os.environ.get("CHAOS_SKEW"):
        skew_the_clock(int(skew))

    from adapters import checkpoints
    from cli.main import main

    checkpoints.listeners.append(spring)
    if sys.argv[1] == "worker":
        rig_worker()
    threading.Thread(target=enforce_memory_cap, daemon=True).start()
    main()
