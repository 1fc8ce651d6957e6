"""`genjin backtest`, over a real inbox."""

import asyncio
import json
import re
import uuid
from urllib.parse import urlsplit

import pytest

from adapters.clock import now_ms
from adapters.mongo.connection import Mongo
from adapters.mongo.inbox import Inbox
from adapters.services import Services
from adapters.settings import Settings
from cli.main import run
from engine.operations.customers import set_customer
from engine.operations.versions import publish
from engine.runtime.customer_records import RecordKeeper
from genjin.durations import DAY, HOUR
from genjin.events import Event
from tests.core.playing import flow, send, tell

TRIGGER = "{on: a.started, instanceKey: customerId, reenter: never, when: event.score > 1}"
REPLIES = {"context": "{replied: false}", "listen": "[{on: a.replied, set: {replied: true}}]"}
STEPS = "\n".join(["{id: wait, delay: 1d}", send("ask", "anything else?", when="!ctx.replied"), tell("note", "done")])
LIVE = flow(STEPS, trigger=TRIGGER, **REPLIES)
HISTORY = [
    (0, "a.started", {"customerId": "silent", "score": 5}),
    (1, "a.started", {"customerId": "talker", "score": 2}),
    (2, "a.started", {"customerId": "cold", "score": 1}),
    (3, "a.started", {"customerId": "leaver", "score": 5}),
    (4, "a.replied", {"customerId": "talker"}),
    (5, "a.stopped", {"customerId": "leaver"}),
    (6, "b.unrelated", {"customerId": "silent"}),
]


class Project:
    def __init__(self, services, folder, capsys):
        self.services, self.folder, self.capsys = services, folder, capsys
        self.start = now_ms() // 1000 * 1000 - 10 * DAY

    async def publish(self, **texts):
        await publish(self.services, "default", texts, by="test")

    async def record(self, history, workspace="default"):
        """Each item is the hour of arrival, a type, data, and optionally the hour at which it happened."""
        inbox = self.services.get(Inbox)
        for hour, kind, data, *happened in history:
            at = self.start + (happened or [hour])[0] * HOUR
            await inbox.store(workspace, [event := Event(id=uuid.uuid4().hex, type=kind, time=at, data=data)])
            await inbox.collection.update_one({"id": event.id}, {"$set": {"stored": self.start + hour * HOUR}})

    async def backtest(self, text, *options, name="f"):
        (self.folder / f"{name}.yaml").write_text(text, encoding="utf-8")
        status = await asyncio.to_thread(run, ["backtest", f"{name}.yaml", *options])
        printed, self.status = self.capsys.readouterr(), status
        if not printed.out:
            return printed.err
        return json.loads(printed.out) if "--json" in options else printed.out

    async def changes(self, text, *options, name="f"):
        changes = (await self.backtest(text, "--json", *options, name=name))["changes"]
        return {
            kind: [e["customerId"] for e in each["examples"]] for kind, each in changes.items() if each["instances"]
        }


@pytest.fixture
async def project(mongo_url, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GENJIN_MONGO_URL", urlsplit(mongo_url)._replace(path=f"/backtest{uuid.uuid4().hex}").geturl())
    monkeypatch.setenv("GENJIN_SECRET_KEY", "a secret for these tests")
    async with Services(Settings()) as services:
        project = Project(services, tmp_path, capsys)
        await project.publish(f=LIVE)
        await project.record(HISTORY)
        await project.record([(0, "a.started", {"customerId": "stranger", "score": 9})], workspace="other")
        yield project


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ('"ask"', '"renamed"', {}),
        ("score > 1", "score > 0", {"enters": ["cold"]}),
        ("score > 1", "score > 2", {"leftOut": ["talker"]}),
        ("anything else?", "more?", {"messages": ["silent"]}),
        ("!ctx.replied", "ctx.replied", {"messages": ["silent", "talker"]}),
        ("[{on: a.stopped}]", "never", {"messages": ["leaver"]}),
        ("delay: 1d", "delay: 2d", {"timing": ["silent"], "actions": ["talker"]}),
        ("done", "finished", {"actions": ["silent", "talker"]}),
    ],
)
async def test_it_says_who_would_get_something_different(project, old, new, changes):
    assert await project.changes(LIVE.replace(old, new)) == changes


