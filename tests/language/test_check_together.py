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


@pytest.mark.parametrize("old", [{"old": STRAY_BRACES}, LARGE | {"c": of_size(200)}], ids=["braces", "size"])
def test_what_is_published_already_blocks_nothing_until_it_is_changed(old):
    live, new = published(**old), {"new": steps(WAIT)}
    assert problems(old)
    assert load_flows(new, others=live)
    assert len(load_flows(old | new, others=live)) == len(old) + 1
    assert problems({name: text + "title: changed\n" for name, text in old.items()}, live)


def test_an_unchanged_file_is_still_checked_against_what_changes():
    texts = {"f": steps("{id: c, call: a, with: {n: 1}}"), "a": called('{id: s, set: {m: "${{ ctx.n }}"}}')}
    [found] = problems(texts | {"f": steps("{id: c, call: a}")}, published(**texts))
    assert found.startswith("a:2: ctx.n is not declared")


def test_a_rollback_is_checked_only_against_the_other_flows():
    live = published(f=steps(WAIT))
    assert load_flows({"f": STRAY_BRACES}, others=live, was_published=True)
    with pytest.raises(InvalidFlow, match="there is no flow gone"):
        load_flows({"f": steps("{id: c, call: gone}")}, others=live, was_published=True)
