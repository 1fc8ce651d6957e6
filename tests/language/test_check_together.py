"""What the checker finds only by looking at several flows together, and what it forgives a published one."""

import json

import pytest

from genjin.check import InvalidFlow, load_flows
from genjin.check.loading import read_document
from genjin.language.definition import Flow
from tests.language.samples import steps

WAIT = "{id: w, delay: 1d}"
STRAY_BRACES = steps('{id: a, action: sendText, with: {text: "{{ trigger.state }}"}}')


def published(**texts):
    """As an earlier release stored them, with none of today's checks."""
    return {name: Flow.model_validate(read_document(text, file=name).value) for name, text in texts.items()}


def problems(texts, others=None):
    with pytest.raises(InvalidFlow) as raised:
        load_flows(texts, others=others or {})
    return [str(problem) for problem in raised.value.problems]


def called(*lines):
    return steps(*lines, head="")


def of_size(kib, *calls):
    padding = json.dumps({"id": "pad", "set": {"text": "x" * kib * 1024}})
    return called(padding, *(f"{{id: call_{name}, call: {name}}}" for name in calls))


LARGE = {"f": steps("{id: c, call: a}"), "a": of_size(200, "b", "c"), "b": of_size(200, "c"), "c": of_size(1)}


def test_a_flow_that_is_too_large_with_its_called_flows_is_refused():
    assert load_flows(LARGE, others={})
    [found] = problems(LARGE | {"c": of_size(200)})
    assert found.startswith("f:1: with the flows that it calls, f is over the limit of 512 KiB")


def test_a_called_flow_cannot_grow_so_that_a_published_caller_is_too_large():
    [found] = problems({"c": of_size(200)}, published(**LARGE))
    assert found.startswith("c:1: f calls this flow")
    assert "over the limit of 512 KiB" in found


@pytest.mark.parametrize(
    "old",
    [
        {"old": STRAY_BRACES},
        LARGE | {"c": of_size(200)},
        {"old": steps(WAIT, "{id: hi, action: sendWelcome, with: {text: hi}}")},
    ],
    ids=["braces", "size", "welcome"],
)
def test_what_is_published_already_blocks_nothing_until_it_is_changed(old):
    live, new = published(**old), {"new": steps(WAIT)}
    assert problems(old)
    assert load_flows(new, others=live)
    assert len(load_flows(old | new, others=live)) == len(old) + 1
    assert problems({name: text + "title: changed\n" for name, text in old.items()}, live)


def on(kind, *lines, reenter="afterEnd"):
    return steps(*lines, head=f"trigger: {{on: {kind}, instanceKey: customerId, reenter: {reenter}}}\nvoid: never\n")


def emit(kind, customer="${{ trigger.customerId }}", **more):
    return json.dumps({"id": "e", "action": "emit", "with": {"type": kind, "data": {"customerId": customer}, **more}})


A_EMITS_B = on("a.go", emit("b.go"))
B_EMITS_A = on("b.go", emit("a.go"))
CYCLES = {
    "itself": {"a": on("a.go", emit("a.go"))},
    "two flows": {"a": A_EMITS_B, "b": B_EMITS_A},
    "a delay after the emit": {"a": on("a.go", emit("b.go"), WAIT), "b": B_EMITS_A},
    "a delay that can be skipped": {"a": on("a.go", "{id: w, delay: 1d, when: trigger.slow == true}", emit("a.go"))},
    "a branch": {"a": on("a.go", f"{{id: p, parallel: {{x: [{WAIT}], y: [{emit('a.go')}]}}}}")},
    "a called flow": {"a": on("a.go", "{id: c, call: sub}"), "sub": called(emit("a.go"))},
    "a new key each time": {"a": on("a.go", emit("a.go", "${{ trigger.customerId }}x"), reenter="never")},
}


@pytest.mark.parametrize("name", CYCLES)
def test_flows_that_start_each_other_with_no_delay_are_refused(name):
    assert "with no delay" in problems(CYCLES[name])[0]


def test_a_cycle_is_named_at_its_emit_step():
    assert problems(CYCLES["two flows"])[0].startswith("a:4: the flows a -> b -> a would start each other")


@pytest.mark.parametrize(
    "texts",
    [
        {"a": on("a.go", WAIT, emit("b.go")), "b": B_EMITS_A},
        {"a": on("a.go", "{id: c, call: sub}", emit("a.go")), "sub": called(WAIT)},
        {"a": A_EMITS_B, "b": on("b.go", emit("a.go"), reenter="never")},
        {"a": A_EMITS_B, "b": on("b.go", emit("a.go"), reenter="1d")},
        {"a": on("a.go", emit("a.go", queue="elsewhere"))},
        {"a": A_EMITS_B, "b": on("b.go", emit("c.go")), "c": on("[b.go, c.go]", WAIT)},
    ],
)
def test_a_chain_of_emits_that_waits_or_ends_passes(texts):
    assert load_flows(texts, others={})


