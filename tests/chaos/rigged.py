"""The `genjin` command with traps in it, so that a fault can land between two writes.

A trap is a file, `traps/POINT.CUSTOMER`, that holds a signal's name. The first process to get there sends itself
that signal. With no such file, and no `CHAOS_WITHOUT`, the process does just what `genjin` does.
"""

import os
import resource
import signal
import sys
import threading
import time
from pathlib import Path

TRAPS = Path("traps")
NO_ROUTING = "no-routing"
MEMORY_CAP_MIB = 384
OVER_THE_CAP = "over the memory cap"


def spring(point, customer):
    trap = TRAPS / f"{point}.{customer}"
    try:
        sprung = trap.rename(f"{trap}.{os.getpid()}")
    except OSError:
        return
    os.kill(os.getpid(), signal.Signals[sprung.read_text()])


def rig(owner, method, customer_of, *, before=None, after=None):
    real = getattr(owner, method)

    async def rigged(self, *arguments, **named):
        if before:
            spring(before, customer_of(*arguments))
        result = await real(self, *arguments, **named)
        if after:
            spring(after, customer_of(*arguments))
        return result

    setattr(owner, method, rigged)


def rig_worker():
    from activities.effects import Effects
    from activities.gate import Gate
    from adapters.mongo.inbox import Inbox
    from adapters.mongo.instances import Instances
    from adapters.mongo.locks import Locks
    from engine.runtime.admission import Admission
    from engine.runtime.router import Router
    from engine.runtime.starter import Starter

    async def nothing(*arguments):
        return None

    if part := os.environ.get("CHAOS_WITHOUT"):
        setattr(*{"gate": (Gate, "check"), "ledger": (Effects, "_claim")}[part], nothing)

    def of_row_at(place):
        return lambda *arguments: arguments[place].get("customer")

    rig(Gate, "check", of_row_at(2), before="claimed", after="checked")
    rig(Effects, "_observed", of_row_at(3), after="sent")
    rig(Effects, "perform", of_row_at(2), after="recorded")
    rig(Admission, "enter", of_row_at(0), before="leased")
    rig(Locks, "take", of_row_at(0), after="locked")
    rig(Instances, "create", of_row_at(0), before="superseded", after="created")
    rig(Starter, "_start_workflow", of_row_at(0), after="started")
    rig(Router, "_wake_listeners", lambda events, _: events and events[0].get("customer"), before="waking")
    rig(Router, "_wake_next_page", lambda stored: "anyone", after="paged")
    take = Inbox.take

    async def take_unless_stopped(self, lane, limit):
        return [] if (TRAPS / NO_ROUTING).exists() else await take(self, lane, limit)

    Inbox.take = take_unless_stopped


def rig_bridge():
    from adapters.mongo.inbox import Inbox
    from adapters.mongo.instances import Instances

    rig(Inbox, "store", lambda workspace, events: events and events[0].data.get("customerId"), after="stored")
    rig(Instances, "create", lambda row: row["flow"], after="unacked")


def enforce_memory_cap():
    unit = 1 if sys.platform == "darwin" else 1024
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit < MEMORY_CAP_MIB << 20:
        time.sleep(0.5)
    print(OVER_THE_CAP, file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    from cli.main import main

    rig_worker() if sys.argv[1] == "worker" else rig_bridge()
    threading.Thread(target=enforce_memory_cap, daemon=True).start()
    main()