async def test_the_report_has_examples_and_assumptions_and_nothing_is_stored(project):
    database = project.services.get(Mongo).database

    async def contents():
        # Storing the history wakes the routers in the background, through this collection.
        names = set(await database.list_collection_names()) - {"genjin_bell"}
        return {name: await database[name].find().to_list(None) for name in names}

    before = await contents()
    lines = [line.split() for line in (await project.backtest(LIVE.replace("anything else?", "more?"))).splitlines()]
    assert ["entries", "3", "3"] in lines
    assert ["1", "instance", "(1", "customer)", "would", "get", "different", "messages"] in lines
    assert [(line[0], line[-1]) for line in lines if "sendText" in line] == [("live", "else?"), ("draft", "more?")]
    assert ["Assumed:"] in lines
    assert await contents() == before


async def test_a_condition_that_breaks_on_real_data_is_reported(project):
    report = await project.backtest(LIVE.replace("!ctx.replied", "trigger.total > 5"), "--json")
    [error] = report["draft"]["errors"]
    assert (error["count"], report["live"]["errors"]) == (2, [])
    assert "trigger.total" in error["error"]


async def test_since_leaves_earlier_events_out(project):
    assert await project.changes(LIVE.replace("done", "over"), "--since", "9d23h30m") == {"actions": ["talker"]}
    assert "nothing to compare" in await project.backtest(LIVE, "--since", "1h")
    assert "neither a duration" in await project.backtest(LIVE, "--since", "yesterday")


async def test_a_void_that_overtook_a_much_later_trigger_still_counts(project):
    late = {"customerId": "late", "score": 5}
    await project.record([(10, "a.stopped", late), (50, "a.replied", {"customerId": "x"}), (90, "a.started", late, 9)])
    assert (await project.backtest(LIVE, "--json"))["live"]["statuses"] == {"completed": 2, "voided": 2}


async def test_a_new_flow_is_replayed_with_the_flows_of_its_exclusion_group(project):
    await project.publish(f=LIVE + "\nexclusive: {group: g}")
    starts = "{on: b.unrelated, instanceKey: customerId, reenter: never}"
    rival = flow(tell("hello"), trigger=starts, exclusive="{group: g, priority: 1}")
    assert await project.changes(rival, name="rival") == {"enters": ["silent"], "messages": ["silent"]}


async def test_a_called_flow_is_replayed_through_its_callers(project):
    sub = flow(send("say", "old"), trigger=None)
    await project.publish(f=flow("{id: c, call: sub}", trigger=TRIGGER), sub=sub)
    changes = await project.changes(sub.replace("old", "new"), name="sub")
    assert changes == {"messages": ["silent", "talker", "leaver"]}


async def test_a_saved_result_is_named_as_assumed_until_it_is_given(project):
    draft = flow(
        f"{{id: look, action: getCustomer, saveAs: who}}\n{send('vip', when='ctx.who.vip == true')}", trigger=TRIGGER
    )
    report = await project.backtest(draft, "--json")
    assert report["draft"]["messages"] == 0
    assert re.fullmatch(r'f/look returned \{"name":"示例客户",.*\}, saved as ctx\.who\.', report["assumptions"][1])
    (project.folder / "results.yaml").write_text("results: {look: [{ok: {vip: true}}]}")
    assert (await project.backtest(draft, "--json", "--results", "results.yaml"))["draft"]["messages"] == 3


def greeting(lookup, text, **more):
    return flow(f"{{id: look, saveAs: c, {lookup}}}\n{send('offer', text, **more)}", trigger=TRIGGER)


