"""The one runner: it stores and routes events, fires timers and drives each instance, as production does."""

import heapq
import itertools
from array import array
from collections import deque
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from genjin.customers.audience import is_in_audience, scheduled_event, trigger_data
from genjin.customers.opt_outs import choice_in
from genjin.durations import DAY, format_duration
from genjin.errors import Conflict, ExpressionError, TooLarge
from genjin.events import Event
from genjin.identity import entry_ref
from genjin.language.definition import Definition, Flow
from genjin.machine.copying import wanted_copy
from genjin.machine.gate import OPT_OUT, addressed_customer
from genjin.machine.interpreter import Machine
from genjin.machine.outcomes import Withdrawn
from genjin.machine.state import Effect
from genjin.matching import Subscription
from genjin.routing import (
    Entrant,
    Holder,
    LastEntry,
    Refusal,
    admit,
    copy_to_screen,
    endless_chain,
    screen,
    superseded_by,
)
from genjin.simulator.entry import Entry, Mail, Packer
from genjin.simulator.inbox import MemoryInbox
from genjin.simulator.observer import Attempt, Observer
from genjin.simulator.world import World

MOST_MOVES = 25_000
MOST_EMITTED = 10_000

# At one instant, in this order.
_RECOVERY, _CONFIRMATION, _TIMER, _SCHEDULE = range(4)


class Endless(TooLarge):
    """The flow goes round more often than a simulation can follow."""


@dataclass(frozen=True, slots=True)
class _Run:
    """A run that a version of a scheduled flow has planned."""

    flow: Flow
    at: int


