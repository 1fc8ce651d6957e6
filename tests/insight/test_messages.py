"""The reports on messages, over a database that is filled by hand and has no worker on it."""

import asyncio
import statistics
from functools import partial
from types import SimpleNamespace

import pytest

from adapters.mongo.filters import MessageFilter
from adapters.mongo.indexes import make_indexes
from adapters.mongo.messages import Messages
from engine.reports.messages import list_messages
from engine.reports.why import why
from genjin.durations import HOUR, MINUTE
from genjin.identity import effect_key, entry_ref
from genjin.machine.messages import Message
from tests.cli.running import genjin
from tests.insight.profiling import examined
from tests.support.operated import WAITING
from tests.support.system import running

NINE = 1_803_862_800_000  # 2027-03-01 09:00 in Shanghai
SCRIPT = "<script>alert(1)</script>你好"


async def put(system, customer, status, reason, *, workspace="default", flow="nurture", version=1, **more):
    instance = f"{workspace}:{flow}:{customer}"
    fields = {"step": "wait", "employee_id": "li", "text": "你好", "due_at": NINE} | more
    key = effect_key(entry_ref(instance), flow, fields["step"], 1)
    message = Message(key=key, customer_id=customer, status=status, reason=reason, **fields)
    record = SimpleNamespace(workspace=workspace, id=instance, flow=flow)
    await system.services.get(Messages).put(record, version, [message])


@pytest.fixture(scope="module")
async def filled(stack, tmp_path_factory):
    async with running(stack, tmp_path_factory.mktemp("messages"), workers=0) as system:
        await make_indexes(system.services)
        await system.publish({"nurture.yaml": WAITING, "other.yaml": WAITING})
        await system.publish({"nurture.yaml": WAITING.replace("1d", "2d")})
        add = partial(put, system)
        for n, minutes in enumerate((1, 10, 20, 600)):
            spelt = "Li" if n else "li"
            await add(f"sent{n}", "delivered", "sent", employee_id=spelt, sent_at=NINE + minutes * MINUTE)
        await add("sent0", "delivered", "accepted", step="inner/welcome", due_at=NINE - HOUR, sent_at=NINE - HOUR)
        await add("late", "unsent", "timeout", employee_id="wang", text=SCRIPT, due_at=NINE + HOUR)
        await add("refused", "undelivered", "40096", detail="wmRefused is not a valid id", employee_id="wang")
        await add("new", "waiting", "employee", version=2, due_at=NINE + 2 * HOUR)
        await add("sent0", "delivered", "sent", flow="other", employee_id="zhao", due_at=NINE + 400, sent_at=NINE)
        await add("sent0", "unknown", "unknown", workspace="elsewhere")
        yield system


@pytest.fixture
def run(filled, monkeypatch):
    monkeypatch.chdir(filled.folder)
    return lambda *arguments, status=0: asyncio.to_thread(genjin, *arguments, status=status)


@pytest.fixture
def get(filled):
    async def call(path, expected=200, **params):
        answer = await filled.http.get(f"{filled.bridge_url}/v1/{path}", params=params, headers=filled.headers())
        assert answer.status_code == expected, answer.text
        return answer.json()

    return call


async def test_a_message_is_listed_with_its_reason_as_a_code_and_in_words(run, get):
    [listed] = (await run("messages", "--customer", "sent1", "--json")).json
    assert listed == {
        "instance": "default:nurture:sent1",
        "flow": "nurture",
        "version": 1,
        "step": "wait",
        "customerId": "sent1",
        "employeeId": "Li",
        "text": "你好",
        "status": "delivered",
        "reason": "sent",
        "detail": None,
        "explanation": "the employee sent the task",
        "dueAt": "2027-03-01T09:00:00+08:00",
        "sentAt": "2027-03-01T09:10:00+08:00",
    }
    assert await get("messages", customer="sent1") == {"items": [listed], "next": None}
    assert "40096   wmRefused is not a valid id" in (await run("messages", "--status", "undelivered")).out
    assert "not a status" in (await run("messages", "--status", "completed", status=1)).err


@pytest.mark.parametrize(
    ("filters", "customers"),
    [
        ({"employee": "WANG"}, ["refused", "late"]),
        ({"status": "unsent"}, ["late"]),
        ({"status": "unknown"}, []),
        ({"reason": "40096"}, ["refused"]),
        ({"flow": "other"}, ["sent0"]),
        ({"flow": "nurture", "version": 2}, ["new"]),
        ({"step": "inner/welcome"}, ["sent0"]),
        ({"since": "2027-03-01 10:00", "until": "2027-03-01 11:00"}, ["late"]),
    ],
)
async def test_the_command_and_the_route_filter_alike(run, get, filters, customers):
    listed = (await run("messages", "--json", *(f"--{name}={value}" for name, value in filters.items()))).json
    assert [message["customerId"] for message in listed] == customers
    assert (await get("messages", **filters))["items"] == listed


