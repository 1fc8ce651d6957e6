import io
import json
from contextlib import suppress
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from genjin.language.problems import InvalidFile
from genjin.language.yamlfile import decode, read_model, read_yaml
from genjin.model import Model

seeded = settings(max_examples=100)
texts = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
scalars = st.none() | st.booleans() | st.integers() | st.integers(-9999, 9999).map(lambda n: n / 4) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3))


def read(text):
    document = read_yaml(text, file="f.yaml")
    if document.problems:
        raise InvalidFile(document.problems)
    return document.value


def refusal(text):
    with pytest.raises(InvalidFile) as raised:
        read(text)
    return str(raised.value)


@pytest.mark.parametrize(
    "written", ["2027-03-01", "2027-03-01T10:00:00+08:00", "1.10", "010", "18:30", "12e3", "0x1F", "+86138", "no", "on"]
)
def test_what_only_looks_like_another_type_stays_text(written):
    assert read(f"%YAML 1.1\n---\n{written}: {written}") == {written: written}


def test_plain_values():
    assert read("[42, -1.5, 99.0, true, False, null, ~, '42', !!str 7]") == [
        42,
        -1.5,
        99,
        True,
        False,
        None,
        None,
        "42",
        "7",
    ]


def test_a_file_saved_on_windows_reads_the_same():
    text = "标题: 你好\ntext: |\n  a\n  b\n"
    saved = text.replace("\n", "\r\n").encode("utf-8-sig")
    assert read(decode(saved, file="f")) == read(saved.decode()) == {"标题": "你好", "text": "a\nb\n"}


def test_another_encoding_is_named():
    with pytest.raises(InvalidFile, match="f:2: the file is not UTF-8"):
        decode("a: 1\nb: 你好".encode("gbk"), file="f")


def test_each_value_knows_its_line():
    document = read_yaml("# note\nsteps:\n  - id: a\n\n    with: {x: 1}\n  - id: b\n", file="f")
    places = [("steps",), ("steps", 0, "with", "x"), ("steps", 1), ("steps", 1, "absent")]
    assert [document.line_of(place) for place in places] == [2, 5, 6, 6]


def test_anchors_and_merges_are_copies():
    value = read("a: &base {x: [1], y: 2}\nb: {y: 3, <<: *base}")
    assert value["b"] == {"x": [1], "y": 3}
    assert value["b"]["x"] is not value["a"]["x"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1\ntitle：你好\nb: 2", "f.yaml:2: a full-width colon"),
        ("title：你好\nb: 2", "f.yaml:1: a full-width colon"),
        ("a: 1\nwith: {text：你好}", "f.yaml:2: a full-width colon"),
        ("key: [employeeId，customerId]", "f.yaml:1: a full-width comma"),
        ("a: {b: 1，c: 2}", "f.yaml:1: a full-width comma"),
        ("a:\n\tb: 1", "f.yaml:2: a tab"),
        ("a:\n\u3000b: 1", "f.yaml:2: a full-width or non-breaking space"),
        ("a: 1\nb:2\nc: 3", "f.yaml:2: no space follows the colon"),
        ("a: 1\nb: 2\na: 3", "f.yaml:3: a is given twice, first on line 1"),
        ("text: order #12 is paid", "f.yaml:1: YAML drops the rest of the line"),
        ("when: !ctx.replied", "put quotes"),
        ("when: a ? b : c", "put quotes"),
        ("when: 'a' in ctx.tags", "put quotes"),
        ("with: {text: ${{ ctx.name }}}", "needs quotes"),
        ('a: "open\nb: 1', "f.yaml:1: a quote is never closed"),
        ("a: 1\n---\nb: 2", "f.yaml:2: a second YAML document"),
        ("# nothing\n", "empty"),
        ("a: 1\nb: \x00", "f.yaml:2: the control character U+0000"),
        ("a: &a [*a]", "names no anchor"),
        ("a: " + "[" * 100_000, "limit of 64 levels"),
        ("a: " + "x" * 300_000, "limit of 256 KiB"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "limit of 256 KiB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named_with_its_line(text, expected):
    assert expected in refusal(text)


def test_full_width_marks_in_text_are_text():
    assert read("text: 提示：你好，世界\nb: |\n  Note：x\n") == {"text": "提示：你好，世界", "b": "Note：x\n"}


class Item(Model):
    run_for: int
    days: list[Literal["mon", "tue"]] | Literal["workdays"] = "workdays"


class Plan(Model):
    items: list[Item]


def test_validation_gives_one_located_problem_for_each_mistake():
    text = "items:\n  - runfor: 1\n  - runFor: x\n    days: workday\n  - days: [mon, fry]\n"
    with pytest.raises(InvalidFile) as raised:
        read_model(text, Plan, file="f")
    assert sorted(map(str, raised.value.problems)) == [
        "f:2: runfor is not a known key here: did you mean runFor?",
        "f:3: runFor should be a whole number",
        "f:4: days should be workdays or a list: did you mean workdays?",
        "f:5: an item of days should be mon or tue",
        "f:5: runFor is missing: add runFor",
    ]


@seeded
@given(values, st.booleans())
def test_any_json_reads_as_itself(value, indented):
    assert read(json.dumps({"v": value}, indent=2 if indented else None)) == {"v": value}


@seeded
@given(st.dictionaries(st.text("ab客", min_size=1), st.lists(st.integers() | st.text("a0.:- #客\n'")), min_size=1))
def test_what_a_yaml_writer_wrote_reads_back(value):
    written = io.StringIO()
    YAML().dump(value, written)
    assert read(written.getvalue()) == value


PIECES = [
    *"[]{},:：-?|>'\"#\t\n\\!",
    "a",
    "a: ",
    "- ",
    "  ",
    "&a ",
    "*a",
    "<<: ",
    "---\n",
    "%YAML 3.0\n",
    "\\UFFFFFFFF",
]


@settings(seeded, max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_is_json_or_is_refused_with_problems(pieces):
    with suppress(InvalidFile):
        value = read("".join(pieces))
        assert json.loads(json.dumps(value)) == value