GET_CUSTOMER = "action: getCustomer"
ASK_THE_SHOP = 'action: requestUrl, with: {url: "https://shop.example/me"}'


async def test_a_message_that_uses_a_built_in_actions_result_is_compared(project):
    await project.publish(f=greeting(GET_CUSTOMER, "${{ ctx.c.name }}: 99"))
    changes = await project.changes(greeting(GET_CUSTOMER, "${{ ctx.c.name }}: 89"))
    assert (changes, project.status) == ({"messages": ["silent", "talker", "leaver"]}, 0)


@pytest.mark.parametrize(
    "live",
    [
        greeting(ASK_THE_SHOP, "${{ ctx.c.body.name }}: 99"),
        greeting(GET_CUSTOMER, "99", when="'VIP' in ctx.c.tags"),
        greeting(ASK_THE_SHOP, "99", when="ctx.c.body.points > 5"),
    ],
    ids=["its insert fails", "it is skipped", "its condition fails"],
)
async def test_a_run_that_cannot_try_the_changed_step_is_inconclusive(project, live):
    await project.publish(f=live)
    printed = await project.backtest(live.replace("99", "89"))
    assert (project.status, "Nobody would" in printed) == (1, False)
    assert re.search("inconclusive.*f/offer", printed)
    report = await project.backtest(live.replace("99", "89"), "--json")
    assert (project.status, report["inconclusive"], report["untried"]) == (1, True, ["f/offer"])


async def test_a_change_outside_the_steps_is_inconclusive_when_every_instance_fails_or_no_event_came(project):
    live = greeting(ASK_THE_SHOP, "${{ ctx.c.body.name }}!")
    await project.publish(f=live)
    draft = live + '\nsendWindow: {hours: "09:00-10:00"}'
    assert "inconclusive" in await project.backtest(draft)
    assert "inconclusive" in await project.backtest(draft, "--since", "1h")
    assert (await project.backtest(live, "--json"))["inconclusive"] is False


async def test_a_changed_condition_is_tried_even_if_it_is_never_true(project):
    await project.publish(f=greeting(GET_CUSTOMER, "99", when="trigger.score > 100"))
    assert "Nobody would get" in await project.backtest(greeting(GET_CUSTOMER, "99", when="trigger.score > 200"))
    assert project.status == 0


async def test_an_untried_step_is_named_beside_the_differences(project):
    draft = LIVE.replace("anything else?", "more?").replace(
        "steps:", f"steps:\n  - {tell('never', when='trigger.score > 100')}"
    )
    assert "f/never" in (await project.backtest(draft)).partition("Not tried")[2]
    assert project.status == 0


async def test_an_invalid_draft_is_refused_with_its_line(project):
    assert "f.yaml:6: " in await project.backtest(LIVE.replace("delay: 1d", "delay: soon"))


async def test_it_uses_todays_records_and_opt_outs_and_makes_scheduled_runs(project):
    await project.record([(7, "friend.added", {"employeeId": "li", "customerId": c}) for c in ("silent", "talker")])
    await project.services.get(RecordKeeper).take_unrouted("default")
    await set_customer(project.services, "default", "talker", aliases={}, attributes={"level": 2})
    assert await project.changes(LIVE.replace("event.score > 1", "customer.attributes.level == 2")) == {
        "leftOut": ["silent", "leaver"]
    }
    schedule = '{schedule: {at: "10:00"}, audience: customer.attributes.level == 2, maxAudience: 9, reenter: never}'
    assert await project.changes(flow(send("a"), trigger=schedule, batch="true"), name="g") == {"enters": ["talker"]}
    await project.record([(8, "customer.optedOut", {"customerId": "silent"})])
    report = await project.backtest(LIVE, "--json")
    assert report["live"]["messages"] == 0
    assert any("as they are today" in assumption for assumption in report["assumptions"])