@pytest.mark.parametrize("limit", [1, 2, 3, 5, 9])
async def test_pages_give_each_message_once_though_many_fell_due_together(get, limit):
    pages = [await get("messages", limit=limit)]
    while after := pages[-1]["next"]:
        pages.append(await get("messages", limit=limit, after=after))
    paged = [message for page in pages for message in page["items"]]
    assert len(paged) == 9 and all(page["items"] for page in pages)
    assert paged == (await get("messages"))["items"]


async def test_stats_count_each_steps_messages_and_the_page_names_no_customer(filled, run, get):
    new, old = (await get("flows/nurture/stats"))["versions"]
    assert {step["step"]: step["messages"] for step in new["steps"]} == {"wait": {"waiting": 1}}
    assert {step["step"]: step["messages"] for step in old["steps"]} == {
        "wait": {"delivered": 4, "unsent": 1, "undelivered": 1},
        "inner/welcome": {"delivered": 1},
    }
    assert [(each["reason"], each["explanation"], each["count"]) for each in old["steps"][0]["messageReasons"]] == [
        ("sent", "the employee sent the task", 4),
        ("timeout", "the employee did not send the task in time", 1),
        ("40096", "wmRefused is not a valid id", 1),
    ]
    [morning] = (await get("flows/nurture/stats", version=1, since="2027-03-01 09:30"))["versions"]
    assert morning["steps"][0]["messages"] == {"unsent": 1}

    assert "did not send the task in time" in (await run("stats", "nurture", "--html", "page.html", "--json")).out
    assert "did not send the task in time" in (await run("stats", "nurture")).out
    page = (filled.folder / "page.html").read_text(encoding="utf-8")
    assert "did not send the task in time" in page and "40096" in page and "wmRefused" not in page


async def test_stats_by_employee_give_the_median_of_the_tasks_that_they_sent(run, get):
    employees = (await get("stats/employees"))["employees"]
    median = statistics.median([1, 10, 20, 600]) * MINUTE
    assert [tuple(each.values()) for each in employees] == [
        ("Li", 6, {"waiting": 1, "delivered": 5}, median),
        ("wang", 2, {"unsent": 1, "undelivered": 1}, None),
        ("zhao", 1, {"delivered": 1}, 0),
    ]
    assert (await run("stats", "--by", "employee", "--json")).json["employees"] == employees
    assert (await get("stats/employees", flow="other"))["employees"] == employees[2:]
    assert (await get("stats/employees", flow="nurture", version=2))["employees"][0]["total"] == 1
    rows = [line.split() for line in (await run("stats", "nurture", "--by", "employee")).out.splitlines()[2:]]
    assert [(row[0], row[1], row[-1]) for row in rows] == [("Li", "6", "15m"), ("wang", "2", "-")]
    await get("stats/employees", 404, flow="nothing")
    await get("stats/employees", 400, version=1)
    assert "name a flow" in (await run("stats", status=2)).err


async def test_why_gives_the_status_of_each_message(run, get):
    story = await get("customers/sent0")
    assert [(each["flow"], each["step"], each["status"]) for each in story["messages"]] == [
        ("nurture", "inner/welcome", "delivered"),
        ("nurture", "wait", "delivered"),
        ("other", "wait", "delivered"),
    ]
    latest = await get("customers/sent0", limit=1)
    assert (latest["messages"], latest["omitted"]) == (story["messages"][-1:], ["messages"])
    assert f"unsent: the employee did not send the task in time  {SCRIPT}" in (await run("why", "late")).out


async def test_a_page_costs_the_same_wherever_it_is_and_however_much_is_stored(filled):
    """Every message fell due at one instant, as those of a batch do."""
    services = filled.services
    filters = [
        {},
        {"flow": "nurture"},
        {"flow": "rare"},
        {"status": "delivered"},
        {"status": "unsent"},
        {"employee": "li"},
        {"employee": "rare"},
        {"flow": "nurture", "status": "delivered"},
        {"customer": "rare"},
        {"since": NINE + 1},
    ]
    await put(filled, "rare", "unsent", "timeout", workspace="big", flow="rare", employee_id="rare", due_at=NINE + 1)

    async def costs():
        found = {"why": await examined(services, partial(why, services, "big", "rare"))}
        for given in filters:
            read_page = partial(list_messages, services, "big", MessageFilter(**given))
            count = len((await read_page(limit=10_000)).items)
            for place, before in (("first", 0), ("middle", count // 2), ("last", max(0, count - 20))):
                after = (await read_page(limit=before)).next if before else None
                found[f"{given} {place}"] = await examined(services, partial(read_page, limit=5, after=after))
        return found

    measured = []
    for numbers in (range(200), range(200, 2000)):
        await asyncio.gather(*(put(filled, f"c{n}", "delivered", "sent", workspace="big") for n in numbers))
        measured.append(await costs())
    few, many = measured
    assert {name: (few[name], cost) for name, cost in many.items() if cost > few[name] + 10} == {}