class Runner:
    def __init__(
        self,
        *,
        start: int,
        world: World,
        observer: Observer,
        inbox: MemoryInbox | None = None,
        packed: bool = False,
        most_unpacked: int = 0,
        emits: bool = True,
    ) -> None:
        """`packed` keeps resting instances as JSON, while more than `most_unpacked` are live.

        Without `emits`, an `emit` step raises no event.
        """
        self.now = self._start = start
        self.flows: dict[str, Flow] = {}
        self._world = world
        self._observer = observer
        self._packer = Packer() if packed else None
        self._most_unpacked = most_unpacked
        self._emits = emits
        self._emitted = 0
        self._versions: dict[str, dict[int, str]] = {}
        self._definitions: list[Definition] | None = None
        self._inbox = inbox or MemoryInbox()
        self._workspace = self._inbox.workspace
        self._unrouted: deque[tuple[Event, list[Entry]]] = deque()
        self._live: dict[str, Entry] = {}
        self._last_start: dict[str, int] = {}
        self._spellings: dict[str, str] = {}
        """An instance keeps the id of its first entry, however later triggers spell the employee."""
        self._locks: dict[str, Entry] = {}
        self._agenda: list[tuple[int, int, int, Entry | _Run | None, Mail | None]] = []
        self._serials = itertools.count()
        self._down_until: int | None = None
        self._overdue: list[Entry] = []
        self._overdue_runs: list[_Run] = []
        self._unsent: dict[str, list[tuple[Entry, str]]] = {}
        """For each customer, the messages that an opt-out would withdraw if they are still unsent."""

    # What happens from outside, each at `now`.

    def publish(self, flow: Flow) -> None:
        live = self.flows.get(flow.name)
        if live and live.fingerprint() == flow.fingerprint():
            return
        published = self._versions.setdefault(flow.name, {})
        latest = max(published, default=0)
        version = flow.version or latest + 1
        if version <= latest and published.get(version) != flow.fingerprint():
            raise Conflict(f"version {latest} of {flow.name} is already published: give this one a higher version")
        published[version] = flow.fingerprint()
        self.flows[flow.name], self._definitions = flow.model_copy(update={"version": version}), None
        self._observer.announced(self.now, "published", f"published version {version} of {flow.name}")
        self._plan_next_run(self.flows[flow.name], after=self.now - 1)

    def send(self, event: Event) -> None:
        self._store(event)
        self._route()

    def go_down(self, duration: int) -> None:
        """Events are still stored, and nothing else runs."""
        self._down_until = max(self._down_until or self.now, self.now + duration)
        self._plan(self._down_until, _RECOVERY)
        self._observer.announced(self.now, "outage", f"an outage of {format_duration(duration)} begins")

    def pause(self, flow: str) -> None:
        if flow in self.flows:
            self.flows[flow].require_trigger("pause the flow that calls it")
        self._world.paused.add(flow)
        self._observer.announced(self.now, "paused", f"paused {flow}")

    def resume(self, flow: str) -> None:
        self._world.paused.discard(flow)
        self._observer.announced(self.now, "resumed", f"resumed {flow}")
        self._overdue += [entry for entry in self._live.values() if entry.machine.paused]
        self._route()

    def end_schedules(self) -> None:
        """No further run is made."""
        self._agenda = [item for item in self._agenda if not isinstance(item[3], _Run)]
        heapq.heapify(self._agenda)

    # The clock.

    def run_to(self, moment: int) -> None:
        """Stop just short of what is due at `moment`, since an event at that instant goes first."""
        while self._agenda and self._agenda[0][:2] <= (moment, _RECOVERY):
            self._take_next()
        self.now = max(self.now, moment)

    def run_through(self, moment: int) -> None:
        while self._agenda and self._agenda[0][0] <= moment:
            self._take_next()
        self.now = max(self.now, moment)

    def _plan(self, at: int, rank: int, entry: Entry | _Run | None = None, mail: Mail | None = None) -> None:
        heapq.heappush(self._agenda, (at, rank, next(self._serials), entry, mail))

    def _take_next(self) -> None:
        at, rank, _, entry, mail = heapq.heappop(self._agenda)
        self.now = max(self.now, at)
        if entry is None:
            if at == self._down_until:
                self._down_until = None
                self._observer.announced(self.now, "recovered", "the outage is over")
        elif isinstance(entry, _Run):
            if self.flows[entry.flow.name] is entry.flow:
                self._overdue_runs.append(entry)
                self._plan_next_run(entry.flow, after=at)
        elif entry.live and (mail or entry.timer == at):
            if mail:
                entry.post(mail)
            else:
                entry.timer = None
            if self._down_until is None:
                self._drive(entry, due_by=self.now if rank == _TIMER else self.now - 1)
            else:
                self._overdue.append(entry)
        self._route()

    # Schedules.

    def _plan_next_run(self, flow: Flow, *, after: int) -> None:
        if flow.schedule and (at := flow.schedule.next_run(ZoneInfo(self._world.zone), after=after)) is not None:
            self._plan(at, _SCHEDULE, _Run(flow, at))

    def _make_run(self, run: _Run) -> None:
        flow = self.flows[run.flow.name]
        if not (flow.trigger and flow.trigger.max_audience) or self._world.is_paused(flow.name):
            return
        if self.now - run.at > DAY:
            self._observer.announced(self.now, "deadLetter", f"a run of {flow.name} was skipped: it is over a day late")
            return
        audience, most = self._audience(flow, run.at), flow.trigger.max_audience
        if len(audience) > most:
            problem = f"a run of {flow.name} started nobody: {len(audience)} customers match, and maxAudience is {most}"
            self._observer.announced(self.now, "deadLetter", problem)
            return
        for event in audience:
            self._store(event)

    def _audience(self, flow: Flow, run_at: int) -> list[Event]:
        assert flow.trigger
        customers, audience = self._world.customers, []
        for record in customers.contacts():
            data, employee = trigger_data(record), customers.employee(record.latest_employee)
            try:
                if is_in_audience(
                    flow.trigger, data, customers.values(record), employee, now=run_at, zone=self._world.zone
                ):
                    audience.append(scheduled_event(flow.name, run_at, data))
            except ExpressionError as error:
                refusal = Refusal(flow.name, "error", str(error))
                self._observer.refused(self.now, scheduled_event(flow.name, run_at, data), refusal)
        return audience

    # Routing.

    def _store(self, given: Event) -> None:
        stored = self._inbox.store(self._world.customers.with_customer(given), self.now)
        if stored is None:
            self._observer.announced(self.now, "repeat", f"dropped {given.type}: its id {given.id} was stored before")
            return
        event, reached = stored
        self._observer.stored(event)
        if problem := endless_chain(event):
            self._observer.announced(self.now, "deadLetter", f"{event.type} became a dead letter: {problem}")
            return
        for entry in reached:
            entry.post(event)
        self._unrouted.append(stored)
        if opt_out := self._world.customers.take_event(event):
            self._store(opt_out)

    def _withdraw_unsent(self, event: Event) -> None:
        choice = choice_in(event)
        if not (choice and self._world.customers.has_opted_out(choice.customer)):
            return
        for entry, key in self._unsent.pop(choice.customer, ()):
            if entry.live and (effect := entry.machine.state.effects.get(key)):
                self._observer.withdrew(self.now, entry, effect)
                entry.post((key, Withdrawn(OPT_OUT)))
                self._drive(entry)

    def _route(self) -> None:
        while self._down_until is None and (self._unrouted or self._overdue or self._overdue_runs):
            if self._unrouted:
                event, reached = self._unrouted.popleft()
                for entry in reached:
                    self._drive(entry)
                self._withdraw_unsent(event)
                self._judge(event)
            elif not self._overdue:
                self._make_run(self._overdue_runs.pop(0))
            else:
                overdue, self._overdue = self._overdue, []
                for entry in overdue:
                    self._drive(entry)

    def _judge(self, event: Event) -> None:
        if self._definitions is None:
            self._definitions = [Definition.of(flow, self.flows) for flow in self.flows.values() if flow.trigger]
        just_started: dict[str, Entry] = {}
        workspace, zone = self._workspace, self._world.zone
        copy = self._world.customers.copy(copy_to_screen(workspace, event, self._definitions))
        for entrant in screen(workspace, event, self._definitions, zone=zone, now=self.now, copy=copy):
            if isinstance(entrant, Refusal):
                self._observer.refused(self.now, event, entrant)
                continue
            self._catch_up_rivals(entrant)
            started_at = self._last_start.get(entrant.identity)
            holder = (just_started.get(entrant.lock) or self._locks.get(entrant.lock)) if entrant.lock else None
            if refusal := admit(
                entrant,
                event,
                last=None
                if started_at is None
                else LastEntry(live=entrant.identity in self._live, started_at=started_at),
                holder=Holder(instance=holder.id, priority=holder.priority) if holder else None,
                paused=self._world.is_paused(entrant.definition.flow.name),
            ):
                self._observer.refused(self.now, event, refusal)
                continue
            if holder:
                holder.machine.stop("superseded", superseded_by(entrant.instance), self.now)
                self._drive(holder)
            entry = self._enter(entrant, event)
            if entrant.lock:
                just_started[entrant.lock] = self._locks[entrant.lock] = entry
            self._drive(entry)

    def _catch_up_rivals(self, entrant: Entrant) -> None:
        """After an outage, an instance refuses a trigger only if it is still live once its overdue timers fired."""
        holder = self._locks.get(entrant.lock or "")
        for rival in (
            self._live.get(entrant.identity),
            holder if holder and holder.priority >= entrant.priority else None,
        ):
            if rival and (rival.timer is None or rival.mail):
                self._drive(rival)

    def _enter(self, entrant: Entrant, trigger: Event) -> Entry:
        ref = entry_ref(entrant.instance, trigger.id)
        instance = (
            self._spellings.setdefault(entrant.caseless_id, entrant.instance)
            if entrant.caseless_id
            else entrant.instance
        )
        subscription = Subscription.of(self._workspace, entrant.definition, trigger, ref)
        match_keys = subscription.match_keys() if subscription else []
        early = self._inbox.stored_for(subscription, match_keys) if subscription else []
        wanted = wanted_copy(self._workspace, entrant.definition, trigger)
        entry = Entry(
            id=instance,
            identity=entrant.identity,
            number=next(self._serials),
            definition=entrant.definition,
            lock=entrant.lock,
            priority=entrant.priority,
            subscription=subscription,
            match_keys=array("q", match_keys),
            packer=self._packer,
            wanted=wanted,
            contents=Machine.start(
                entrant.definition,
                trigger,
                ref=ref,
                key=entrant.key,
                zone=self._world.zone,
                now=self.now,
                early=early,
                copy=self._world.customers.copy(wanted),
            ),
        )
        self._inbox.subscribe(entry)
        self._live[entry.identity], self._last_start[entry.identity] = entry, trigger.time
        self._observer.started(entry)
        return entry

    # Driving one instance.

    def _drive(self, entry: Entry, *, due_by: int | None = None) -> None:
        """Run it until it rests. By default, timers of this very instant wait for the instant's other events."""
        if not entry.live:
            return
        machine, due_by = entry.machine, self.now - 1 if due_by is None else due_by
        machine.copy = self._world.customers.copy(entry.wanted)
        if machine.paused and not self._world.is_paused(entry.definition.flow.name):
            machine.release(self.now)
        while True:
            if entry.mail:
                self._deliver(entry)
            elif (timer := machine.next_timer()) is not None and timer <= due_by:
                self._count_move(entry)
                machine.tick(self.now, due_by)
            elif closing := machine.closing():
                if closing[0].answer is None:
                    self._observer.withdrew(self.now, entry, closing[0])
                machine.outcome(closing[0].key, Withdrawn(), self.now)
            elif effect := machine.next_effect(self.now):
                self._count_move(entry)
                self._perform(entry, effect)
            # Asking for an effect may itself have moved or ended the instance.
            elif not machine.closing() and ((timer := machine.next_timer()) is None or timer > due_by):
                break
        self._rest(entry, timer)

    def _deliver(self, entry: Entry) -> None:
        mail, entry.mail = entry.mail or [], None
        for item in mail:
            if isinstance(item, Event):
                entry.machine.receive(item, self.now)
            else:
                entry.machine.outcome(*item, self.now)

    def _perform(self, entry: Entry, effect: Effect) -> None:
        machine = entry.machine
        if held := self._world.hold(entry, effect, self.now):
            machine.outcome(effect.key, held, self.now)
            return
        reply = self._world.perform(entry, effect, self.now)
        confirmed_at = reply.confirmation and self.now + reply.confirmation[0]
        attempt = Attempt(
            self.now, entry.id, machine.place(effect), effect, reply.arguments, reply.outcome, confirmed_at
        )
        self._observer.attempted(entry, attempt)
        if reply.raised and self._emits:
            self._emit(entry, reply.raised)
        machine.copy = self._world.customers.copy(entry.wanted)
        machine.outcome(effect.key, reply.outcome, self.now)
        stays_unsent = effect.outstanding and (reply.confirmation is None or reply.confirmation[0] > 0)
        if stays_unsent and (customer := addressed_customer(effect, machine.state.trigger.data)):
            self._unsent.setdefault(customer, []).append((entry, effect.key))
        if reply.confirmation and effect.key in machine.state.effects:
            after, confirmed = reply.confirmation
            if after:
                self._plan(self.now + after, _CONFIRMATION, entry, (effect.key, confirmed))
            else:
                entry.post((effect.key, confirmed))

    def _emit(self, entry: Entry, event: Event) -> None:
        self._emitted += 1
        if self._emitted > MOST_EMITTED:
            raise Endless(f"flows have emitted over {MOST_EMITTED:,} events, the last {self._position_of(entry)}")
        self._store(event)

    def _rest(self, entry: Entry, timer: int | None) -> None:
        machine = entry.machine
        trace, machine.trace, machine.changed_messages = machine.trace, [], {}
        self._observer.rested(entry, trace)
        if machine.finished:
            entry.live = False
            del self._live[entry.identity]
            self._inbox.unsubscribe(entry)
            if entry.lock and self._locks.get(entry.lock) is entry:
                del self._locks[entry.lock]
        elif timer is not None and timer != entry.timer:
            entry.timer = timer
            self._plan(timer, _TIMER, entry)
        if len(self._live) > self._most_unpacked:
            entry.rest()

    def _count_move(self, entry: Entry) -> None:
        entry.moves += 1
        if entry.moves > MOST_MOVES:
            raise Endless(
                f"the flow is still looping after {MOST_MOVES:,} timers and actions, {self._position_of(entry)}"
            )

    def _position_of(self, entry: Entry) -> str:
        return f"at step {entry.machine.state.step} of {entry.id}, {format_duration(self.now - self._start)} in"