def test_a_cycle_through_published_flows_is_refused():
    [found] = problems({"b": B_EMITS_A}, published(a=A_EMITS_B))
    assert found.startswith("b:4: the flows b -> a -> b")
    live = published(a=on("a.go", "{id: c, call: sub}", emit("a.go")), sub=called(WAIT))
    [found] = problems({"sub": called("{id: s, set: {n: 1}}")}, live)
    assert found.startswith("sub:1: a calls this flow, and would no longer fit (the flows a -> a")


def test_a_published_cycle_blocks_no_flow_that_only_leads_into_it():
    cycle = CYCLES["two flows"]
    assert load_flows(cycle | {"c": on("c.go", emit("a.go"))}, others=published(**cycle))


WELCOME = "{id: hi, action: sendWelcome, with: {text: hi}}"
LOOK_UP = "{id: look, action: getCustomer}"


@pytest.mark.parametrize(
    "texts",
    [
        {"f": steps(LOOK_UP, WELCOME)},
        {"f": steps("{id: look, delay: 5s}", "{id: s, set: {n: 1}}", WELCOME)},
        {"f": steps('{id: look, when: trigger.half, action: requestUrl, with: {url: "https://a.example"}}', WELCOME)},
        {"f": steps(f"{{id: look, parallel: {{x: [{WAIT}]}}}}", WELCOME)},
        {"f": steps(LOOK_UP, f"{{id: p, parallel: {{x: [{WELCOME}]}}}}")},
        {"f": steps(f"{{id: p, parallel: {{x: [{LOOK_UP}, {WELCOME}]}}}}")},
        {"f": steps("{id: look, call: sub}", WELCOME), "sub": called(WAIT)},
        {"f": steps(LOOK_UP, "{id: c, call: sub}"), "sub": called(WELCOME)},
        {"f": steps("{id: first, when: trigger.half, action: sendWelcome, with: {text: a}}", LOOK_UP, WELCOME)},
    ],
)
def test_a_step_that_can_wait_cannot_come_before_a_welcome(texts):
    [found] = problems(texts)
    assert "look comes before the welcome" in found


@pytest.mark.parametrize(
    "text",
    [
        steps(WELCOME, LOOK_UP),
        steps("{id: s, set: {n: 1}}", "{id: which, switch: [{when: trigger.half, next: look}]}", WELCOME, LOOK_UP),
        steps(f"{{id: p, parallel: {{x: [{LOOK_UP}], y: [{WELCOME}]}}}}"),
        steps("{id: rich, action: sendWelcome, with: {text: a}, onError: hi, next: end}", WELCOME),
        steps(WELCOME, "{id: w, delay: 1d, next: hi}"),
    ],
)
def test_a_welcome_that_nothing_delays_passes(text):
    assert load_flows({"f": text}, others={})


def test_a_called_flow_cannot_start_to_wait_before_a_published_callers_welcome():
    live = published(f=steps("{id: c, call: sub}", WELCOME), sub=called("{id: s, set: {n: 1}}"))
    [found] = problems({"sub": called(LOOK_UP)}, live)
    assert found.startswith("sub:1: f calls this flow")


def test_a_rollback_may_return_to_a_late_welcome_but_not_to_a_cycle():
    assert load_flows({"f": steps(LOOK_UP, WELCOME)}, others=published(f=steps(WAIT)), was_published=True)
    with pytest.raises(InvalidFlow, match="with no delay"):
        load_flows({"b": B_EMITS_A}, others=published(a=A_EMITS_B, b=on("b.go", WAIT)), was_published=True)


def test_an_unchanged_file_is_still_checked_against_what_changes():
    texts = {"f": steps("{id: c, call: a, with: {n: 1}}"), "a": called('{id: s, set: {m: "${{ ctx.n }}"}}')}
    [found] = problems(texts | {"f": steps("{id: c, call: a}")}, published(**texts))
    assert found.startswith("a:2: ctx.n is not declared")


def test_a_rollback_is_checked_only_against_the_other_flows():
    live = published(f=steps(WAIT))
    assert load_flows({"f": STRAY_BRACES}, others=live, was_published=True)
    with pytest.raises(InvalidFlow, match="there is no flow gone"):
        load_flows({"f": steps("{id: c, call: gone}")}, others=live, was_published=True)
