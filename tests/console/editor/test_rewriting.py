"""Changing a flow's YAML keeps its comments and layout."""

import copy
import random

import pytest

from console.editor.examples import examples
from console.editor.rewriting import rewrite, value_of

FLOW = """\
# About the flow.
title: 跟进   # shown in lists
context: {price: 9.90, day: 2027-03-01, empty: }
void: never # on purpose
steps:
  # First wait.
  - id: wait
    delay: 1d   # not sooner

  # Then write.
  - id: write
    action: sendText
    with:
      text: |
        你好
        再见
  - {id: last, delay: 2h}  # the end
# Nothing more.
"""
ODD_VALUES = [
    *("a: b", "# no", "x #y", "true", "010", "1.10", "42", "", " a ", "两\n行", "${{ a }}", "a,b", "甲，乙", "'", '"'),
    *("- a", "*a", "<<", "\x85\u2028\t", "😀", "null", None, True, 0, -1.5, [], {}, ["a", {"b": []}], {"a": {"b": 1}}),
]


def edited(text, change):
    value = value_of(text)
    change(value)
    return rewrite(text, value)


def test_only_the_changed_value_is_written_again():
    assert edited(FLOW, lambda flow: flow["steps"][0].update(delay="3d")) == FLOW.replace("1d ", "3d ")
    assert edited(FLOW, lambda flow: flow["steps"][2].update(delay="3h")) == FLOW.replace("2h", "3h")


def test_a_comment_moves_and_goes_with_its_step():
    moved = edited(FLOW, lambda flow: flow["steps"].reverse())
    assert (
        moved.index("# the end") < moved.index("# Then write.\n  - id: write") < moved.index("# First wait.\n  - id:")
    )
    removed = edited(FLOW, lambda flow: flow["steps"].pop(0))
    assert [line for line in FLOW.splitlines() if line not in removed.splitlines()] == [
        "  # First wait.",
        "  - id: wait",
        "    delay: 1d   # not sooner",
    ]


def test_a_value_that_grows_into_a_list_keeps_its_comment():
    text = edited(FLOW, lambda flow: flow.update(void=[{"on": "deal.won"}]))
    assert "void: # on purpose\n  - on: deal.won\nsteps:" in text


def test_changing_an_anchored_value_leaves_its_aliases_as_they_were():
    text = "a: &shared\n  x: 1 # one\nb: *shared\nc:\n  <<: *shared\n  y: 2\n"
    changed = edited(text, lambda flow: flow["a"].update(x=5))
    assert value_of(changed) == {"a": {"x": 5}, "b": {"x": 1}, "c": {"x": 1, "y": 2}}
    assert "# one" in changed
    assert edited(text, lambda flow: flow["c"].update(y=3)) == text.replace("y: 2", "y: 3")


@pytest.mark.parametrize(
    "text", ["\ufeffa: 1\r\nb:\r\n- x\r\n", '{"a": 1, "b": ["x"]}', "---\na: 1\nb:\n    -   x", "a:\nb:\n  -\n    x\n"]
)
def test_other_ways_of_saving_a_file_can_be_changed(text):
    assert value_of(rewrite(text, {"a": 2, "b": ["x", "y"]})) == {"a": 2, "b": ["x", "y"]}


def collections_in(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from collections_in(item)


@pytest.mark.parametrize("seed", range(6))
def test_any_series_of_changes_reads_back_as_it_was_meant(seed):
    chance = random.Random(seed)
    text = chance.choice([each.text for each in examples().values()]) if seed else FLOW
    for _ in range(25):
        value, new = value_of(text), copy.deepcopy(chance.choice(ODD_VALUES))
        holder = chance.choice(list(collections_in(value)))
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        match chance.choice(["set", "remove", "add", "shuffle"]) if keys else "add":
            case "set":
                holder[chance.choice(keys)] = new
            case "remove":
                del holder[chance.choice(keys)]
            case "shuffle" if isinstance(holder, list):
                chance.shuffle(holder)
            case _ if isinstance(holder, list):
                holder.insert(chance.randint(0, len(holder)), new)
            case _:
                holder[str(chance.choice(ODD_VALUES))] = new
        text = rewrite(text, value)
        assert value_of(text) == value
