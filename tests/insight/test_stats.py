from collections import Counter
from html.parser import HTMLParser
from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from adapters.mongo.filters import InstanceFilter
from console.graph.layout import Arrow, lay_out
from engine.operations import instances as operations
from tests.engine.flows import go, ping, pinged, publish, stop
from tests.support.waiting import eventually


def by_step(funnel):
    return {step["step"]: (step["reached"], step["now"], step["ended"]) for step in funnel["steps"]}


async def test_the_funnel_counts_each_version_step_split_and_refusal(system, hook, api, genjin):
    split = {"id": "ab", "split": [{"share": "50%", "next": "a"}, {"share": "50%", "next": "b"}]}
    await publish(system, "ab", split, ping("a", next="wait"), ping("b"), {"id": "wait", "delay": "3d"}, ping("last"))
    people = [f"s{n}" for n in range(8)]
    await system.send_all([go("ab", person) for person in people])
    for person in people:
        await system.until(f"default:ab:{person}", step="wait")
    await publish(system, "ab", ping("only"))
    await system.send_all([stop("ab", "s0"), go("ab", "s1"), {"type": "ab.go", "data": {}}, go("ab", "late")])
    await operations.cancel(system.services, "default", InstanceFilter(id="default:ab:s2"), by="t", dry_run=False)
    for person in ("s0", "s2", "late"):
        await system.ended(f"default:ab:{person}")

    async def settled():
        stats = await api("GET", "flows/ab/stats")
        assert stats["refused"] == {"running": 1, "key": 1}
        return stats

    stats = await eventually(settled)
    new, old = stats["versions"]
    went = Counter(pinged(hook, "ab", person)[0] for person in people)
    assert (stats["started"], new["version"], by_step(new)) == (9, 2, {"only": (1, 0, {"completed": 1})})
    assert by_step(old) == {
        "ab": (8, 0, {}),
        "a": (went["a"], 0, {}),
        "b": (went["b"], 0, {}),
        "wait": (8, 6, {"voided": 1, "cancelled": 1}),
        "last": (0, 0, {}),
    }
    arms = {arm["next"]: arm for arm in old["splits"][0]["arms"]}
    assert {name: arm["instances"] for name, arm in arms.items()} == went
    assert arms[pinged(hook, "ab", "s0")[0]]["voidedBy"] == {"ab.stop": 1}
    assert (await genjin("stats", "ab", "--json", "--since", "1h"))["versions"] == stats["versions"]
    assert "8 started, 6 running, 1 voided, 1 cancelled" in await genjin("stats", "ab", "--version", "1")
    earlier = await api("GET", "flows/ab/stats", until="2020-01-01")
    assert (earlier["started"], earlier["refused"]) == (0, {})
    await api("GET", "flows/ab/stats", token={"workspace": "other"}, status=404)
    await api("GET", "flows/ab/stats", version=9, status=404)


async def test_failed_and_expired_instances_are_counted_by_reason(system, hook, api, genjin):
    wait = {"id": "wait", "when": "trigger.customerId == 'slow'", "waitFor": [{"on": "sad.on"}], "timeout": "10ms"}
    call = {"id": "call", "action": "requestUrl", "with": {"connection": "hook", "url": "/sad"}}
    hook.answer("/sad", 400)
    await publish(system, "sad", wait, call)
    await system.send_all([go("sad", customer) for customer in ("f1", "f2", "slow")])
    reasons = [(await system.ended(f"default:sad:{customer}"))["reason"] for customer in ("f1", "f2", "slow")]
    code = (await system.show("default:sad:f1"))["error"]["code"]
    assert (await api("GET", "flows/sad/stats"))["versions"][0]["failures"] == [
        {"step": "call", "status": "failed", "code": code, "reason": reasons[0], "count": 2},
        {"step": "wait", "status": "expired", "code": None, "reason": "no sad.on within 10ms", "count": 1},
    ]
    assert reasons[0] in await genjin("stats", "sad", "--version", "1")
    await genjin("stats", "sad", "--html", "sad.html")
    assert {code, reasons[2]} < set(Parsed((system.folder / "sad.html").read_text(encoding="utf-8")).texts)


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


async def test_parallel_and_called_steps_are_counted_and_the_page_keeps_text_as_text(system, api, genjin):
    title, step = "</title><script>alert(1)</script>新客", '"><img src=x onerror=alert(1)>'
    await system.publish({"inner.yaml": "steps: [{id: nap, delay: 1d}]"})
    branches = {"left": [{"id": step, "delay": "1d"}], "right": [{"id": "sub", "call": "inner"}]}
    await publish(system, "wide", {"id": "both", "parallel": branches}, title=title)
    await system.send_all([go("wide")])
    await system.until("default:wide:c1", step="inner/nap")
    steps = by_step((await api("GET", "flows/wide/stats"))["versions"][0])
    assert [steps[name] for name in (step, "sub", "inner/nap")] == [(1, 1, {})] * 3

    await genjin("stats", "wide", "--html", "wide.html")
    html = (system.folder / "wide.html").read_text(encoding="utf-8")
    page = Parsed(html)
    assert title in page.texts and step in page.texts
    assert "svg" in page.tags and not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert "url(" not in html and "@import" not in html


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 200)), max_size=25))
def test_nothing_in_a_drawing_overlaps(links):
    arrows = [Arrow(str(source), str(target), (label, 20)) for source, target, label in links if source != target]
    layout = lay_out({str(key): (240, 50 + 10 * key) for key in range(10)}, arrows)
    boxes = {*layout.boxes.values(), *(box for route in layout.routes for box in route)}
    for a, b in combinations(boxes, 2):
        assert abs(a.x - b.x) > (a.width + b.width) / 2 or a.top > b.top + b.height or b.top > a.top + a.height
    assert all(box.width / 2 <= box.x <= layout.width - box.width / 2 for box in boxes)
